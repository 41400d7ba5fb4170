"""Find or fetch the .NET SDK, and give it its environment, with the credentials that a restore needs."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from shipway.child_environment import child_environment
from shipway.errors import MissingToolError, ToolError
from shipway.host.conda_forge import from_conda_forge, is_available
from shipway.host.processes import Log, output_of
from shipway.host.tools import EXE, which

NO_DOTNET = "the .NET SDK is missing: put dotnet on PATH, or unset SHIPWAY_NO_DOWNLOAD"
_FOR_FEEDS = ("NuGetPackageSourceCredentials_*", "VSS_NUGET_*", "ARTIFACTS_CREDENTIALPROVIDER_*", "NUGET_PASSWORD")


@cache
def installed_dotnet() -> str | None:
    """Return the path of this machine's `dotnet` if it has an SDK, or else None.

    Raise ToolError if it is there but fails, because falling back to another SDK would build something else.
    """
    home = os.environ.get("DOTNET_ROOT")
    candidates = (which("dotnet"), which(str(Path(home, "dotnet"))) if home else None)
    return next((found for found in candidates if found and (output_of([found, "--list-sdks"]) or "").strip()), None)


def can_get_dotnet() -> bool:
    try:
        return is_available(["dotnet-sdk"]) or installed_dotnet() is not None
    except ToolError:
        # dotnet is there but broken. The cell that needs it will fail with dotnet's own message.
        return True


def global_json(folder: Path) -> Path | None:
    """Return the nearest global.json in or above a folder, or None if there is none or it names no SDK version."""
    nearest = next(filter(Path.is_file, (parent / "global.json" for parent in (folder, *folder.parents))), None)
    return nearest if nearest and sdk_asked_for(nearest) else None


def sdk_asked_for(file: Path) -> str | None:
    # The file can have comments, which a JSON parser would refuse.
    found = re.search(rb'"sdk"\s*:\s*\{[^}]*"version"\s*:\s*"(\d+\.\d+[^"]*)"', file.read_bytes())
    return found[1].decode() if found else None


def satisfies(program: str, file: Path) -> bool:
    """Return whether the dotnet `program` has an SDK that the global.json `file` accepts."""
    try:
        return bool(output_of([program, "--version"], file.parent, dotnet_environment(program, child_environment())))
    except ToolError:
        return False


def dotnet(log: Log, project_folder: Path | None = None) -> str:
    """Return the path of a `dotnet` program with an SDK, fetching one from conda-forge if needed.

    If `project_folder` is given, the SDK is one that the project's global.json accepts.
    """
    usual = installed_dotnet() or _fetch_dotnet("dotnet-sdk", log)
    if (file := project_folder and global_json(project_folder)) is None or satisfies(usual, file):
        return usual
    version = str(sdk_asked_for(file))
    with suppress(MissingToolError):
        if satisfies(other := _fetch_dotnet(f"dotnet-sdk={version.partition('.')[0]}", log), file):
            return other
    raise MissingToolError(f"{file} asks for the .NET SDK {version}. Install it, or allow a later one with rollForward")


def _fetch_dotnet(package: str, log: Log) -> str:
    folder = from_conda_forge([package], log)
    return str(next(filter(Path.is_file, (folder / home / f"dotnet{EXE}" for home in ("lib/dotnet", "dotnet")))))


def dotnet_environment(program: str, base: Mapping[str, str]) -> dict[str, str]:
    """Return `base` with the variables for running dotnet: no telemetry, and no build servers that outlive the run."""
    on = (
        "DOTNET_CLI_TELEMETRY_OPTOUT",
        "DOTNET_NOLOGO",
        "MSBUILDDISABLENODEREUSE",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE",
    )
    off = ("NuGetAudit", "DOTNET_GENERATE_ASPNET_CERTIFICATE")
    home = {"DOTNET_ROOT": str(Path(program).resolve().parent)}
    # A user who has started a compiler server can ask for it.
    return {"UseSharedCompilation": "false", **base, **dict.fromkeys(on, "1"), **dict.fromkeys(off, "false"), **home}


def config_files(start: Path) -> Iterator[Path]:
    """Yield each nuget.config from a folder outwards, and last the user's own."""
    personal = (
        Path(os.environ.get("APPDATA", ""), "NuGet") if sys.platform == "win32" else Path.home() / ".nuget" / "NuGet"
    )
    for folder in (start, *start.parents, personal):
        yield from folder.glob("[Nn]u[Gg]et.[Cc]onfig")


def feed_credentials(start: Path) -> dict[str, str]:
    """Return the withheld variables that NuGet itself reads, or that a nuget.config for this folder has as %NAME%."""
    texts = (file.read_text(encoding="utf-8", errors="replace") for file in config_files(start))
    named = [name for text in texts for name in re.findall(r"%(\w+)%", text)]
    return dict(child_environment(passed=[*_FOR_FEEDS, *named]).items() - child_environment().items())
