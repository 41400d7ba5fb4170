"""Time and peak memory of `shipway check`, beside reading the archive once and, for a small wheel, auditwheel.

Arguments are wheels. The default is onnxruntime-gpu and a small wheel.
"""

import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import downloads

ROUNDS, SMALL = 9, 10 << 20


def seconds_for(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started


def peak_memory(command: list[str]) -> int:
    """Resident, over all of its processes. Watching takes time, so this is a run of its own."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.01)
    return peak


def compare(wheel: Path) -> None:
    repeated = {
        "floor": [sys.executable, "-m", "zipfile", "-t"],
        "shipway check": [sys.executable, "-m", "shipway", "check"],
    }
    peers = {"auditwheel show": ["auditwheel", "show"]} if wheel.stat().st_size < SMALL else {}
    peers = {name: command for name, command in peers.items() if shutil.which(command[0])}
    times: dict[str, list[float]] = {name: [] for name in repeated | peers}
    for _ in range(ROUNDS):
        for name, command in (repeated | peers).items():
            times[name].append(seconds_for([*command, str(wheel)]))
    memory = peak_memory([*repeated["shipway check"], str(wheel)])
    print(f"{wheel.name} ({wheel.stat().st_size / 1e6:.1f} MB); shipway's memory: {memory / 1e6:.0f} MB")
    medians = {name: statistics.median(runs) for name, runs in times.items()}
    own = medians.pop("shipway check")
    print(f"  {'shipway check':<16}{own:7.3f} s")
    for name, seconds in medians.items():
        print(f"  {name:<16}{seconds:7.3f} s; shipway takes {own / seconds:.2f} times that")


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
