"""A build backend that runs CMake, cargo or a command, and returns the shared libraries as a wheel.

That way every builder can build them, a manylinux container too. This file is copied beside the sources, and runs
where shipway is not installed.
"""

import base64
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

_LIBRARY = re.compile(r".+\.(dll|dylib|so(\.\d+)*)")


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    """Return cmake and ninja as build requirements, if the project uses CMake and they are not installed."""
    return [name for name in ("cmake", "ninja") if _settings()["tool"] == "cmake" and not shutil.which(name)]


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """Build the shared libraries with the configured tool, pack them as a wheel, and return its file name."""
    settings = _settings()
    members = {"cmake": _from_cmake, "cargo": _from_cargo, "command": _from_command}[settings["tool"]](settings)
    return _write_wheel(Path(wheel_directory), settings["name"], settings["platform"], members)


def _settings() -> Any:
    return json.loads(Path("settings.json").read_bytes())


def _run(command: Sequence[Any], folder: str = ".") -> None:
    try:
        status = subprocess.call(command, cwd=folder)
    except OSError as error:
        raise SystemExit(f"error: {command[0]} could not be started: {error.strerror}") from None
    if status:
        raise SystemExit(status)


def _from_cmake(settings: Any) -> dict[str, Path]:
    """Build and install with CMake, and return the shared libraries and wanted data files by path in the wheel."""
    build = Path(os.environ["SHIPWAY_BUILD_FOLDER"])
    configuration = os.environ["CMAKE_BUILD_TYPE"]
    installed = build / "shipway-installed"
    own = [f"-DCMAKE_BUILD_TYPE={configuration}", f"-DCMAKE_INSTALL_PREFIX={installed.as_posix()}"]
    (build / ".cmake/api/v1/query").mkdir(parents=True, exist_ok=True)
    (build / ".cmake/api/v1/query/codemodel-v2").touch()
    _run(["cmake", "-S", settings["source"], "-B", build, *shlex.split(os.environ.get("CMAKE_ARGS", "")), *own])
    _run(["cmake", "--build", build, "--config", configuration])
    _run(["cmake", "--install", build, "--config", configuration])
    members = _libraries(installed.rglob("*")) or _libraries({*build.rglob("*"), *_written_by_cmake(build)})
    if not members:
        raise SystemExit(
            "error: CMake built no shared library. If the project has a switch, such as BUILD_SHARED_LIBS, set it"
        )
    for file in sorted(filter(Path.is_file, installed.rglob("*"))):
        name = file.relative_to(installed).as_posix()
        if any(fnmatchcase(name, pattern) for pattern in settings["data"]):
            members[f"installed/{name}"] = file
    return members


def _written_by_cmake(build: Path) -> Iterator[Path]:
    """Yield the files of CMake's targets and their links, which a project can have written outside the build folder."""
    for reply in build.glob(".cmake/api/v1/reply/target-*.json"):
        for artifact in json.loads(reply.read_bytes()).get("artifacts", ()):
            file = build / artifact["path"]
            yield from (other for other in file.parent.glob("*") if other.resolve() == file.resolve())


def _from_cargo(settings: Any) -> dict[str, Path]:
    """Build with cargo, and return the shared libraries by their paths in the wheel."""
    profile = os.environ["SHIPWAY_CARGO_PROFILE"]
    _run(["cargo", "build", "--lib", "--profile", profile], settings["source"])
    target = Path(os.environ["CARGO_TARGET_DIR"], os.environ.get("CARGO_BUILD_TARGET", ""))
    # The subfolders hold the compiler's own plug-ins, which are shared libraries too.
    if members := _libraries(target.glob("debug/*" if profile == "dev" else f"{profile}/*")):
        return members
    raise SystemExit('error: cargo built no shared library. Add crate-type = ["cdylib"] under [lib] in Cargo.toml')


def _from_command(settings: Any) -> dict[str, Path]:
    """Run the project's build command, and return the shared libraries that it wrote by their paths in the wheel."""
    project = Path(settings["source"]).resolve()

    def times() -> dict[Path, int]:
        return {file: file.stat().st_mtime_ns for file in project.rglob("*") if file.is_file()}

    before = times()
    program, *arguments = settings["command"]
    _run([project / program if "/" in program else shutil.which(program) or program, *arguments], str(project))
    if members := _libraries(file for file, time in times().items() if before.get(file) != time):
        return members
    raise SystemExit('error: "dotnet.command" left no new shared library in the project\'s folder')


def _libraries(candidates: Iterable[Path]) -> dict[str, Path]:
    """Return the shared libraries among `candidates`, by their paths in the wheel.

    A versioned library has several symbolic links, and is returned under only one of those names.
    """
    names: dict[Path, list[str]] = {}
    for file in sorted(candidates):
        if _LIBRARY.fullmatch(file.name) and file.is_file() and "CMakeFiles" not in file.parts:
            names.setdefault(file.resolve(), []).append(file.name)
    found = {}
    for file, links in names.items():
        # Other libraries ask for this one by its soname, which is stored in the file itself.
        content = file.read_bytes() if len(links) > 1 else b""
        own = [name for name in links if os.fsencode(name) + b"\0" in content]
        found[f"native/{min(own or links, key=len)}"] = file
    return found


def _write_wheel(folder: Path, name: str, platform: str, members: dict[str, Path]) -> str:
    """Write a minimal wheel that holds `members` into `folder`, and return its file name."""
    info = f"{name}-0.dist-info"
    tag = f"py3-none-{re.sub(r'[-.]', '_', platform)}"
    texts = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: shipway\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    record = []
    with zipfile.ZipFile(folder / f"{name}-0-{tag}.whl", "w") as wheel:
        for path in (*members, *texts):
            content = members[path].read_bytes() if path in members else texts[path].encode()
            wheel.writestr(path, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record.append(f'"{path}",sha256={digest},{len(content)}\n')
        wheel.writestr(f"{info}/RECORD", "".join([*record, f"{info}/RECORD,,\n"]))
    return f"{name}-0-{tag}.whl"
