"""Take real public projects from their sdists through init, build and import, with a stray CFLAGS=-Wall set."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import downloads
import recipes
from shipway.pipeline.platforms import host_platform

WINDOWS = "windows-x86_64"
# The requirement, what it shows, a compiled module, and the platforms beside this one.
PROJECTS = (
    ("markupsafe==3.0.3", "setuptools, C", "markupsafe._speedups", [WINDOWS, "linux-aarch64", "macos-arm64"]),
    ("ujson==5.11.0", "setuptools-scm, C++", "ujson", [WINDOWS, "macos-arm64"]),
    ("bitarray==3.7.2", "setup.py alone", "bitarray._bitarray", [WINDOWS]),
    ("msgpack==1.1.2", "Cython's output", "msgpack._cmsgpack", []),
    ("propcache==0.5.4", "Cython, with a backend of its own", "propcache._helpers_c", []),
    ("mapbox-earcut==2.0.0", "scikit-build-core, nanobind", "mapbox_earcut._core", []),
    ("levenshtein==0.27.1", "scikit-build-core, C++", "Levenshtein.levenshtein_cpp", [WINDOWS]),
    ("contourpy==1.3.3", "meson-python, pybind11", "contourpy._contourpy", [WINDOWS]),
    ("rbloom==0.1.2", "maturin, PyO3", "rbloom", []),
)
DEBIAN_CRATES = Path("/usr/share/cargo/registry")


def use_debian_crates(cargo_home: Path) -> None:
    """Where Debian's librust-pyo3-dev is installed, cargo needs no registry."""
    if any(DEBIAN_CRATES.glob("pyo3-0.17*")):
        sources = f'[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "{DEBIAN_CRATES}"\n'
        cargo_home.mkdir(parents=True, exist_ok=True)
        (cargo_home / "config.toml").write_text(sources, encoding="utf-8")
        os.environ["CARGO_HOME"] = str(cargo_home)


def shipway(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "shipway", *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | {"CFLAGS": "-Wall"}, capture_output=True, text=True)


def adopt(requirement: str, module: str, platforms: list[str], scratch: Path) -> list[str]:
    """Returns what went wrong."""
    folder = shutil.copytree(downloads.sdist(requirement), scratch / "my projects" / requirement.partition("==")[0])
    if os.environ.get("CARGO_HOME") == str(downloads.CACHE / "cargo"):
        # It pins other patch releases than Debian has.
        (folder / "Cargo.lock").unlink(missing_ok=True)
    if (done := shipway(folder, "init", "--no-index", *(f"--platform={name}" for name in platforms))).returncode:
        return [done.stderr]
    smoke = {
        "extends": "release.yml",
        "python": f"3.{sys.version_info.minor}",
        "smoke": {"run": ["python", "-c", f"import {module}"]},
    }
    (folder / "pipelines" / "import.yml").write_text(json.dumps(smoke), encoding="utf-8")
    done = shipway(folder, "build", "pipelines/import.yml", "--strict", "--format", "json")
    result = json.loads(done.stdout)
    if "error" in result:
        return [result["error"]]
    faults = [f"{f['path']}: {f['message']}" for f in result["gate"]["findings"] if f["severity"] == "error"]
    for cell in result["cells"]:
        runs = ", ".join(f"import {test['status']} ({test['where'] or test['reason']})" for test in cell["smoke"])
        print(f"  {cell['id']:<28}{cell['status']} by {cell['builder']}  {runs}")
        faults += [cell["reason"]] * (cell["status"] != "built")
        faults += [test["reason"] for test in cell["smoke"] if test["status"] == "failed"]
    return faults


def main() -> int:
    failed = 0
    use_debian_crates(downloads.CACHE / "cargo")
    for requirement, shows, module, others in PROJECTS:
        if sys.argv[1:] and requirement.partition("==")[0] not in sys.argv[1:]:
            continue
        print(f"{requirement} ({shows})", flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            faults = adopt(requirement, module, [host_platform().name, *others], Path(scratch))
        print(
            "\n".join(["  FAILED", *faults])
            if faults
            else f"  the gate passed, after {time.monotonic() - started:.0f} s",
            flush=True,
        )
        failed += bool(faults)
    return 1 if failed + recipes.main(sys.argv[1:]) else 0


if __name__ == "__main__":
    sys.exit(main())
