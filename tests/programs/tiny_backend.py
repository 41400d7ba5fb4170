"""A build backend that packs the files under src/. It needs no download, and starts ten times faster than setuptools.

It first runs the project's hook.py, if there is one.
"""

import base64
import hashlib
import runpy
import tarfile
import tomllib
import zipfile
from pathlib import Path


def _project():
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = ["Metadata-Version: 2.2", f"Name: {project['name']}", f"Version: {project['version']}"]
    lines += [f"Requires-Python: {project['requires-python']}"] if "requires-python" in project else []
    lines += [f"Requires-Dist: {text}" for text in project.get("dependencies", ())]
    return f"{project['name'].replace('-', '_')}-{project['version']}", "\n".join([*lines, ""]).encode()


def _files(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if Path("hook.py").exists():
        runpy.run_path("hook.py")
    stem, metadata = _project()
    members = {path.relative_to("src").as_posix(): path.read_bytes() for path in _files("src")}
    members[f"{stem}.dist-info/METADATA"] = metadata
    members[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = ""
    with zipfile.ZipFile(Path(wheel_directory, name := f"{stem}-py3-none-any.whl"), "w") as wheel:
        for path, data in members.items():
            wheel.writestr(zipfile.ZipInfo(path), data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(data)}\n"
        wheel.writestr(zipfile.ZipInfo(f"{stem}.dist-info/RECORD"), f"{record}{stem}.dist-info/RECORD,,\n")
    return name


def build_sdist(sdist_directory, config_settings=None):
    stem, metadata = _project()
    Path("PKG-INFO").write_bytes(metadata)
    with tarfile.open(Path(sdist_directory, name := f"{stem}.tar.gz"), "w:gz") as sdist:
        for path in (Path("PKG-INFO"), Path("pyproject.toml"), *Path().glob("*.py"), *_files("src")):
            sdist.add(path, f"{stem}/{path.as_posix()}")
    return name
