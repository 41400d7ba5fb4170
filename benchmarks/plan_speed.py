"""How long `shipway plan` takes beside cibuildwheel, which lists its builds."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
MATRIX = """
python: [3.10, 3.11, 3.12, 3.13, 3.14]
platforms: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64, macos-x86_64]
variants:
""" + "".join(f"  v{number}: {{name: demo{number}}}\n" for number in range(40))


def medians(*commands: list[str | Path]) -> list[float]:
    """Run the commands in turn, nine times over, and return the median time of each."""

    def once(command: list[str | Path]) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)
        return time.perf_counter() - started

    rounds = [[once(command) for command in commands] for _ in range(9)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1"\n', encoding="utf-8")
        plans = {"the sample": ROOT / "pipelines" / "release.yml"}
        for label, text in (("1 cell", ""), ("1,000 cells", MATRIX)):
            plans[label] = Path(folder, f"{len(plans)}.yml")
            plans[label].write_text(f"configuration: Release\nsdist: false\n{text}", encoding="utf-8")
        peer = ["cibuildwheel", "--print-build-identifiers", "--platform=linux", ROOT / "packaging" / "sample"]
        theirs, *ours = medians(peer, *(["shipway", "plan", file] for file in plans.values()))
    print(f"cibuildwheel --print-build-identifiers: {theirs:.2f} s")
    for label, seconds in zip(plans, ours, strict=True):
        print(f"shipway plan, {label}: {seconds:.2f} s ({seconds / theirs:.2f} x)")
