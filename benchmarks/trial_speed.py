"""How long all trials of a small extension take, beside a plain venv, pip install and import."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shipway.host.package_source import fetch
from shipway.host.user_indexes import UserIndexes
from shipway.host.virtual_environments import python_in

NAME, VERSION = "markupsafe", "3.0.3"


def seconds(*commands):
    started = time.perf_counter()
    for command in commands:
        subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def by_hand(wheel):
    with tempfile.TemporaryDirectory() as folder:
        python = python_in(Path(folder))
        install = [python, "-m", "pip", "install", "--no-index", wheel]
        return seconds([sys.executable, "-m", "venv", folder], install, [python, "-c", f"import {NAME}"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shipway = [sys.executable, "-m", "shipway", "try", "--strict", scratch]
        tags = (f"cp3{sys.version_info.minor}-manylinux2014_x86_64", ".tar.gz")
        indexes = UserIndexes()
        links = {link.name: link for link in indexes.published(NAME) if link.version == VERSION}
        wheel, _ = (fetch(indexes, next(links[name] for name in links if tag in name), Path(scratch)) for tag in tags)
        # The first run fetches the oldest machine.
        seconds(shipway)
        runs = [(by_hand(wheel), seconds([*shipway, "--no-cache"]), seconds(shipway)) for _ in range(5)]
    floor, fresh, cached = map(statistics.median, zip(*runs, strict=True))
    print(f"venv, pip install and import: {floor:.1f} s")
    print(f"all trials of the wheel and the sdist: {fresh:.1f} s, ratio {fresh / floor:.2f}")
    print(f"the same, once they have passed: {cached:.1f} s, ratio {cached / floor:.2f}")
