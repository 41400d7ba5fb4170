"""How long `shipway plan` takes for 1,000 cells, beside a plan of one."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MATRIX = """
python: [3.10, 3.11, 3.12, 3.13, 3.14]
platforms: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64, macos-x86_64]
variants:
""" + "".join(f"  v{number}: {{name: demo{number}}}\n" for number in range(40))


def seconds(file: Path, *options: str) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "shipway", "plan", file, *options], check=True, capture_output=True)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(5))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1"\n', encoding="utf-8")
        file = Path(folder, "release.yml")
        for label, text in (("1 cell", ""), ("1,000 cells", MATRIX)):
            file.write_text(f"configuration: Release\nsdist: false\n{text}", encoding="utf-8")
            as_json, as_matrix = seconds(file, "--format=json"), seconds(file, "--matrix=github")
            print(f"{label}: {as_json:.2f} s as JSON, {as_matrix:.2f} s as a matrix")
