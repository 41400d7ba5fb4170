"""A build backend that compiles what the variable BUILD names, as "OUTPUT=SOURCE ...", and packs src/.

With nothing to compile, the wheel is pure. From the Python that STABLE_FROM names on, it is tagged abi3.
"""

import base64
import hashlib
import os
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

METADATA = b"Metadata-Version: 2.2\nName: demo\nVersion: 1.0\n"


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    minor = sys.version_info.minor
    stable = int(os.environ.get("STABLE_FROM", "3.99")[2:])
    flags = [*shlex.split(os.environ.get("CFLAGS", "")), *shlex.split(os.environ.get("LDFLAGS", ""))]
    flags += [f"-I{sysconfig.get_path('include')}", *[f"-DPy_LIMITED_API=0x03{stable:02x}0000"] * (minor >= stable)]
    for output, _, source in (word.partition("=") for word in os.environ.get("BUILD", "").split()):
        subprocess.run(["cc", "-shared", "-fPIC", source, *flags, "-o", f"src/{output}"], check=True)
    members = {path.relative_to("src").as_posix(): path.read_bytes() for path in Path("src").rglob("*.*")}
    python = f"cp3{stable}-abi3" if minor >= stable else f"cp3{minor}-cp3{minor}"
    is_compiled = any(name.endswith(".so") for name in members)
    tag = f"{python}-{sysconfig.get_platform().replace('-', '_')}" if is_compiled else "py3-none-any"
    members["demo-1.0.dist-info/METADATA"] = METADATA
    wheel_file = f"Wheel-Version: 1.0\nRoot-Is-Purelib: {str(not is_compiled).lower()}\nTag: {tag}\n"
    members["demo-1.0.dist-info/WHEEL"] = wheel_file.encode()
    record = ""
    with zipfile.ZipFile(Path(wheel_directory, name := f"demo-1.0-{tag}.whl"), "w") as wheel:
        for path, data in members.items():
            wheel.writestr(path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(data)}\n"
        wheel.writestr("demo-1.0.dist-info/RECORD", f"{record}demo-1.0.dist-info/RECORD,,\n")
    return name


def build_sdist(sdist_directory, config_settings=None):
    Path("PKG-INFO").write_bytes(METADATA)
    with tarfile.open(Path(sdist_directory, "demo-1.0.tar.gz"), "w:gz") as sdist:
        for path in ("PKG-INFO", "pyproject.toml", "src", "native_backend.py", *Path().glob("*.c")):
            sdist.add(path, f"demo-1.0/{path}")
    return "demo-1.0.tar.gz"
