"""The compiler commands of a cross build. They pass their arguments on to zig, less what is meant for this machine.

This runs once for each compiler call, so it imports next to nothing.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

SETTINGS = "SHIPWAY_CROSS"
_ELF_OPTIONS = """-z, --build-id --as-needed --no-as-needed -Bsymbolic --exclude-libs --version-script
--enable-new-dtags -O1 --allow-shlib-undefined -soname"""
_ELF_ONLY = [f"-Wl,{option}" for option in _ELF_OPTIONS.split()]
_NOT_ON = {
    "linux": (),
    "windows": (*_ELF_ONLY, "-Wl,-rpath", "-flto", "-fno-fat-lto-objects"),
    "macos": (*_ELF_ONLY, "-flto", "-fno-fat-lto-objects", "-Wl,--no-undefined", "-Wl,@"),
}
_PART_OF_LIBC = ("-lrt", "-ldl", "-lutil")


def main() -> int:
    """Run the command of zig's that this program is named after, such as `zig ar` for zig-ar."""
    settings = json.loads(os.environ[SETTINGS])
    command = Path(sys.argv[0]).stem.removeprefix("zig-").replace("cxx", "c++")
    arguments = _for_the_target(settings) if command in ("cc", "c++") else sys.argv[1:]
    return subprocess.call([settings["zig"], command, *arguments])


def _for_the_target(settings: dict[str, Any]) -> list[str]:
    """Return this process's arguments for a compiler, rewritten for the target platform."""
    system = settings["os"]
    arguments = []
    for argument in sys.argv[1:]:
        if argument.startswith(_NOT_ON[system]) or (system != "linux" and argument in _PART_OF_LIBC):
            continue
        for folder in settings["host_includes"]:
            if argument.removeprefix("-I").removeprefix("-isystem") == folder:
                argument = argument.replace(folder, settings["include"])
        if argument.removeprefix("-L") not in settings["host_libraries"]:
            # zig cannot link a bundle, and Python loads a dynamic library just as well.
            arguments.append("-shared" if argument == "-bundle" else argument)
    if system == "windows":
        arguments = [_import_library(argument, arguments) or argument for argument in arguments]
    if "-shared" in arguments or "-dynamiclib" in arguments:
        arguments += settings["module_flags"]
    # Unless told otherwise, zig keeps debug info, and adds UBSan to unoptimized code.
    return [
        "-target",
        settings["target"],
        "-fno-sanitize=undefined",
        "-g" if settings["symbols"] else "-g0",
        *arguments,
    ]


def _import_library(argument: str, arguments: list[str]) -> str | None:
    """Return the path of libNAME.dll.a for an argument -lNAME, if a -L folder has that file, or else None.

    CMake and libtool give import libraries that name, and zig does not look for it.
    """
    folders = [other[2:] for other in arguments if other.startswith("-L") and argument.startswith("-l")]
    files = (Path(folder, f"lib{argument[2:]}.dll.a") for folder in folders)
    return next((str(file) for file in files if file.is_file()), None)
