"""shipway itself on a real Windows CPython, under wine, with MinGW, CMake and Ninja beside it."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import distribution

from shipway.files import digest
from shipway.host import cache, conda_forge
from shipway.host.processes import Log
from support import ROOT, need, need_linux, run, write

# Wine 8 lacks this library, which modules that were written in Rust import.
RANDOM_BYTES = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
"""


def windows_path(path):
    return f"Z:{path}".replace("/", "\\")


def _set_up(folder):
    python = conda_forge.from_conda_forge(["python=3.11"], Log(), "win-64")
    shutil.copytree(python, folder / "python", copy_function=os.link, ignore=shutil.ignore_patterns("__pycache__"))
    site = folder / "python" / "Lib" / "site-packages"
    target = ["--python-platform=x86_64-pc-windows-msvc", "--python-version=3.11", "--only-binary=:all:"]
    wanted = ["-r", ROOT / "pyproject.toml", "cmake", "ninja"]
    run(need("uv"), "pip", "install", "--quiet", "--python", sys.executable, *target, "--target", site, *wanted)
    target = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
    # scikit-build-core asks for CMake and Ninja whenever wine does not start the installed ones in time.
    wanted = ["scikit-build-core", "cmake", "ninja"]
    run(sys.executable, "-m", "pip", "download", "--quiet", *target, "--dest", folder / "wheels", *wanted)
    metadata = distribution("shipway").read_text("METADATA").encode()
    write(site, {"shipway.pth": windows_path(ROOT / "src"), "shipway-0.dist-info/METADATA": metadata})
    source = write(folder, {"random.c": RANDOM_BYTES}) / "random.c"
    run("x86_64-w64-mingw32-gcc", "-shared", source, "-o", folder / "python" / "bcryptprimitives.dll")


class Windows:
    def __init__(self, folder):
        self.python = folder / "python" / "python.exe"
        site = self.python.parent / "Lib" / "site-packages"
        mingw = conda_forge.from_conda_forge(["m2w64-gcc"], Log(), "win-64") / "Library" / "mingw-w64" / "bin"
        path = (
            self.python.parent,
            self.python.parent / "Library" / "bin",
            site / "bin",
            site / "cmake/data/bin",
            mingw,
        )
        self.environment = {
            "PATH": os.defpath,
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(folder / "wine"),
            "WINEDEBUG": "-all",
            # The real C runtime lies beside python.exe, and numpy needs it.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=;winemenubuilder.exe,winedbg.exe=d",
            "WINEPATH": ";".join(map(windows_path, path)),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": windows_path(folder / "wheels"),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "PYTHONIOENCODING": "utf-8",
        }

    def run(self, *command, cwd=None, env=None, status=0, attempts=2):
        """Wine needs pipes for its output, and no standard input."""
        done = subprocess.run(
            [need("wine"), *map(str, command)],
            cwd=cwd,
            env=self.environment | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        )
        # Now and then wine itself fails to start a program.
        if "could not be started: Internal error" in done.stdout + done.stderr and attempts > 1:
            return self.run(*command, cwd=cwd, env=env, status=status, attempts=attempts - 1)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def shipway(self, *arguments, **options):
        return self.run(self.python, "-m", "shipway", *arguments, **options)

    def script(self, code, **options):
        return self.run(self.python, "-c", code, **options)


@contextmanager
def windows_machine():
    need_linux("wine")
    need("x86_64-w64-mingw32-gcc")
    name = f"windows-{digest([str(ROOT), (ROOT / 'pyproject.toml').read_text(encoding='utf-8')])[:8]}"
    machine = Windows(cache.prepared(name, Log(), _set_up))
    quiet = {"env": machine.environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # Wine's own processes outlive the command that starts them, and would hold its pipes open.
    os.makedirs(machine.environment["WINEPREFIX"], exist_ok=True)  # noqa: PTH103
    subprocess.run([need("wineserver"), "--persistent"], **quiet)
    try:
        subprocess.run([need("wine"), "winecfg", "-v", "win10"], check=True, **quiet)
        yield machine
    finally:
        subprocess.run([need("wineserver"), "--kill"], **quiet)
