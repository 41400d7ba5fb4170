"""Start cibuildwheel for one cell, with the steps and the release's own wheels where its container finds them."""

import json
import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from shipway import files
from shipway.builders.against import stand_in_wheels
from shipway.builders.build_environment import built_against
from shipway.builders.cibuildwheel import settings
from shipway.builders.cibuildwheel.identifiers import identifier
from shipway.builders.job import Job
from shipway.builders.steps import runner
from shipway.builders.steps.sharing import Home
from shipway.child_environment import child_environment
from shipway.errors import BuildError
from shipway.host import containers, package_index
from shipway.host.processes import run_in_terminal
from shipway.internals.cibuildwheel import engine_settings, python_folder
from shipway.pipeline.project import requirement_name
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import CONTAINER_SOURCES, CONTAINER_STEPS, CONTAINER_WITNESS, BuildSpec

_OWN_WHEELS = ".shipway-wheels"
_STAND_INS = ".shipway-against"
_SDIST = ".shipway-sdist"
_GENERATED = ".shipway-generated"
_RUNNER = "/opt/shipway-runner"
_SHELL = "/opt/shipway-shell"


def build(job: Job) -> Path:
    job.log.step(f"building {identifier(job.cell)} with cibuildwheel")
    _run(job)
    if len(wheels := list(job.folder("built").glob("*.whl"))) != 1:
        raise BuildError(f"cibuildwheel built {len(wheels)} wheels for {identifier(job.cell)}, not one")
    return wheels[0]


def shell(job: Job, command: Sequence[str]) -> int:
    """Run a command, or bash, in cibuildwheel's container, and return its exit status.

    The container is prepared as for a build, and paused just before the backend would start.
    """
    files.remove_tree(job.work / "shell")
    folder = job.folder("shell")
    statuses = list[int]()
    # The backend itself may be what is broken, so a requirement that fails does not keep the user out.
    texts = job.spec.requirements.texts
    install = f"python -m pip install {shlex.join(texts)}; " if texts else ""
    wait = f"touch {_SHELL}/open; while test -e {_SHELL}/open; do sleep 1; done"

    def enter() -> None:
        """Run the user's command once the container is waiting, and then let the container end."""
        if (folder / "open").exists() and not statuses:
            container = (folder / "id").read_text(encoding="utf-8").strip()
            script = '. /tmp/shipway-variables; cd "$0" && exec "$@"'
            start = [_engine(job.spec), "exec", "-it" if sys.stdin.isatty() else "-i", container]
            words = [*start, "sh", "-c", script, job.spec.places["project"], *(command or ["bash"])]
            statuses.append(run_in_terminal(words, None, child_environment()))
            (folder / "open").unlink()

    # The final `exit 1` stops cibuildwheel, which then removes the container.
    hold = f"({install}export -p > /tmp/shipway-variables; {wait}; exit 1)"
    with suppress(BuildError):
        _run(job, [f"--cidfile={folder / 'id'}", f"--volume={folder}:{_SHELL}"], hold, enter)
    if not statuses:
        raise BuildError("the container could not be prepared: see above")
    return statuses[0]


def _run(job: Job, arguments: Sequence[str] = (), hold: str = "", meanwhile: Callable[[], None] = lambda: None) -> None:
    """Run cibuildwheel for one cell, together with the cell's `before` steps if it builds in a container.

    The `arguments` go to the container engine, `hold` is a shell command that follows the project's before-build, and
    `meanwhile` is called repeatedly while cibuildwheel runs.
    """
    package = _beside_the_checkout(job) if job.sdist else job.backend_folder
    link = ""
    if job.cell.build_from and job.spec.in_container:
        # cibuildwheel wants a project before the container's steps generate it, so a stand-in then becomes a link.
        files.write_text((package := job.spec.staged_root / _GENERATED) / "setup.cfg", "")
        real = shlex.quote(f"{job.spec.places['project']}/{job.cell.build_from}")
        link = f"cd {CONTAINER_SOURCES} && rm -r {_GENERATED} && ls -d {real} && ln -s {real} {_GENERATED}"
    spec = replace(job.spec, recipe=job.spec.recipe.then(_own_wheels(job)).then(_dependencies(job, package)))
    with ExitStack() as stack:
        launch = _launch(job, stack)
        home = None
        before_all = ""
        if spec.in_container and spec.steps:
            home = stack.enter_context(Home(job, spec.steps))
            volumes, before_all = _steps(job, spec.steps, home)
            arguments = [*arguments, *volumes]

        def watch() -> None:
            """Share the steps' results as soon as the container has finished them, and call `meanwhile`."""
            # The other cells need not wait for the rest of this build.
            if home and not home.is_ready and (home.folder / runner.FINISHED).exists():
                home.finish()
            meanwhile()

        before_all = " && ".join(filter(None, [before_all, link]))
        if hold and before_all:
            before_all = f"{{ {before_all} || echo 'The steps failed.'; }}"
        arguments = [*launch.create_arguments, *arguments]
        launch = replace(launch, create_arguments=arguments, before_all=before_all, before_build=hold)
        environment = settings.environment_for(spec, replace(launch, builds_an_sdist=bool(job.sdist)))
        options = ["--only", identifier(job.cell), "--output-dir", str(job.folder("built")), str(package)]
        if job.cell.build_from and (own_settings := job.project / "pyproject.toml").is_file():
            options.append(f"--config-file={own_settings}")
        # cibuildwheel starts at the repository's root, so that all of the repository enters the container.
        job.log.run(
            [sys.executable, "-P", "-m", "cibuildwheel", *options], spec.staged_root, environment, meanwhile=watch
        )


def _engine(spec: BuildSpec) -> str:
    return containers.running_engine(engine_settings(spec.toolchain.settings["container-engine"]).name)


def _launch(job: Job, stack: ExitStack) -> settings.Launch:
    """Return how the build reaches the user's indexes and its engine. `stack` removes the container and passwords."""
    spec = job.spec
    private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="shipway-index-")))
    stated = tuple(spec.requirements.pip_settings.items())
    checkout = spec.places["project"] if job.sdist or job.cell.build_from else None
    if not spec.in_container:
        return settings.Launch(package_index.for_another_installer(stated, private, Path.as_posix), checkout=checkout)
    indexes, arguments = containers.index_access(stated, private)
    arguments.append(stack.enter_context(containers.removing_afterwards(_engine(spec), job.work)))
    if spec.against:
        arguments.append(f"--volume={job.folder('witness')}:{CONTAINER_WITNESS}")
    return settings.Launch(indexes, _engine(spec), arguments, checkout=checkout)


def _beside_the_checkout(job: Job) -> Path:
    """Move the unpacked sdist into a folder within a copy of the checkout, and return the folder to build.

    cibuildwheel's before-all and before-build can name any file of the checkout. The backend sees only the sdist.
    """
    root = job.spec.staged_root
    unpacked = root.rename(job.work / _SDIST)
    replace(job.sources, needs_history=False).stage(root, job.log)
    return unpacked.rename(root / _SDIST) / job.backend_folder.relative_to(root)


def _steps(job: Job, steps: BuildSpec, home: Home) -> tuple[list[str], str]:
    """Return the container arguments and the before-all command that run the steps or restore their cached results."""
    outside = (home.folder / runner.FINISHED).read_text(encoding="utf-8", errors="replace") if home.is_ready else ""
    if outside:
        job.log.step(f"running the steps again, as they change the container itself ({outside})")
    elif home.is_ready:
        job.log.step("found what its steps made in the cache")
    restore = home.is_ready and not outside
    # Results that come from an sdist, or that suit only one container, are not shared with other cells.
    mounted = home.folder if restore or not (outside or job.sdist) else job.folder("steps")
    arguments = [f"--volume={mounted}:{CONTAINER_STEPS}", f"--volume={job.folder('runner')}:{_RUNNER}:ro"]
    if restore and job.sdist:
        return arguments, ""
    places = {"home": str(CONTAINER_STEPS), "root": str(CONTAINER_SOURCES), "project": steps.places["project"]}
    files.copy(Path(runner.__file__), job.folder("runner") / "runner.py")
    # The build that looks for lost git-ignored files needs them beside what the steps made.
    added = [name for name in job.sources.ignored if (job.spec.staged_root / name).is_file()]
    orders = {**places, "restore": restore, "added": added, "commands": steps.commands}
    files.write_text(job.folder("runner") / "steps.json", json.dumps(orders))
    files.write_text(job.folder("runner") / "variables", settings.assignments(steps, steps.whole_recipe, shlex.quote))
    own_python = f"PATH={python_folder(identifier(job.cell))}:$PATH && " if steps.cell.python else ""
    return arguments, f"(set -a && . {_RUNNER}/variables && {own_python}python {_RUNNER}/runner.py)"


def _own_wheels(job: Job) -> Recipe:
    """Copy sibling projects' wheels into the staged tree, and return the variables that pin them as constraints.

    The constraints keep pip from taking the index's version.
    """
    if not (wheels := built_against(job.cell, job.inputs)):
        return Recipe()
    folder = job.spec.staged_root / _OWN_WHEELS
    seen = CONTAINER_SOURCES / _OWN_WHEELS if job.spec.in_container else folder
    for wheel in wheels:
        files.copy(wheel, folder / wheel.name)
    lines = (f"{wheel.name.partition('-')[0]} @ {(seen / wheel.name).as_uri()}\n" for wheel in wheels)
    files.write_text(folder / "constraints.txt", "".join(lines))
    names = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT")
    return Recipe(flags={name: [(seen / "constraints.txt").as_uri()] for name in names})


def _dependencies(job: Job, package: Path) -> Recipe:
    """Write placeholder wheels for the `build-against` dependencies, and return the variable that has pip install them.

    A build requirement in the staged pyproject.toml that excludes the pinned version loses its version range.
    """
    if not job.spec.against:
        return Recipe()
    folder = job.spec.staged_root / _STAND_INS
    seen = CONTAINER_SOURCES / _STAND_INS if job.spec.in_container else folder
    lines = (f"{(seen / wheel.name).as_uri()}\n" for wheel in stand_in_wheels(job.spec, folder))
    files.write_text(folder / "requirements.txt", "".join(lines))
    pinned = {pin.name for pin in job.spec.against}
    file = package / "pyproject.toml"
    for text in (text for text in job.spec.requirements.texts if requirement_name(text) in pinned):
        if file.is_file() and job.spec.toolchain.versions[requirement_name(text)] not in Requirement(text).specifier:
            file.write_bytes(file.read_bytes().replace(text.encode(), requirement_name(text).encode()))
    return Recipe(flags={"PIP_REQUIREMENT": [(seen / "requirements.txt").as_uri()]})
