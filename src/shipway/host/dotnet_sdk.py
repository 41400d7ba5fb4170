"""The .NET SDK: this machine's own, or conda-forge's."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from shipway.errors import MissingToolError, ToolError
from shipway.host import cache as cache_folder
from shipway.host.conda_forge import conda, conda_name, from_conda_forge
from shipway.host.processes import Log, output_of
from shipway.host.tools import EXE, which

NO_DOTNET = "the .NET SDK is missing: put dotnet on PATH, or install micromamba so that it comes from conda-forge"


@cache
def installed_dotnet() -> str | None:
    """Raises ToolError for one that is there and fails, as another SDK would build something else."""
    home = os.environ.get("DOTNET_ROOT")
    candidates = (which("dotnet"), which(str(Path(home, "dotnet"))) if home else None)
    return next((found for found in candidates if found and (output_of([found, "--list-sdks"]) or "").strip()), None)


def can_get_dotnet() -> bool:
    try:
        return bool(cache_folder.is_prepared(conda_name(["dotnet-sdk"])) or conda() or installed_dotnet())
    except ToolError:
        # The cell that needs it fails, with dotnet's own words.
        return True


def dotnet(log: Log) -> str:
    if installed := installed_dotnet():
        return installed
    if not can_get_dotnet():
        raise MissingToolError(NO_DOTNET)
    folder = from_conda_forge(["dotnet-sdk"], log)
    return str(next(filter(Path.is_file, (folder / home / f"dotnet{EXE}" for home in ("lib/dotnet", "dotnet")))))


def dotnet_environment(program: str, base: Mapping[str, str]) -> dict[str, str]:
    """No telemetry, and no build servers that outlive the run."""
    on = (
        "DOTNET_CLI_TELEMETRY_OPTOUT",
        "DOTNET_NOLOGO",
        "MSBUILDDISABLENODEREUSE",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE",
    )
    off = ("UseSharedCompilation", "NuGetAudit", "DOTNET_GENERATE_ASPNET_CERTIFICATE")
    home = {"DOTNET_ROOT": str(Path(program).resolve().parent)}
    return {**base, **dict.fromkeys(on, "1"), **dict.fromkeys(off, "false"), **home}
