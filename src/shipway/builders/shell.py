"""Open a shell, or run a command, where a cell's backend would start."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from shipway.builders.frontend import Frontend
from shipway.builders.job import Job
from shipway.builders.registry import BUILDERS
from shipway.builders.steps.sharing import staged
from shipway.errors import BuildError, StepError, UsageError
from shipway.host import dotnet_sdk, tools
from shipway.host.processes import run_in_terminal
from shipway.host.virtual_environments import python_in
from shipway.terminal import say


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
