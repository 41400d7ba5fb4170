"""How often the speed trial is wrong while another process keeps a core busy.

It compares a wheel with itself 100 times, and with one whose native loop takes 15% longer 20 times.
"""

import json
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

# Each step waits for the one before, so the compiler cannot shorten the loop.
SOURCE = """
long work(void) {
    static long table[1 << 12];
    long sum = 0;
    for (long i = 0; i < ROUNDS; i++) sum += table[(sum + i * 7919) & ((1 << 12) - 1)] += i % 7;
    return sum;
}
"""
LOAD = "import random\nwhile True: sorted(random.random() for _ in range(random.randrange(2_000_000)))"
ROUNDS = 60_000_000


def wheel(folder: Path, rounds: int) -> Path:
    folder.mkdir()
    (folder / "work.c").write_text(SOURCE, encoding="utf-8")
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", f"-DROUNDS={rounds}", "work.c", "-o", "w.so"], cwd=folder, check=True
    )
    tag = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
    with zipfile.ZipFile(file := folder / f"demo-1-{tag}.whl", "w") as archive:
        archive.write(folder / "w.so", "demo/w.so")
        archive.writestr("demo/__init__.py", "import ctypes\nctypes.CDLL(__path__[0] + '/w.so').work()")
        archive.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        archive.writestr("demo-1.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
        archive.writestr("demo-1.dist-info/RECORD", "")
    return file


def compare(label: str, new: Path, old: Path, times: int) -> None:
    verdicts, seconds, ratios = Counter(), [], []
    options = ["--previous", old, "--benchmark", "python -c 'import demo'", "--only", "speed", "--format", "json"]
    for _ in range(times):
        started = time.monotonic()
        done = subprocess.run([sys.executable, "-m", "shipway", "try", new, *options], capture_output=True)
        seconds.append(time.monotonic() - started)
        (row,) = json.loads(done.stdout)["benchmarks"]
        verdicts[row["verdict"]] += 1
        ratios.append(row["ratio"])
    spread = f"ratios from {min(ratios):.2f} to {max(ratios):.2f}"
    print(
        f"{label}: {dict(verdicts)}; {spread}; mean {sum(seconds) / times:.0f} s, longest {max(seconds):.0f} s",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, subprocess.Popen([sys.executable, "-c", LOAD]) as load:
        try:
            usual = wheel(Path(scratch, "usual"), ROUNDS)
            compare("15% slower", wheel(Path(scratch, "slower"), ROUNDS * 115 // 100), usual, 20)
            compare("with itself", usual, usual, 100)
        finally:
            load.kill()
