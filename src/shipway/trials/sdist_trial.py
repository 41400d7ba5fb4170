"""Build a wheel from an sdist alone, as pip does for a user whom no wheel fits, and give it the clean trial."""

import os
import re
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from shipway import files
from shipway.child_environment import for_a_strangers_build
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host import cache
from shipway.host.processes import Log
from shipway.host.tool_output import first_compiler_error
from shipway.host.virtual_environments import python_in, scripts_folder
from shipway.inspect.blob import MalformedError
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import THIS_MACHINE, Problem, Trial
from shipway.smoke.installing import Environment
from shipway.smoke.machines import Machine
from shipway.smoke.pythons import first_available
from shipway.smoke.wheels import read_wheel
from shipway.trials import outcomes
from shipway.trials.outcomes import TrialFailedError
from shipway.trials.settings import Settings
from shipway.trials.wheel_trials import WheelTrials

_SECONDS_FOR_A_BUILD = 4 * 3600
# Build tools print one of these when this machine lacks a compiler, or a library that is not the project's.
_LACKING_HERE = re.compile(
    r"^.*(command '[^']+' failed: No such file|No such file or directory: '[\w+-]*(cc|\+\+|cargo|cmake|fortran|make)'"
    r"|Microsoft Visual C\+\+ .* is required|can't find Rust compiler|Cargo, the Rust package manager, is not"
    r"|No CMAKE_\w+_COMPILER could be found|Unknown compiler|Could NOT find|Dependency \S+ not found"
    r"|(not find|not found|required).*pkg-config|\w[_-]config.*not found"
    r"|cannot find -l\w|Python\.h: No such file).*$",
    re.MULTILINE,
)


def try_sdist(
    build: Callable[[], tuple[Path, list[Problem]]], pythons: Sequence[str], settings: Settings, work: Path, log: Log
) -> Trial:
    """Build a wheel from an sdist by calling `build`, run the clean trial on it if asked, and return the result.

    `build` returns the wheel, and the problems found by comparing it with the release's own wheel.
    """
    log.step("the sdist trial")
    python = next(iter(pythons), None)
    try:
        file, problems = build()
        wheel = read_wheel(file)
    except (MissingToolError, ToolError, TrialFailedError) as error:
        return outcomes.concluded("sdist", THIS_MACHINE, python, settings, error)
    except (BuildError, MalformedError) as error:
        cause = first_compiler_error(str(error))
        message = f"No wheel can be built from it: {cause}" if cause else "No wheel can be built from it."
        output = str(error)
        if cause:
            output = "\n".join(output[output.index(cause) :].splitlines()[1:4]) + "\n"
        failure = TrialFailedError(message, FIXES["an sdist"], output)
        return outcomes.concluded("sdist", THIS_MACHINE, python, settings, failure)
    if "clean" in settings.trials:
        fitting = [version for version in pythons if wheel.admits(version)]
        (clean,) = WheelTrials(wheel, fitting, replace(settings, trials=("clean",)), work, log).run()
        python = clean.python
        problems = [*problems, *clean.problems]
        if clean.status == "not run":
            message = f"A wheel was built from it, and could not be tried: {clean.reason}."
            problems.append(Problem("note", message, "try it on another machine"))
    return outcomes.concluded("sdist", THIS_MACHINE, python, settings, problems)


def build_alone(sdist: Path, pythons: list[str], settings: Settings, work: Path, log: Log) -> Path:
    """Build a wheel from an sdist in a new environment without the user's secrets, and return the cached wheel.

    `pythons` is cut down, in place, to the version that was used.
    """
    if not pythons:
        raise MissingToolError("the sdist is for none of the Pythons that can be tried")
    python = first_available(pythons, Machine("native"), log)
    folder = Path(tempfile.mkdtemp(dir=work))
    pythons[:] = [python.version]
    environment = Environment(python, Machine("native"), folder, log)
    variables = for_a_strangers_build(folder)
    variables["PATH"] = os.pathsep.join([str(scripts_folder(folder / "environment")), variables["PATH"]])

    def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        """Run a build backend's hook in the isolated environment, with its output in the log."""
        log.run(cmd, Path(cwd or folder), {**variables, **(extra_environ or {})}, _SECONDS_FOR_A_BUILD)

    project = _unpacked(sdist, folder / "sources")
    try:
        backend = ProjectBuilder(project, str(python_in(folder / "environment")), run)
        _add_requirements(environment, backend.build_system_requires)
        _add_requirements(environment, backend.get_requires_for_build("wheel"))
        kept = cache.root() / "trials" / files.digest([files.sha256(sdist), python, environment.versions()])
        if not (settings.use_cache and any(kept.glob("*.whl"))):
            log.step("building a wheel from it")
            built = Path(backend.build("wheel", folder / "built"))
            files.remove_tree(kept)
            files.copy(built, kept / built.name)
        return next(kept.glob("*.whl"))
    except BuildBackendException as error:
        words = str(error.exception or error)
        if lacking := _LACKING_HERE.search(words) or _lacking_system_header(words, project):
            raise MissingToolError(f"this machine lacks something that the build needs: {lacking[0]}") from error
        raise BuildError(words.partition("\n")[2] or words) from error
    except BuildException as error:
        raise BuildError(str(error)) from error


def _unpacked(sdist: Path, folder: Path) -> Path:
    """Extract an sdist into `folder`, and return the project's root folder there."""
    try:
        with tarfile.open(sdist) as archive:
            archive.extractall(folder, filter="data")
    except tarfile.TarError as error:
        raise BuildError(f"it cannot be unpacked: {error}") from error
    tops = list(folder.glob("*"))
    return tops[0] if len(tops) == 1 else folder


def _add_requirements(environment: Environment, requirements: set[str]) -> None:
    """Install build requirements. A failure raises BuildError if the package is at fault, and ToolError if not."""
    try:
        environment.add(sorted(requirements))
    except BuildError as error:
        words = f"its build requirements could not be installed:\n{outcomes.installer_output(error)}"
        raise (BuildError if outcomes.is_the_packages_fault(error) else ToolError)(words) from error


def _lacking_system_header(output: str, project: Path) -> re.Match[str] | None:
    """Return the match of a compiler error about a missing system header in a build's output, or None.

    A header counts as the system's if it is included in angle brackets, and the sdist has no folder or file of its
    name.
    """
    found = re.search(r"fatal error: '?([^\s:']+)(: No such file or directory|' file not found)", output)
    if not (found and f"<{found[1]}>" in output):
        return None
    stem = found[1].partition("/")[0].partition(".")[0]
    return None if any(path.name.partition(".")[0] == stem for path in project.rglob("*")) else found
