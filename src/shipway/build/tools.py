"""Find this machine's compilers, interpreters and SDKs, and fetch those that conda-forge can supply."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from shipway.build import cache as cache_folder
from shipway.build.processes import Log, output_of
from shipway.errors import BuildError, MissingToolError
from shipway.files import digest

NO_DOTNET = "the .NET SDK is missing: put dotnet on PATH, or install micromamba so that it comes from conda-forge"
_EXE = ".exe" if sys.platform == "win32" else ""


def search_path() -> str:
    """Tools from PyPI lie beside shipway, whose environment need not be active."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def which(*names: str, path: str | None = None) -> str | None:
    """The first of these programs that is found. A name can also be a path."""
    spellings = (spelling for name in names for spelling in _with_suffixes(name))
    return next(filter(None, (shutil.which(spelling, path=path or search_path()) for spelling in spellings)), None)


def _with_suffixes(name: str) -> list[str]:
    # Before Python 3.12, shutil.which adds no suffix to a name that has a folder.
    if sys.platform != "win32" or Path(name).name == name:
        return [name]
    suffixes = os.environ.get("PATHEXT", ".EXE;.BAT").lower().split(os.pathsep)
    return [name] if Path(name).suffix.lower() in suffixes else [name + suffix for suffix in suffixes]


def _in_package(package: str, pattern: str) -> str | None:
    spec = find_spec(package)
    folders = spec.submodule_search_locations or () if spec else ()
    return next((str(file) for folder in folders for file in sorted(Path(folder).glob(pattern + _EXE))), None)


def zig() -> str | None:
    return _in_package("ziglang", "zig")


def nvcc() -> str | None:
    homes = filter(None, map(os.environ.get, ("CUDA_PATH", "CUDA_HOME")))
    stated = [*filter(None, [os.environ.get("CUDACXX")]), *(str(Path(home, "bin", "nvcc")) for home in homes)]
    return which(*stated, "nvcc") or _in_package("nvidia", "cu*/bin/nvcc")


def compiler(variable: str = "CC") -> str | None:
    """The host's C or C++ compiler. Build backends find MSVC on their own, through vswhere."""
    if stated := os.environ.get(variable, "").strip():
        return which(stated, stated.split()[-1], shlex.split(stated, posix=sys.platform != "win32")[0].strip('"'))
    if sys.platform == "win32":
        return which("cl") or vswhere()
    return which("cc", "gcc", "clang") if variable == "CC" else which("c++", "g++", "clang++")


def vswhere() -> str | None:
    return which(str(Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere")))


def dsymutil() -> str | None:
    return which("dsymutil", "llvm-dsymutil", *(f"dsymutil-{version}" for version in range(24, 10, -1)))


@cache
def container_engine() -> str | None:
    """The client alone is not enough: its server has to answer."""
    engine = re.split(r"[;\s]", os.environ.get("CIBW_CONTAINER_ENGINE", "docker").strip())[0]
    return engine if which(engine) and output_of([engine, "version"]) is not None else None


@cache
def version_of(program: str) -> str:
    text = output_of([program, "version" if Path(program).stem == "zig" else "--version"]) or ""
    return next((line.strip() for line in text.splitlines() if re.search(r"\d+\.\d+", line)), "unknown")


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    """As a pipeline names it."""
    full_version: str


@cache
def find_python(version: str) -> Interpreter | None:
    if version == this_python().version:
        return this_python()
    from python_discovery import DiskCache, get_interpreter

    found = get_interpreter(f"cpython{version}", cache=DiskCache(cache_folder.root() / "pythons"))
    executable = found and (found.system_executable or found.executable)
    return (
        Interpreter(executable, version, ".".join(map(str, found.version_info[:3]))) if found and executable else None
    )


def this_python() -> Interpreter:
    version = f"3.{sys.version_info.minor}{'t' * bool(sysconfig.get_config_var('Py_GIL_DISABLED'))}"
    return Interpreter(sys.executable, version, ".".join(map(str, sys.version_info[:3])))


def python_for(version: str | None, abi: str | None) -> Interpreter | None:
    """An interpreter that can build or run a wheel. A wheel for every later Python needs no particular one."""
    later_will_do = abi != "cpython" and not this_python().version.endswith("t")
    if version is None or (later_will_do and int(version[2:].rstrip("t")) <= sys.version_info.minor):
        return this_python()
    return find_python(version)


def conda() -> str | None:
    if os.environ.get("SHIPWAY_NO_DOWNLOAD"):
        return None
    # Hosted runners have conda off PATH, and name its folder so.
    home = os.environ.get("CONDA")
    off_path = [str(Path(home, folder, "conda")) for folder in ("Scripts", "condabin")] if home else []
    return which("micromamba", "mamba", "conda", *off_path)


def conda_name(packages: Sequence[str], subdir: str | None = None) -> str:
    return f"{re.split(r'[=<>]', packages[0])[0]}-{digest([packages, subdir])[:8]}" + (f"-{subdir}" if subdir else "")


def from_conda_forge(packages: Sequence[str], log: Log, subdir: str | None = None) -> Path:
    """A folder with these packages in it, for this machine or for the platform `subdir`."""

    def install(folder: Path) -> None:
        if (program := conda()) is None:
            raise MissingToolError(f"{packages[0]} comes from conda-forge, which needs micromamba, mamba or conda")
        log.step(f"fetching {packages[0]} from conda-forge, once")
        foreign = {"CONDA_OVERRIDE_WIN": "10", "CONDA_OVERRIDE_GLIBC": "2.36", "CONDA_SUBDIR": subdir} if subdir else {}
        options = ["--yes", "--quiet", "--prefix", str(folder), "--override-channels", "--channel", "conda-forge"]
        try:
            log.run(
                [program, "create", *options, *["--platform", subdir or ""] * bool(subdir), *packages],
                env=os.environ | foreign,
            )
        except BuildError as error:
            raise MissingToolError(f"{packages[0]} could not be fetched from conda-forge: {error}") from error
        if subdir and subdir.startswith("win"):
            _merge_folders_that_differ_in_case(folder)

    return cache_folder.prepared(conda_name(packages, subdir), log, install)


def _merge_folders_that_differ_in_case(parent: Path) -> None:
    """Windows takes Lib and lib for one folder. Unpacked on Linux they are two, and wine sees only one."""
    first_by_name: dict[str, Path] = {}
    for folder in sorted(filter(Path.is_dir, parent.iterdir())):
        if (first := first_by_name.setdefault(folder.name.lower(), folder)) != folder:
            shutil.copytree(folder, first, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(folder)


@cache
def _installed_dotnet() -> str | None:
    home = os.environ.get("DOTNET_ROOT")
    candidates = (which("dotnet"), which(str(Path(home, "dotnet"))) if home else None)
    return next((found for found in candidates if found and (output_of([found, "--list-sdks"]) or "").strip()), None)


def can_get_dotnet() -> bool:
    return bool(cache_folder.is_prepared(conda_name(["dotnet-sdk"])) or conda() or _installed_dotnet())


def dotnet(log: Log) -> str:
    if installed := _installed_dotnet():
        return installed
    if not can_get_dotnet():
        raise MissingToolError(NO_DOTNET)
    folder = from_conda_forge(["dotnet-sdk"], log)
    return str(next(filter(Path.is_file, (folder / home / f"dotnet{_EXE}" for home in ("lib/dotnet", "dotnet")))))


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


def inventory() -> dict[str, tuple[str | None, str]]:
    """Each tool that a pipeline can need: what is here, and how to get it."""
    programs = {
        "C compiler": (compiler(), "install gcc, clang or the Visual Studio build tools"),
        "zig": (zig(), 'install shipway\'s extra "cross"'),
        "nvcc": (nvcc(), 'install the CUDA toolkit, or shipway\'s extra "cuda"'),
        "cargo": (which("cargo"), "install Rust, for maturin projects"),
        "container engine": (container_engine(), "start Docker or Podman, for cibuildwheel's Linux wheels"),
        "conda": (conda(), "install micromamba, which fetches the .NET SDK and other platforms' Pythons"),
        "dsymutil": (dsymutil(), "install LLVM, for macOS symbols"),
        "wine": (which("wine", "wine64"), "install wine, to run Windows wheels on Linux"),
        "qemu": (which("qemu-aarch64-static", "qemu-aarch64"), "install qemu-user-static, to run aarch64 wheels"),
    }
    found = {name: (program and version_of(program), how) for name, (program, how) in programs.items()}
    dotnet_here = _installed_dotnet()
    sdk = version_of(dotnet_here) if dotnet_here else "from conda-forge" if can_get_dotnet() else None
    return found | {".NET SDK": (sdk, "put dotnet on PATH, or install micromamba")}
