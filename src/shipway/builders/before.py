"""The steps before the backend. They run once for all the cells that would run them alike."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from shipway import files
from shipway.builders.job import Job
from shipway.builders.metadata import project_version
from shipway.errors import BuildError
from shipway.host import cache, tools
from shipway.pipeline.cells import Cell

C = TypeVar("C", bound=Cell)
READY = ".shipway-ready"
_PLACEHOLDER = re.compile(r"\{(project|prefix|version)\}")


def steps_of(job: Job[Cell]) -> list[tuple[str, ...]]:
    return job.release.steps(job.cell.variant, job.cell.platform)


def prefix_for(job: Job[Cell]) -> Path | None:
    """It stays where it is made, as libraries write their place into the files that describe them."""
    cell, steps = job.cell, steps_of(job)
    if job.shared is None or not (steps or "{prefix}" in str([cell.environment, cell.cmake])):
        return None
    asked = [steps, cell.platform, cell.configuration, cell.accelerator, cell.cuda, cell.environment, cell.cmake]
    key = files.digest(
        [job.shared.key, job.release.nightly, job.sources.project.as_posix(), job.builder, cell.image, asked]
    )
    return job.shared.folder / f"steps-{key[:24]}" / "prefix"


def filler(job: Job[Cell], project: str, prefix: str) -> Callable[[str], str]:
    """`project` and `prefix` are as the build sees them."""

    def value(found: re.Match[str]) -> str:
        if found[1] == "version":
            return project_version(job.release, job.sources, job.log)
        return project if found[1] == "project" else prefix

    return lambda text: _PLACEHOLDER.sub(value, text)


def with_placeholders_filled(job: Job[C], project: str, prefix: str) -> Job[C]:
    fill = filler(job, project, prefix)
    environment, cmake = ({k: fill(v) for k, v in table.items()} for table in (job.cell.environment, job.cell.cmake))
    return replace(job, cell=replace(job.cell, environment=environment, cmake=cmake), planned=job.cell)


def run_here(job: Job[Cell], environment: Callable[[], Mapping[str, str]]) -> None:
    """What the steps changed among the sources is kept too, and done again for the next cell."""
    if job.prefix is None:
        return
    home = job.prefix.parent
    with cache.locked(f"the steps for {home.name}", job.log):
        if (home / READY).exists():
            job.log.step("found what its steps made in the cache")
            _replay(home, job.staged_root)
            return
        files.remove_tree(home)
        for folder in ("include", "lib"):
            (job.prefix / folder).mkdir(parents=True)
        before, variables = _snapshot(job.staged_root), environment()
        fill = filler(job, job.project.as_posix(), job.prefix.as_posix())
        for words in steps_of(job):
            _run(job, [fill(word) for word in words], variables)
        _keep_changes(before, job.staged_root, home)


def _run(job: Job[Cell], words: list[str], variables: Mapping[str, str]) -> None:
    job.log.step(f"running {' '.join(words)}")
    own = tools.which(str(job.project / words[0])) if Path(words[0]).name != words[0] else None
    program = (
        sys.executable if words[0] in ("python", "python3") else own or tools.which(words[0], path=variables["PATH"])
    )
    if program is None:
        raise BuildError(f'a step under "before" starts {words[0]}, which was not found')
    job.log.run([program, *words[1:]], job.project, dict(variables))


def _snapshot(root: Path) -> dict[str, tuple[int, int]]:
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for file in (Path(folder, name) for name in names):
            status = file.lstat()
            found[file.relative_to(root).as_posix()] = (status.st_size, status.st_mtime_ns)
    return found


def _keep_changes(before: dict[str, tuple[int, int]], root: Path, home: Path) -> None:
    after = _snapshot(root)
    for name in (name for name, state in after.items() if before.get(name) != state):
        (home / "changed" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(root / name, home / "changed" / name, follow_symlinks=False)
    files.write_text(home / READY, json.dumps(sorted(before.keys() - after.keys())))


def _replay(home: Path, root: Path) -> None:
    for name in json.loads((home / READY).read_bytes()):
        (root / name).unlink(missing_ok=True)
    for name in _snapshot(home / "changed"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink(missing_ok=True)
        shutil.copy2(home / "changed" / name, root / name, follow_symlinks=False)
