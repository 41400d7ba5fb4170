"""The failures that a user can meet. Only the command line turns them into exit statuses."""

from collections.abc import Iterable


class ShipwayError(Exception):
    """A failure whose message says what is wrong, where, and what to do."""

    exit_status = 1


class UsageError(ShipwayError):
    """The command was used wrongly, or its input cannot be read."""

    exit_status = 2


class PipelineError(UsageError):
    """A pipeline or waiver file is invalid. The message starts with file, line and column."""


class NothingToDoError(ShipwayError):
    """There is nothing to inspect or build, which must never look like a pass."""

    exit_status = 3


class BuildError(ShipwayError):
    """A part of a build failed."""


class StepError(BuildError):
    """One of the steps before the backend failed."""


class ToolError(BuildError):
    """A tool is installed, but it failed. Such a failure is never treated as a missing tool."""


class MissingToolError(ShipwayError):
    """This machine lacks a tool. The message says how to get it."""


class PublishError(ShipwayError):
    """Preflight refused the release, or an upload failed."""


def unknown_word(what: str, word: str, known: Iterable[str]) -> str:
    """Return the error message for an unknown word. It suggests the nearest known word, or else lists them all."""
    import difflib

    by_folded = {option.casefold(): option for option in known}
    begun = [folded for folded in by_folded if len(word) > 2 and folded.startswith(f"{word.casefold()}-")]
    nearest = begun[:1] or difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.55)
    if nearest:
        return f'unknown {what} "{word}". Did you mean "{by_folded[nearest[0]]}"?'
    return f'unknown {what} "{word}". Choose from: {", ".join(by_folded.values())}'
