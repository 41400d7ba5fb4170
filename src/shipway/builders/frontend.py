"""Run a build backend through `build`, in an isolated environment that cells with the same needs share."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from shipway.errors import BuildError
from shipway.files import digest
from shipway.host import cache
from shipway.host.environment import inherited_environment
from shipway.host.interpreters import Interpreter
from shipway.host.processes import Log
from shipway.host.virtual_environments import create_environment, pip, python_in, scripts_folder


def build_environment(python: Interpreter, requirements: Collection[str], log: Log) -> Path:
    def install(folder: Path) -> None:
        log.step(f"installing {', '.join(sorted(requirements))}")
        create_environment(folder, python, log)
        if requirements:
            log.run(
                pip("install", "--", *sorted(requirements), python=python_in(folder)),
                env=inherited_environment(),
            )

    index = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    key = digest([os.path.realpath(python.executable), python.full_version, sorted(requirements), index])
    return cache.prepared(f"build-{key[:12]}", log, install)


def static_requirements(project: Path) -> set[str]:
    try:
        return set(ProjectBuilder(project).build_system_requires)
    except BuildException as error:
        raise BuildError(str(error)) from error


class Frontend:
    """Calls the hooks of a staged project's build backend."""

    def __init__(
        self,
        project: Path,
        python: Interpreter,
        log: Log,
        variables: Mapping[str, str],
        config_settings: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._project, self._python, self._log, self._variables = project, python, log, variables
        self._settings = {
            key: values[0] if len(values) == 1 else values for key, values in (config_settings or {}).items()
        }
        self._requirements = static_requirements(project)
        self.environment = build_environment(python, self._requirements, log)

    def build(self, distribution: str, output: Path) -> Path:
        """`distribution` is wheel, sdist or metadata."""
        try:
            further = self._builder().get_requires_for_build(
                "sdist" if distribution == "sdist" else "wheel", self._settings
            )
            if further - self._requirements:
                self.environment = build_environment(self._python, self._requirements | further, self._log)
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
