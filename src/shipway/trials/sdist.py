"""The trial `sdist`: a wheel can be built from the sdist alone, and passes the clean trial."""

import os
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from shipway import files
from shipway.child_environment import for_a_strangers_build
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host import cache
from shipway.host.tool_output import first_compiler_error
from shipway.host.virtual_environments import python_in, scripts_folder
from shipway.inspect.blob import MalformedError
from shipway.machines.environment import Installation
from shipway.machines.installable import Installable, read_installable
from shipway.machines.machine import Machine
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.trials import clean
from shipway.trials.bench import Bench, Trial, TrialFailedError, installer_output, is_refusal

# What a repair tool adds depends on the machine that builds.
_BUNDLED = re.compile(r"[^/]+\.libs/|.*/\.dylibs/|[^/]+\.dist-info/(sboms/|DELVEWHEEL)")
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
# This is cargo's report of a failed download, which says nothing of the sdist.
_CRATES_NOT_FETCHED = re.compile(r"download of \S+ failed|failed to download from \S+|failed to fetch `\S+`")


def _run(bench: Bench) -> list[Observation]:
    subject = bench.subject
    try:
        built, released = subject.build(bench.new_folder(), bench.log) if subject.build else (_build_alone(bench), None)
        wheel = read_installable(built)
    except ToolError:
        raise
    except (BuildError, MalformedError) as error:
        if failure := _CRATES_NOT_FETCHED.search(str(error)):
            raise ToolError(f"cargo could not fetch the crates that it needs: {failure[0]}") from error
        cause = first_compiler_error(str(error))
        message = f"No wheel can be built from it: {cause}" if cause else "No wheel can be built from it."
        output = str(error)
        if cause:
            output = "\n".join(output[output.index(cause) :].splitlines()[1:4]) + "\n"
        raise TrialFailedError(message, FIXES["an sdist"], output) from error
    found = list(_differences(read_installable(released), wheel)) if released else []
    if subject.release and "clean" not in subject.release.settings.chosen_trials:
        return found
    pythons = tuple(filter(wheel.admits, bench.pythons or subject.pythons))
    bench.subject = replace(subject, package=wheel, pythons=pythons, index_url=None)
    try:
        return [*found, *clean.TRIAL.run(bench)]
    except MissingToolError as error:
        message = f"A wheel was built from it, and could not be tried: {error}."
        return [*found, Observation("note", message, "try it on another machine")]
    finally:
        bench.subject = subject


def _differences(released: Installable, built: Installable) -> Iterator[Observation]:
    def files_of(wheel: Installable) -> set[str]:
        names = (name for name in wheel.members if not name.endswith("/") and not _BUNDLED.match(name))
        return {re.sub(r"^[^/]+\.(dist-info|data)/", r"\1/", name) for name in names}

    ours = files_of(released)
    theirs = files_of(built)
    for what, names in (("lacks", ours - theirs), ("also has", theirs - ours)):
        for name in sorted(names):
            message = f"The wheel from the sdist, unlike the release's own, {what} {name}."
            yield Observation("error", message, FIXES["an sdist"], path=name, cause=what)


def _build_alone(bench: Bench) -> Path:
    """Build a wheel from the sdist as pip does for a user whom no wheel fits, and return the cached wheel."""
    sdist = bench.subject.package.file
    log = bench.log
    python = bench.python(Machine())
    bench.pythons = [python.version]
    folder = bench.new_folder()
    environment = Installation(python, Machine(), folder, log)
    variables = for_a_strangers_build(folder)
    variables["PATH"] = os.pathsep.join([str(scripts_folder(folder / "environment")), variables["PATH"]])

    def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        log.run(cmd, Path(cwd or folder), {**variables, **(extra_environ or {})}, _SECONDS_FOR_A_BUILD)

    project = _unpacked(sdist, folder / "sources")
    try:
        backend = ProjectBuilder(project, str(python_in(folder / "environment")), run)
        _add_requirements(environment, backend.build_system_requires)
        _add_requirements(environment, backend.get_requires_for_build("wheel"))
        kept = cache.root() / "trials" / files.digest([files.sha256(sdist), python, environment.versions()])
        if not (bench.subject.asked.use_cache and any(kept.glob("*.whl"))):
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
    try:
        with tarfile.open(sdist) as archive:
            archive.extractall(folder, filter="data")
    except tarfile.TarError as error:
        raise BuildError(f"it cannot be unpacked: {error}") from error
    tops = list(folder.glob("*"))
    return tops[0] if len(tops) == 1 else folder


def _add_requirements(environment: Installation, requirements: set[str]) -> None:
    """Install build requirements. A failure raises BuildError if the package is at fault, and ToolError if not."""
    try:
        environment.add(sorted(requirements))
    except BuildError as error:
        words = f"its build requirements could not be installed:\n{installer_output(error)}"
        raise (BuildError if is_refusal(error) else ToolError)(words) from error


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


TRIAL = Trial(_run, lambda subject: [subject] * (subject.package.kind == "sdist"))
