"""Run a build backend through `build`, in an isolated environment that cells with the same needs share."""

import os
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.files import digest, sha256
from shipway.host import cache
from shipway.host.environment import inherited_environment
from shipway.host.interpreters import Interpreter
from shipway.host.processes import Log
from shipway.host.virtual_environments import create_environment, pip, python_in, scripts_folder
from shipway.inspect.archives import open_archive
from shipway.inspect.blob import Blob
from shipway.inspect.metadata import of_wheel
from shipway.pipeline.cells import CarrierCell, Cell
from shipway.pipeline.project import requirement_name
from shipway.sources.staging import Sources


@dataclass(frozen=True)
class Requirements:
    """What a cell's backend needs installed."""

    python: Interpreter
    cell: Cell
    sources: Sources
    log: Log
    wheels: tuple[Path, ...] = ()
    """The release's own, which take the place of requirements of their names."""

    def environment(self, further: Collection[str]) -> Path:
        project = self.sources.root / self.sources.project
        wanted = {
            *(() if isinstance(self.cell, CarrierCell) else static_requirements(project)),
            *further,
            *(text for wheel in self.wheels for text in _requires(wheel)),
        }
        texts = sorted(text for text in wanted if requirement_name(text) not in self.cell.builds_against)
        # They can name a folder of the project, which has to outlive the cell.
        own = {
            k: v.replace("{project}", str(project)) for k, v in self.cell.environment.items() if k.startswith("PIP_")
        }

        def install(folder: Path) -> None:
            create_environment(folder, self.python, self.log)
            if texts:
                self.log.step(f"installing {', '.join(texts)}")
                self.log.run(
                    pip("install", "--", *texts, python=python_in(folder)), project, inherited_environment() | own
                )
            # Unpacked, because pip refuses the wheel of a cross build's target.
            for wheel in self.wheels:
                with zipfile.ZipFile(wheel) as archive:
                    archive.extractall(next(folder.glob("[Ll]ib/**/site-packages")))

        index = {name: value for name, value in os.environ.items() if name.startswith("PIP_")} | own
        interpreter = [os.path.realpath(self.python.executable), self.python.full_version]
        key = digest([*interpreter, texts, index, *map(sha256, self.wheels)])
        return cache.prepared(f"build-{key[:12]}", self.log, install)


def _requires(wheel: Path) -> list[str]:
    with wheel.open("rb") as stream:
        requires = of_wheel(open_archive(Blob(stream, wheel.stat().st_size)), wheel.name).requires
    return [text for text in requires if "extra" not in text.partition(";")[2]]


def static_requirements(project: Path) -> set[str]:
    try:
        return set(ProjectBuilder(project).build_system_requires)
    except BuildException as error:
        raise BuildError(str(error)) from error


class Frontend:
    """Calls the hooks of a staged project's build backend."""

    def __init__(
        self,
        job: Job[Cell],
        python: Interpreter,
        variables: Mapping[str, str],
        config_settings: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._project, self._log, self._variables = job.backend_folder, job.log, variables
        self._settings = {
            key: values[0] if len(values) == 1 else values for key, values in (config_settings or {}).items()
        }
        self._requirements = Requirements(python, job.planned or job.cell, job.sources, job.log, job.wheels)
        self.environment = self._requirements.environment(())

    def build(self, distribution: str, output: Path) -> Path:
        """`distribution` is wheel, sdist or metadata."""
        try:
            further = self._builder().get_requires_for_build(
                "sdist" if distribution == "sdist" else "wheel", self._settings
            )
            self.environment = self._requirements.environment(further)
            if distribution == "metadata":
                return Path(self._builder().metadata_path(output))
            self._log.step(f"building the {distribution}")
            return Path(self._builder().build("sdist" if distribution == "sdist" else "wheel", output, self._settings))
        except BuildBackendException as error:
            if isinstance(error.exception, BuildError):
                raise BuildError(f"the build backend failed:\n{str(error.exception).partition(chr(10))[2]}") from error
            raise BuildError(f"the build backend failed: {error.exception or error}") from error
        except BuildException as error:
            raise BuildError(str(error)) from error

    def _builder(self) -> ProjectBuilder:
        path = os.pathsep.join([str(scripts_folder(self.environment)), self._variables["PATH"]])

        def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            self._log.run(cmd, Path(cwd) if cwd else None, {**self._variables, "PATH": path, **(extra_environ or {})})

        return ProjectBuilder(self._project, str(python_in(self.environment)), run)
