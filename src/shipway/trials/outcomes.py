"""How a trial ends: with its problems, or with the reason why it could not run. Passed trials are remembered."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from shipway import files
from shipway.errors import BuildError, MissingToolError
from shipway.host import cache
from shipway.rules.trial_results import Problem, Status, Trial
from shipway.secrets import redact
from shipway.trials.settings import Settings

# uv prints one of these when the fault lies with this machine, its network or another package.
_NOT_THE_PACKAGES_FAULT = re.compile(
    r"Failed to (fetch|download|build)|[Rr]equest failed|error sending request|authentication|No space left"
    r"|incompatible with the current platform|[Nn]etwork (was|is) disabled|index lookups were disabled"
)
_PROBLEMS = TypeAdapter(list[Problem])


class NothingToTryError(MissingToolError):
    """The error for a trial that no machine could run on this package, so that the user has nothing to install."""


class TrialFailedError(Exception):
    """The error for a trial that cannot go on, by the package's own fault."""

    def __init__(self, message: str, fix: str, output: str) -> None:
        """Keep the message, the fix and the tool's output as the problem to report."""
        self.problem = Problem("error", message, fix, output)


def installer_output(error: BuildError) -> str:
    """Return uv's own output from a failed command's error, without the first line and the "Using ..." lines."""
    lines = str(error).splitlines()[1:] or [str(error)]
    return "\n".join(line for line in lines if not line.strip().startswith("Using "))


def is_the_packages_fault(error: BuildError) -> bool:
    """Return whether a failed install is the package's fault.

    The fault can also lie with this machine, its network or another package, which uv's message shows.
    """
    return not _NOT_THE_PACKAGES_FAULT.search(" ".join(str(error).split()))


def concluded(
    name: str, machine: str, python: str | None, settings: Settings, result: Sequence[Problem] | Exception
) -> Trial:
    """Return the record of a trial as passed, failed or not run, with secrets removed from its texts.

    `result` is the problems that the trial found, or the exception that stopped it.
    """
    trial = Trial(
        settings.artifact, name, machine, python, "not run", variant=settings.variant, platform=settings.platform
    )
    if isinstance(result, TrialFailedError):
        result = [result.problem]
    if isinstance(result, Exception):
        reason = " ".join(redact(str(result)).split()).rstrip(".")
        return replace(trial, reason=reason, exists=not isinstance(result, NothingToTryError))
    problems = tuple(replace(p, message=redact(p.message), detail=p.detail and redact(p.detail)) for p in result)
    failure = _failure(name, problems)
    status: Status = "failed" if failure else "passed"
    command = settings.command_for(name, python) if problems else None
    return replace(
        trial, status=status, reason=failure.message if failure else None, problems=problems, command=command
    )


def _failure(name: str, problems: Sequence[Problem]) -> Problem | None:
    """Return the first problem that fails the trial `name`, or None. That is an error, or in "lowest" a warning."""
    return next((p for p in problems if p.severity == ("warning" if name == "lowest" else "error")), None)


def remembered(name: str, key: object, settings: Settings, attempt: Callable[[], list[Problem]]) -> list[Problem]:
    """Return the problems that `attempt` finds, or the cached ones if this trial passed before with the same key."""
    file = cache.root() / "trials" / files.digest([name, key, settings.external, settings.timeout, cache.own_code()])
    if settings.use_cache and file.is_file():
        return _PROBLEMS.validate_json(file.read_bytes())
    file.unlink(missing_ok=True)
    problems = attempt()
    if not _failure(name, problems):
        files.write_text(file, redact(_PROBLEMS.dump_json(problems).decode()))
    return problems
