"""A build backend that runs CMake, and returns its shared libraries as a wheel.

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
from fnmatch import fnmatchcase
from pathlib import Path

_LIBRARY = re.compile(r".+\.(dll|dylib|so(\.\d+)*)")


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    return [name for name in ("cmake", "ninja") if not shutil.which(name)]


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    settings = json.loads(Path("settings.json").read_bytes())
    build, configuration = Path(os.environ["SHIPWAY_BUILD_FOLDER"]), os.environ["CMAKE_BUILD_TYPE"]
    installed = build / "shipway-installed"
    own = [f"-DCMAKE_BUILD_TYPE={configuration}", f"-DCMAKE_INSTALL_PREFIX={installed.as_posix()}"]
    for arguments in (
        ["-S", settings["source"], "-B", build, *shlex.split(os.environ.get("CMAKE_ARGS", "")), *own],
        ["--build", build, "--config", configuration],
        ["--install", build, "--config", configuration],
    ):
        if status := subprocess.call(["cmake", *arguments]):
            raise SystemExit(status)
    members = _libraries(installed) or _libraries(build)
    if not members:
        raise SystemExit(
            "error: CMake built no shared library. If the project has a switch, such as BUILD_SHARED_LIBS, set it"
        )
    for file in sorted(filter(Path.is_file, installed.rglob("*"))):
        name = file.relative_to(installed).as_posix()
        if any(fnmatchcase(name, pattern) for pattern in settings["data"]):
            members[f"installed/{name}"] = file
    return _write_wheel(Path(wheel_directory), settings["name"], settings["platform"], members)


def _libraries(folder: Path) -> dict[str, Path]:
    """Each once, though a versioned one has several links."""
    names: dict[Path, list[str]] = {}
    for file in sorted(folder.rglob("*")):
        if _LIBRARY.fullmatch(file.name) and file.is_file() and "CMakeFiles" not in file.relative_to(folder).parts:
            names.setdefault(file.resolve(), []).append(file.name)
    found = {}
    for file, links in names.items():
        # Others need it by the name that it has recorded in itself.
        content = file.read_bytes() if len(links) > 1 else b""
        own = [name for name in links if os.fsencode(name) + b"\0" in content]
        found[f"native/{min(own or links, key=len)}"] = file
    return found


def _write_wheel(folder: Path, name: str, platform: str, members: dict[str, Path]) -> str:
    info, tag = f"{name}-0.dist-info", f"py3-none-{re.sub(r'[-.]', '_', platform)}"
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
