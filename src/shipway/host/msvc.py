"""MSVC's environment, for the builds that cannot find the compiler on their own: Ninja, nvcc and Meson."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from shipway.errors import BuildError, MissingToolError
from shipway.host import tools
from shipway.host.processes import Log, output_of
from shipway.pipeline.platforms import Platform, host_platform
from shipway.pipeline.runners import Version

_ARCHES = {"x86_64": "x64", "x86": "x86", "aarch64": "arm64"}
_WRITE_ENVIRONMENT = "import json, os; json.dump(dict(os.environ), open('environment.json', 'w'))"


def is_chosen(environment: Mapping[str, str]) -> bool:
    """Return whether a Windows build uses MSVC: CC is unset, or names cl or a compatible driver such as clang-cl."""
    stated = environment.get("CC", "").strip()
    return not stated or re.search(r"""(^|[\s/\\"'])(clang-|icx-|i)?cl(\.exe)?($|[\s"'])""", stated, re.I) is not None


def _toolset_folders() -> list[Path]:
    program = tools.vswhere()
    answer = program and output_of([program, "-products", "*", "-prerelease", "-sort", "-utf8", "-format", "json"])
    homes = (Path(installation["installationPath"]) for installation in json.loads(answer or "[]"))
    return [folder for home in homes for folder in home.glob("VC/Tools/MSVC/*.*.*")]


def toolsets() -> dict[Version, Path]:
    """Map the version of each installed MSVC toolset to the folder of the Visual Studio that has it."""
    found: dict[Version, Path] = {}
    for folder in _toolset_folders():
        major, minor = folder.name.split(".")[:2]
        found.setdefault((int(major), int(minor)), folder.parents[3])
    return found


def versions() -> dict[str, str]:
    """Return the versions of all installed MSVC toolsets under the key "msvc", for the cache key and the manifest.

    All are listed because a backend picks among them itself.
    """
    names = sorted(folder.name for folder in _toolset_folders())
    return {"msvc": ", ".join(names)} if names else {}


def activated(environment: Mapping[str, str], target: Platform, newest: Version | None, log: Log) -> dict[str, str]:
    """Return `environment` as an MSVC developer prompt for `target` has it, with the newest toolset up to `newest`.

    It is returned unchanged if it is such a prompt's already, or if no toolset is installed.
    """
    arch = _ARCHES[target.arch]
    present = tuple(map(int, environment.get("VCTOOLSVERSION", "0.0").split(".")[:2]))
    if environment.get("VSCMD_ARG_TGT_ARCH") == arch and (newest is None or present <= newest):
        return dict(environment)
    installed = toolsets()
    if not installed:
        return dict(environment)
    usable = [version for version in installed if newest is None or version <= newest]
    if newest and not usable:
        here = ", ".join(f"{major}.{minor}" for major, minor in sorted(installed))
        raise MissingToolError(
            f"this CUDA toolkit takes MSVC up to {newest[0]}.{newest[1]}, and this machine has {here}. "
            "Add an older toolset in the Visual Studio Installer, or use a later CUDA"
        )
    toolset = max(usable)
    host = host_platform()
    own_arch = _ARCHES[host.arch] if host else arch
    arguments = f"{arch if own_arch == arch else f'{own_arch}_{arch}'} -vcvars_ver={toolset[0]}.{toolset[1]}"
    log.step(f"setting up MSVC {toolset[0]}.{toolset[1]} for {arch}")
    script = installed[toolset] / "VC" / "Auxiliary" / "Build" / "vcvarsall.bat"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        result = _environment_after(script, arguments, environment, Path(work), log)
    if result.get("VSCMD_ARG_TGT_ARCH") != arch:
        raise BuildError(f"{script} did not set MSVC up for {arch}. Install its tools for that processor")
    return result


def _environment_after(
    script: Path, arguments: str, environment: Mapping[str, str], work: Path, log: Log
) -> dict[str, str]:
    """Run a batch script such as vcvarsall.bat, and return the environment variables that it leaves set."""
    # Paths reach cmd as variables, so that no character in them is read as syntax.
    own = {"SHIPWAY_VCVARS": str(script), "SHIPWAY_PYTHON": sys.executable}
    lines = ["@echo off", f'call "%SHIPWAY_VCVARS%" {arguments}', f'"%SHIPWAY_PYTHON%" -I -c "{_WRITE_ENVIRONMENT}"']
    (work / "msvc.bat").write_text("\n".join([*lines, ""]), encoding="ascii")
    # The script would take the variables of an earlier developer prompt for the user's choice.
    fresh = {
        name: value for name, value in environment.items() if not re.match(r"VSCMD_|VCTOOLS|V[CS]INSTALLDIR", name)
    }
    log.run([os.environ["COMSPEC"], "/d", "/c", r".\msvc.bat"], work, fresh | own)
    result: dict[str, str] = json.loads((work / "environment.json").read_bytes())
    return {name: value for name, value in result.items() if name not in own}
