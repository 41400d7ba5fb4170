"""Set up a virtual environment with everything in it, then run nox sessions: `python dev.py sample` or `tests`."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def set_up() -> None:
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"ready-{wanted[:12]}"
    if stamp.exists():
        return
    print(f"Installing shipway, zig, CMake, nvcc and the test tools into {ENVIRONMENT}", flush=True)
    subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    install = [SCRIPTS / "python", "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, "pip>=25.1"], check=True)
    editable = [*install, "--group", "dev", "--editable"]
    # NVIDIA has no build for some machines. shipway then names the cells that it leaves out.
    if subprocess.run([*editable, ".[all]"], cwd=ROOT, check=False).returncode:
        subprocess.run([*editable, ".[cross]"], cwd=ROOT, check=True)
    stamp.touch()


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("shipway needs Python 3.11 or later")
    try:
        set_up()
        path = os.pathsep.join([str(SCRIPTS), os.environ.get("PATH", "")])
        arguments = ["--sessions", *sys.argv[1:]] if sys.argv[1:] else ["--list"]
        return subprocess.call([SCRIPTS / "python", "-m", "nox", *arguments], cwd=ROOT, env=os.environ | {"PATH": path})
    except subprocess.CalledProcessError:
        sys.exit("The set-up failed: see above. On Debian and Ubuntu, `python -m venv` needs the package python3-venv")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
