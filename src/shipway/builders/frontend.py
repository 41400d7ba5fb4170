"""Call the hooks of a staged project's build backend on this machine, through `build`."""

import os
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from shipway.builders import build_environment
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.host.virtual_environments import installed_versions, python_in, scripts_folder
from shipway.pipeline.backends import backend_named

# A backend's own warnings would be printed between the lines of progress, with no cell's name.
warnings.filterwarnings("ignore", category=BuildBackendWarning)


class Frontend:
    """A PEP 517 frontend for one job, which runs the backend's hooks in a cached build environment."""

    def __init__(self, job: Job, distribution: Literal["wheel", "sdist"] = "wheel") -> None:
        self._job = job
        self._distribution = distribution
        settings = job.spec.recipe.config_settings
        self._settings = {key: values[0] if len(values) == 1 else values for key, values in settings.items()}
        self.folder = self._prepared(())
        """The folder of the build environment."""

    def environment(self) -> dict[str, str]:
        variables = self._job.environment()
        return variables | {"PATH": os.pathsep.join([str(scripts_folder(self.folder)), variables["PATH"]])}

    def install_further_requirements(self) -> None:
        """Ask the backend for its dynamic build requirements, and switch to a build environment that has them too."""
        with self._backend() as backend:
            self.folder = self._prepared(backend.get_requires_for_build(self._distribution, self._settings))
        self._job.tools.update(installed_versions(self.folder))

    def build(self) -> Path:
        self.install_further_requirements()
        self._job.log.step(f"building the {self._distribution}")
        for name, value in self.environment().items():
            if name in ("CFLAGS", "CXXFLAGS", "LDFLAGS"):
                self._job.log.write(f"{name}={value}")
        with self._backend() as backend:
            return Path(backend.build(self._distribution, self._job.folder("built"), self._settings))

    def metadata(self) -> Path:
        """Have the backend write the project's metadata, and return the path of the METADATA file."""
        self.install_further_requirements()
        with self._backend() as backend:
            return Path(backend.metadata_path(self._job.folder("built")), "METADATA")

    def _prepared(self, further: Collection[str]) -> Path:
        job = self._job
        if (python := job.spec.toolchain.python) is None:
            raise BuildError(f"the {job.spec.builder} builder has no Python on this machine")
        # The steps may have written or changed the pyproject.toml.
        if (job.spec.steps or job.cell.build_from) and backend_named(job.spec.backend).builds_for_python:
            further = {*further, *build_environment.static_requirements(job.backend_folder)}
        return build_environment.prepared(python, job.spec, job, further)

    @contextmanager
    def _backend(self) -> Iterator[ProjectBuilder]:
        """Yield a ProjectBuilder that runs hooks in the build environment, and turn its errors into BuildError."""

        def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            self._job.log.run(cmd, Path(cwd) if cwd else None, {**self.environment(), **(extra_environ or {})})

        try:
            yield ProjectBuilder(self._job.backend_folder, str(python_in(self.folder)), run)
        except BuildBackendException as error:
            if isinstance(error.exception, BuildError):
                raise BuildError(f"the build backend failed:\n{str(error.exception).partition(chr(10))[2]}") from error
            raise BuildError(f"the build backend failed: {error.exception or error}") from error
        except BuildException as error:
            raise BuildError(str(error)) from error
