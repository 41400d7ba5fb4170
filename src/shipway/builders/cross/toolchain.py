"""Set zig up as the compiler for another platform."""

import json
import os
import sys
from pathlib import Path

from distlib.scripts import ScriptMaker

from shipway.builders import local
from shipway.builders.cross import target_python, zig_driver
from shipway.builders.cross.target_python import TargetPython
from shipway.builders.job import BuildRequest
from shipway.files import digest
from shipway.host import cache, tools
from shipway.host.processes import Log
from shipway.pipeline.backends import backend_named
from shipway.pipeline.platforms import Platform
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec, Toolchain
from shipway.toolkits.registry import toolkit_for

_FOLDER = "toolchain"
_COMMANDS = ("cc", "cxx", "ar", "ranlib", "rc")
_SYSTEMS = {"linux": "Linux", "windows": "Windows", "macos": "Darwin"}
_PROCESSORS = {("windows", "x86_64"): "AMD64", ("windows", "aarch64"): "ARM64", ("macos", "aarch64"): "arm64"}


def zig_toolchain(spec: BuildSpec, request: BuildRequest) -> Toolchain:
    """Return a toolchain that cross-compiles the cell with zig, including its CMake and Meson cross files."""
    platform = spec.cell.target
    folder = spec.work / _FOLDER
    log = request.log
    python = local.python_of(spec.cell)
    # Code that is no extension module needs no headers of Python's.
    headers_of = python if backend_named(spec.backend).builds_for_python else None
    host_includes, host_libraries = target_python.folders_of(headers_of) if headers_of else ([], [])
    target = target_python.for_target(headers_of, platform, spec.cell.abi, log) if headers_of else None
    commands = _commands(log)
    module_flags = {}
    if target:
        module_flags = {"windows": [str(target.library)], "macos": ["-undefined", "dynamic_lookup"]}
    settings = {
        "zig": tools.zig(),
        "target": platform.zig_target,
        "os": platform.os,
        "symbols": spec.configuration.symbols,
        "include": str(target.include) if target else "",
        "host_includes": host_includes,
        "host_libraries": host_libraries,
        "module_flags": module_flags.get(platform.os, []),
    }
    variables = {
        zig_driver.SETTINGS: json.dumps(settings),
        # The commands go on PATH and are given by name, because setuptools splits CC and the like at spaces.
        "PATH": os.pathsep.join([str(commands["cc"].parent), spec.variables["PATH"]]),
        **{"CC": "zig-cc", "CXX": "zig-cxx", "AR": "zig-ar", "RANLIB": "zig-ranlib"},
        **{"LDSHARED": "zig-cc -shared", "LDCXXSHARED": "zig-cxx -shared"},
        "CMAKE_TOOLCHAIN_FILE": str(folder / "toolchain.cmake"),
        # A step can pass this triplet to configure's --host.
        "SHIPWAY_HOST": _triplet(platform),
        "ZIG_LOCAL_CACHE_DIR": str(spec.work / "zig"),
    }
    if "ARCHFLAGS" in spec.variables:
        variables["ARCHFLAGS"] = ""
    files = _cmake_files(folder, platform, commands, target, spec.prefix) | {
        "meson.ini": _meson_file(platform, commands)
    }
    toolkit = toolkit_for(spec.cell.accelerator).on_this_machine(request.cell, request.sources.files, log)
    recipe = Recipe(files={f"{_FOLDER}/{name}": text for name, text in files.items()}).then(toolkit.recipe)
    recipe = recipe.then(local.repeatable_paths(spec, on_windows=False)).then(
        local.notes_on_cibuildwheel(spec, request)
    )
    programs = local.programs_for(request, {"zig": tools.zig(), **toolkit.programs})
    return Toolchain(variables, recipe, programs, python=python, cross_files=folder)


def _triplet(platform: Platform) -> str:
    """Return the platform's GNU target triplet, such as x86_64-w64-mingw32."""
    processor = "i686" if platform.arch == "x86" else platform.zig_target.partition("-")[0]
    system = {"windows": "w64-mingw32", "macos": "apple-darwin"}.get(platform.os)
    return f"{processor}-{system or platform.zig_target.partition('-')[2].partition('.')[0]}"


def _commands(log: Log) -> dict[str, Path]:
    """Create the wrapper scripts zig-cc, zig-cxx and so on in the cache, and return their paths by tool name."""

    def make(folder: Path) -> None:
        maker = ScriptMaker(None, str(folder))
        maker.executable = sys.executable
        maker.variants = {""}
        maker.set_mode = True
        maker.make_multiple([f"zig-{name} = {zig_driver.__name__}:main" for name in _COMMANDS])

    folder = cache.prepared(
        f"commands-{digest([sys.executable, zig_driver.__name__, zig_driver.main.__name__])[:8]}", log, make
    )
    return {name: folder / f"zig-{name}{tools.EXE}" for name in _COMMANDS}


def _cmake_lines(values: dict[str, str | Path], cached: bool = False) -> str:
    """Return a CMake set() command for each value. With `cached`, they force cache variables."""
    texts = {name: value.as_posix() if isinstance(value, Path) else value for name, value in values.items()}
    suffix = ' CACHE STRING "" FORCE' if cached else ""
    return "".join(f"set({name} [==[{text}]==]{suffix})\n" for name, text in texts.items())


def _python_settings(target: TargetPython) -> dict[str, str | Path]:
    settings: dict[str, str | Path] = {}
    for name in ("Python", "Python3", "PYTHON"):
        settings[f"{name}_INCLUDE_DIR"] = target.include
        if target.library:
            settings[f"{name}_LIBRARY"] = next(target.library.parent.glob("python3?*.lib"))
            settings[f"{name}_SABI_LIBRARY"] = target.library.with_name("python3.lib")
    return settings


def _cmake_files(
    folder: Path, platform: Platform, commands: dict[str, Path], target: TargetPython | None, prefix: Path | None
) -> dict[str, str]:
    """Return the texts of toolchain.cmake and rules.cmake for a cross build, by file name."""
    toolchain: dict[str, str | Path] = {
        "CMAKE_SYSTEM_NAME": _SYSTEMS[platform.os],
        "CMAKE_SYSTEM_PROCESSOR": _PROCESSORS.get((platform.os, platform.arch), platform.arch),
        "CMAKE_C_COMPILER": commands["cc"],
        "CMAKE_CXX_COMPILER": commands["cxx"],
        "CMAKE_RC_COMPILER": commands["rc"],
        "CMAKE_USER_MAKE_RULES_OVERRIDE": folder / "rules.cmake",
        "CMAKE_LINK_DEPENDS_USE_LINKER": "OFF",
        "CMAKE_CXX_SCAN_FOR_MODULES": "OFF",
        # This machine's libraries are of no use to the target.
        "CMAKE_FIND_ROOT_PATH": ";".join(
            root.as_posix() for root in (target and target.include.parent, prefix, folder) if root
        ),
        "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
        "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
        # The interpreter is this machine's, and FindPython has to run it as it is.
        "CMAKE_POLICY_DEFAULT_CMP0190": "OLD",
        "CMAKE_CROSSCOMPILING_EMULATOR": "",
    }
    cached: dict[str, str | Path] = {"CMAKE_AR": commands["ar"], "CMAKE_RANLIB": commands["ranlib"], "CMAKE_STRIP": ""}
    cached |= _python_settings(target) if target else {}
    rules: dict[str, str | Path] = {}
    if platform.os == "windows":
        # DLLs get no "lib" prefix, as under MSVC, so that a rehearsal has the files of the real release.
        rules = {"CMAKE_SHARED_LIBRARY_PREFIX": "", "CMAKE_SHARED_MODULE_PREFIX": ""}
    if platform.os == "macos":
        # There is no install_name_tool, so binaries are linked as they will be installed.
        toolchain |= {"CMAKE_BUILD_WITH_INSTALL_RPATH": "ON", "CMAKE_BUILD_WITH_INSTALL_NAME_DIR": "ON"}
        toolchain["CMAKE_SYSTEM_VERSION"] = "20"
        cached["CMAKE_INSTALL_NAME_TOOL"] = commands["ranlib"]
        rules = {"CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG": "-Wl,-rpath,"}
    return {"toolchain.cmake": _cmake_lines(toolchain) + _cmake_lines(cached, True), "rules.cmake": _cmake_lines(rules)}


def _meson_file(platform: Platform, commands: dict[str, Path]) -> str:
    binaries = {"c": commands["cc"], "cpp": commands["cxx"], "ar": commands["ar"], "ranlib": commands["ranlib"]}
    if pkg_config := tools.which("pkg-config"):
        binaries["pkg-config"] = Path(pkg_config)
    lines = [
        *("[binaries]", *(f"{name} = {str(path)!r}" for name, path in binaries.items())),
        *("[properties]", "needs_exe_wrapper = true"),
        *(
            "[host_machine]",
            f"system = '{_SYSTEMS[platform.os].lower()}'",
            f"endian = '{'big' if platform.arch == 's390x' else 'little'}'",
        ),
        *(f"cpu_family = '{platform.arch.removesuffix('le')}'", f"cpu = '{platform.arch}'"),
    ]
    return "\n".join(lines) + "\n"
