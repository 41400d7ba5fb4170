"""What shipway adds to running the same builds by hand with `build`, and what a rerun with nothing changed costs.

Both sides build one package at a time, and both start with no build environment. It needs Linux and nvcc.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shipway.child_environment import search_path
from shipway.host import tools

ROOT = Path(__file__).parent.parent


def timed(*commands: list[str | Path], environment: dict[str, str]) -> float:
    started = time.perf_counter()
    for command in commands:
        subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - started


def main(folder: Path) -> None:
    project = shutil.copytree(ROOT / "packaging" / "sample", folder / "packaging" / "sample")
    pipelines = shutil.copytree(ROOT / "pipelines", folder / "pipelines")
    (pipelines / "own.yml").write_text(
        "extends: release.yml\nplatforms: linux-x86_64\ndotnet:\nsmoke: []\npgo:\n", encoding="utf-8"
    )
    environment = {
        "SHIPWAY_CACHE_DIR": str(folder / "cache"),
        "PATH": search_path(),
        "CUDACXX": str(tools.nvcc()),
    }
    by_hand = timed(
        ["build", "--wheel", "-o", folder / "cpu", project],
        ["build", "--wheel", "-o", folder / "gpu", "-Ccmake.define.SAMPLE_CUDA=ON", project],
        ["build", "--sdist", "-o", folder / "cpu", project],
        environment=environment,
    )
    own: list[str | Path] = ["shipway", "build", pipelines / "own.yml", "-o", folder / "dist", "--jobs=1", "--strict"]
    first = timed(own, environment=environment)
    print(f"two Linux wheels and the sdist: by hand {by_hand:.1f} s, shipway {first:.1f} s ({first / by_hand:.2f} x)")

    # Fetched tools come from the user's cache. The variable makes every cell new to it.
    whole: list[str | Path] = ["shipway", "build", pipelines / "release.yml", "-o", folder / "whole", "--strict"]
    for label, options in (("with smoke tests", []), ("without", ["--no-smoke"])):
        fresh = {"BENCHMARK_RUN": str(time.time_ns())}
        first, again = (timed([*whole, *options], environment=fresh) for _ in range(2))
        print(f"the whole sample, {label}: first {first:.1f} s, unchanged {again:.1f} s ({again / first:.2f} x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
