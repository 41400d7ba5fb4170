"""Notes on a build that succeeded, for likely mistakes that its packages do not prove."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from shipway.builders.job import Job
from shipway.wording import some

_NATIVE_CPU = re.compile(r"-m(?:arch|cpu)=native|target-cpu=native|-xHost")


def review_wheel(job: Job) -> Iterator[str]:
    """Yield notes on a build's settings: flags such as -march=native, and variables that CMake did not use."""
    for name, value in job.environment().items():
        if name.endswith(("FLAGS", "_ARGS")) and (flag := _NATIVE_CPU.search(value)):
            yield f"{name} has {flag[0]}, so the code can crash on a processor other than the builder's"
    unused = set(_unused_by_cmake(job.log.file)) if job.cell.cmake and job.log.file else set()
    # CMake's own variables are often set for languages or systems that this cell lacks.
    if ours := [name for name in job.cell.cmake if name in unused and not name.startswith("CMAKE_")]:
        yield f'CMake did not use {some(sorted(ours))}. Check the spelling under "cmake" in the pipeline'


def _unused_by_cmake(log: Path) -> Iterator[str]:
    with log.open(encoding="utf-8") as lines:
        for line in lines:
            if "Manually-specified variables were not used by the project:" in line:
                yield from takewhile(str.isidentifier, filter(None, map(str.strip, lines)))
