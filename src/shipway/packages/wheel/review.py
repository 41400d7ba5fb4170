"""Notes on a build that succeeded, for likely mistakes that its packages do not prove."""

import re
from collections.abc import Iterator

from shipway.builders.job import Job
from shipway.pipeline.cells import Cell
from shipway.wording import some

_NATIVE_CPU = re.compile(r"-m(?:arch|cpu)=native|target-cpu=native|-xHost")
_UNUSED_BY_CMAKE = re.compile(r"Manually-specified variables were not used by the project:((?:\s+\w+$)+)", re.MULTILINE)


def review_wheel(job: Job[Cell]) -> Iterator[str]:
    for name, value in job.environment().items():
        if name.endswith(("FLAGS", "_ARGS")) and (flag := _NATIVE_CPU.search(value)):
            yield f"{name} has {flag[0]}, so the code can crash on a processor other than the builder's"
    log = job.log.file.read_text(encoding="utf-8") if job.log.file else ""
    unused = {name for names in _UNUSED_BY_CMAKE.findall(log) for name in names.split()}
    # CMake's own variables are often set for languages or systems that this cell lacks.
    if ours := [name for name in job.cell.cmake if name in unused and not name.startswith("CMAKE_")]:
        yield f'CMake did not use {some(sorted(ours))}. Check the spelling under "cmake" in the pipeline'
