"""Time and peak memory of `shipway check`, beside its peers and the floor: reading the archive once.

Arguments are wheels. The default is onnxruntime-gpu and a small wheel. It needs a system with wait4.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import downloads

ROUNDS = 5


def measure(command: list[str]) -> tuple[float, int]:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def compare(wheel: Path) -> None:
    repeated = {
        "floor": [sys.executable, "-m", "zipfile", "-t"],
        "shipway check": [sys.executable, "-m", "shipway", "check"],
    }
    peers = {"auditwheel show": ["auditwheel", "show"], "pydistcheck": ["pydistcheck"]}
    results: dict[str, list[tuple[float, int]]] = {name: [] for name in repeated}
    for _ in range(ROUNDS):
        for name, command in repeated.items():
            results[name].append(measure([*command, str(wheel)]))
    results |= {name: [measure([*command, str(wheel)])] for name, command in peers.items() if shutil.which(command[0])}
    print(f"{wheel.name} ({wheel.stat().st_size / 1e6:.1f} MB)")
    floor = statistics.median(seconds for seconds, _ in results["floor"])
    for name, runs in results.items():
        seconds, peak = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
        print(f"  {name:<16}{seconds:7.2f} s{seconds / floor:7.2f} x floor{peak / 1e6:7.0f} MB")


if __name__ == "__main__":
    for wheel in (
        map(Path, sys.argv[1:])
        if sys.argv[1:]
        else (
            downloads.wheel("onnxruntime-gpu==1.20.2", "manylinux_2_28_x86_64"),
            downloads.wheel("propcache==0.5.4", "manylinux2014_x86_64"),
        )
    ):
        compare(wheel)
