"""Run the steps once for all the cells that would run them alike, and give each cell the tree that they left.

The steps have a home in the cache, with their own copy of the sources and the prefix. One cell at a time decides
whether that is up to date, and runs the steps if not. Then the cells build side by side, and the home stays as it is
until all of them are done.
"""

import json
import os
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from shipway import files
from shipway.builders.job import Job
from shipway.builders.steps import runner
from shipway.errors import BuildError, StepError
from shipway.host import cache, tools
from shipway.host.uv import Uv
from shipway.host.virtual_environments import python_in
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.spec import BuildSpec
from shipway.sources import history

_RECORD = "record.json"


class Home:
    """One cell's locked use of the cache folder in which the shared `before` steps run.

    Unless `is_ready`, the cell has to run the steps and call `finish`.
    """

    def __init__(self, job: Job, steps: BuildSpec) -> None:
        self._job = job
        self._steps = steps
        self.folder = steps.work
        self._readers = cache.root() / "locks" / self.folder.name
        self._deciding = ExitStack()
        self._reading = ExitStack()
        self.is_ready = False

    def __enter__(self) -> Self:
        """Lock the steps' folder. If it is out of date, wait for the cells that still use it, and empty it."""
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._deciding.enter_context(
                cache.locked(f"the steps of another cell, in {self.folder.name}", self._job.log)
            )
            if self._is_up_to_date():
                self._share()
            else:
                for reader in self._readers.glob("*.lock"):
                    with cache.holding(reader, f"{reader.stem}, which uses what the steps made earlier", self._job.log):
                        pass
                files.remove_tree(self.folder)
                self.folder.mkdir(parents=True)
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._reading.close()
        self._deciding.close()

    def finish(self) -> None:
        """Record that the steps have run, and let other cells use their results."""
        files.write_text(self.folder / _RECORD, json.dumps([self._steps.key, self._contents(), time.time()]))
        self._share()

    def _share(self) -> None:
        """Mark the steps' results as ready, and exchange the exclusive lock for a reader's lock."""
        self.is_ready = True
        self._reading.enter_context(
            cache.holding(self._readers / f"{self._job.work.name}.lock", "another run", self._job.log)
        )
        self._deciding.close()

    def _is_up_to_date(self) -> bool:
        """Return whether the cached results are from the same steps, recent enough, and unchanged since."""
        if not (self.folder / _RECORD).is_file():
            return False
        key, contents, made = json.loads((self.folder / _RECORD).read_bytes())
        is_earlier = made < self._job.since
        # A build, or a user in `shipway shell`, can have written into the prefix.
        if key != self._steps.key or (is_earlier and not self._job.reuses_steps) or contents != self._contents():
            return False
        self._job.reused.update(["the results of its steps"] * is_earlier)
        return True

    def _contents(self) -> str:
        found = []
        for folder, folders, names in os.walk(self.folder):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for path in (Path(folder, name) for name in (*folders, *sorted(set(names) - {_RECORD}))):
                content = path.readlink() if path.is_symlink() else path.is_file() and files.sha256(path)
                found.append((path, path.lstat().st_mode, content))
        return files.digest(found)


@contextmanager
def staged(job: Job, is_kept: bool = False) -> Iterator[None]:
    """Run the `before` steps unless they are cached, and give the cell a copy of the sources as they left them.

    With `is_kept`, the cell keeps the tree that it has. A container runs its steps itself, so it gets the plain
    sources.
    """
    steps = None if job.spec.in_container else job.spec.steps
    with ExitStack() as stack:
        if steps and not (home := stack.enter_context(Home(job, steps))).is_ready:
            _run_here(replace(job, spec=steps))
            home.finish()
        elif steps:
            job.log.step("found what its steps made in the cache")
        if not is_kept:
            _fill_workspace(job, steps)
        yield


def _fill_workspace(job: Job, steps: BuildSpec | None) -> None:
    """Fill the job's work folder from its sdist, the steps' tree or the sources, and write the recipe's files."""
    if job.sdist:
        # The sdist is built as its users get it, beside the libraries that the steps made.
        with tarfile.open(job.sdist) as archive:
            archive.extractall(job.folder("sdist"), filter="data")
        job.project.parent.mkdir(parents=True, exist_ok=True)
        next(job.folder("sdist").iterdir()).rename(job.project)
    elif steps:
        runner.mirror(steps.staged_root, job.spec.staged_root, relocate=True)
        if job.sources.needs_history:
            history.refresh(job.sources.root, job.spec.staged_root)
    else:
        job.sources.stage(job.spec.staged_root, job.log)
    for name, text in job.spec.recipe.files.items():
        files.write_text(job.work / name, text)


def _run_here(steps: Job) -> None:
    """Stage the sources and run the `before` steps on this machine. Raise StepError if one fails."""

    def execute(command: list[str], folder: Path, environment: dict[str, str]) -> None:
        steps.log.step(f"running {' '.join([Path(command[0]).name, *command[1:]])}")
        steps.log.run(command, folder, environment)

    _fill_workspace(replace(steps, sdist=None), None)
    variables = steps.environment()
    python = sys.executable
    if steps.spec.toolchain.python:
        python = str(_own_python(steps, steps.spec.toolchain.python))
        variables["PATH"] = os.pathsep.join([str(Path(python).parent), variables["PATH"]])
    try:
        runner.run_steps(
            steps.spec.commands, steps.project, steps.work / "prefix", variables, execute, tools.which, python
        )
    except (BuildError, LookupError) as error:
        raise StepError(str(error)) from error


def _own_python(steps: Job, python: Interpreter) -> Path:
    """Return the Python of a new virtual environment that has only pip, so that the steps can install into it."""
    folder = steps.folder("python")
    uv = Uv(folder, steps.log, tuple(steps.spec.requirements.pip_settings.items()))
    uv.create_environment(folder, python)
    uv.install("--python", python_in(folder), requirements=["pip"])
    return python_in(folder)
