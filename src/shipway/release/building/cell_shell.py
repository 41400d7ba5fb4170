"""The flow of `shipway shell`: resolve one cell as a build would, and open a shell where its backend would start."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from shipway.builders.frontend import Frontend
from shipway.builders.job import Job
from shipway.builders.selection import BUILDERS, choose_builder
from shipway.builders.steps.sharing import staged
from shipway.errors import BuildError, MissingToolError, StepError, UsageError, unknown_word
from shipway.host import cache, dotnet_sdk, tools
from shipway.host.processes import Log, run_in_terminal
from shipway.host.virtual_environments import python_in
from shipway.pipeline.cells.building import needs_staging
from shipway.pipeline.loading import Pipeline
from shipway.release import output
from shipway.release.building.build_run import inputs_of
from shipway.release.building.cell_builder import CellBuilder
from shipway.release.cell_result import Built
from shipway.sources.staging import read_sources
from shipway.terminal import say


def enter_cell(pipeline: Pipeline, cell_id: str, builder: str | None, folder: Path, command: Sequence[str]) -> int:
    """Run a command, or a shell, in one cell's build environment, and return its exit status.

    The packages that the cell is made from are taken from the output folder `folder`.
    """
    plan = pipeline.plan
    cells = {cell.id: cell for cell in plan.cells}
    if (cell := cells.get(cell_id)) is None:
        raise UsageError(unknown_word("cell", cell_id, cells))
    if not needs_staging(cell):
        raise UsageError(f"{cell_id} is only packed from {', '.join(cell.needs)}. Name one of those")
    part = pipeline.of_variant(cell.variant)
    choice = choose_builder(cell, part, builder)
    if choice.builder in BUILDERS and (own := BUILDERS[choice.builder]).brings_python and not own.uses_container(cell):
        say(f"{choice.builder}'s Python exists only while it builds, so the host builder stands in")
        choice = choose_builder(cell, part, "host")
    if choice.builder is None:
        raise MissingToolError(f"{cell_id} cannot be built here: {choice.obstacle}")
    manifest = output.earlier_manifest(folder) if cell.needs else None
    built = (
        {record.id: Built.of(manifest, record.id, folder.resolve()) for record in manifest.cells} if manifest else {}
    )
    try:
        inputs = inputs_of(cell, plan, built)
    except MissingToolError as error:
        raise UsageError(f"{cell_id}: {error} into {folder}. Run `shipway build` first, or name its --output") from None
    log = Log(show_output=lambda lines: say(lines.rstrip("\n")))
    job = CellBuilder(pipeline.release, read_sources(pipeline, folder)).job_for(cell, choice.builder, log, inputs)
    with cache.workspace(job.work, log, kept_for=job.spec.key) as is_kept:
        return open_shell(job, is_kept, command)


def open_shell(job: Job, is_kept: bool, command: Sequence[str]) -> int:
    """Run a command, or an interactive shell, in the cell's build folder and environment, and return its exit status.

    With `is_kept`, the tree that a failed build left is used in place of a fresh copy.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(staged(job, is_kept))
        except StepError as error:
            say(f"{error}\nA step failed, so this is the steps' own tree and environment.")
            job = replace(job, spec=job.spec.steps or job.spec)
        if job.spec.in_container:
            return BUILDERS[job.spec.builder].shell_in_container(job, command)
        environment = _with_build_requirements(job) if job.spec.toolchain.python else job.environment()
        if dotnet := job.spec.toolchain.programs.get("dotnet"):
            environment = dotnet_sdk.dotnet_environment(dotnet, environment)
            environment["PATH"] = os.pathsep.join([environment["DOTNET_ROOT"], environment["PATH"]])
        users_shell = os.environ.get("COMSPEC", "cmd") if sys.platform == "win32" else os.environ.get("SHELL", "sh")
        name, *arguments = command or [users_shell]
        program = tools.which(
            str(job.project / name) if os.sep in name or "/" in name else name, path=environment["PATH"]
        )
        if program is None:
            raise UsageError(f"{name} was not found in the cell's environment")
        say(f"in {job.project}{', as the failed build left it' if is_kept else ''}")
        return run_in_terminal([program, *arguments], job.project, environment)


def _with_build_requirements(job: Job) -> dict[str, str]:
    """Install the build requirements, print how to run the backend by hand, and return the environment variables."""
    frontend = Frontend(job, "sdist" if job.cell.traits.holds_sources else "wheel")
    try:
        frontend.install_further_requirements()
    except BuildError as error:
        say(f"{error}\nOnly the requirements in pyproject.toml are installed.")
    if job.cell.traits.builds_code:
        settings = (f"-C{key}={value}" for key, values in job.spec.recipe.config_settings.items() for value in values)
        pip = [sys.executable, "-m", "pip", "--python", str(python_in(frontend.folder))]
        options = ["wheel", "--verbose", "--no-build-isolation", "--no-deps", *settings, str(job.backend_folder)]
        say(f"to run the backend: {shlex.join([*pip, *options])}")
    return frontend.environment()
