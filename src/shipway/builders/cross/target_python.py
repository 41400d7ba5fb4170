"""Python's headers and import libraries for another platform, made from an interpreter of this machine."""

import json
import re
import shutil
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from shipway.errors import MissingToolError
from shipway.files import digest
from shipway.host import tools
from shipway.host.cache import prepared
from shipway.host.processes import Log, output_of
from shipway.pipeline.platforms import Platform
from shipway.pipeline.pythons import Interpreter

_QUESTION = """
import json, sysconfig as s
print(json.dumps([[s.get_path("include"), s.get_path("platinclude")], s.get_config_vars("LIBDIR", "LIBPL")]))
"""
_DECLARED = re.compile(rb"PyAPI_(?:FUNC|DATA)\s*\((?:[^()]|\([^()]*\))*\)[^;{]*?\b(_?Py\w+)\s*[(\[;,)]")
_MACHINES = {"x86_64": "i386:x86-64", "aarch64": "arm64", "x86": "i386"}


@dataclass(frozen=True)
class TargetPython:
    """The Python headers, and any import library, with which extension modules are built for another platform."""

    include: Path
    library: Path | None
    """The Windows import library that the cell's ABI calls for, or None on other systems."""


@cache
def folders_of(python: Interpreter) -> tuple[list[str], list[str]]:
    """Ask an interpreter for its header and library folders. Raise MissingToolError if it has no Python.h."""
    includes, libraries = json.loads(output_of([python.executable, "-I", "-c", _QUESTION]) or "[[], []]")
    if not any(Path(folder, "Python.h").is_file() for folder in includes):
        raise MissingToolError(f"the headers of Python {python.version} are missing: install its development package")
    return includes, list(filter(None, libraries))


def for_target(python: Interpreter, platform: Platform, abi: str | None, log: Log) -> TargetPython:
    """Return Python's headers and Windows import library for a target platform, making them in the cache if needed."""
    includes, _ = folders_of(python)
    config = files("shipway.builders.cross").joinpath("pyconfig.h").read_text(encoding="utf-8")
    if python.version.endswith("t"):
        config = f"#define Py_GIL_DISABLED 1\n{config}"
    own_library = f"python{python.version.replace('.', '')}"

    def make(folder: Path) -> None:
        shutil.copytree(includes[0], folder / "include")
        (folder / "include" / "pyconfig.h").write_text(config, encoding="utf-8")
        if platform.os == "windows":
            import abi3info

            stable = {symbol.name for symbol in (*abi3info.FUNCTIONS, *abi3info.DATAS)}
            headers = (header.read_bytes() for header in (folder / "include").rglob("*.h"))
            declared = {name.decode() for header in headers for name in _DECLARED.findall(header)}
            _import_library(folder, "python3", stable, platform, log)
            _import_library(folder, own_library, stable | declared, platform, log)

    name = f"headers-{platform.name}-{digest([includes, python.full_version, config])[:8]}"
    folder = prepared(name, log, make)
    library = folder / f"{'python3' if abi == 'abi3' else own_library}.lib"
    return TargetPython(folder / "include", library if platform.os == "windows" else None)


def _import_library(folder: Path, name: str, symbols: set[str], platform: Platform, log: Log) -> None:
    """Write NAME.lib into `folder`: an import library for NAME.dll with these symbols, made by zig's dlltool."""
    definition = folder / f"{name}.def"
    definition.write_text("\n".join([f"LIBRARY {name}.dll", "EXPORTS", *sorted(symbols), ""]), encoding="utf-8")
    log.run(
        [str(tools.zig()), "dlltool", "-m", _MACHINES[platform.arch], "-d", definition, "-l", folder / f"{name}.lib"]
    )
