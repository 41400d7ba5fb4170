"""Print messages and lay text out for a terminal, escaped so that no terminal or CI service acts on it."""

import os
import re
import sys

from shipway.secrets import redact

# CI services act on these sequences wherever they stand in a log.
_LOG_COMMANDS = re.compile(r"(?<=#)#(?=\w*\[)")


def printable(text: str) -> str:
    """Return text as one line, with whatever a terminal, an XML parser or a CI service would act on escaped."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return _LOG_COMMANDS.sub(r"\\x23", text)


def printable_lines(text: str) -> str:
    """Escape control characters and CI log commands in text, but keep its line breaks."""
    lines = (printable(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n"))
    # GitHub reads a line that starts with two colons as a command.
    return "\n".join(re.sub(r"^(\s*):(?=:)", r"\1\\x3a", line) for line in lines)


def table(rows: list[tuple[str, ...]]) -> str:
    rows = [tuple(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def say(text: str) -> None:
    """Print a message to standard error, with secrets hidden and control characters made printable."""
    print(printable_lines(redact(text)), file=sys.stderr, flush=True)


def show_if_asked(error: BaseException) -> None:
    """Print an error's traceback to stderr, with secrets hidden, if SHIPWAY_TRACEBACK is set."""
    if os.environ.get("SHIPWAY_TRACEBACK"):
        import traceback

        say("".join(traceback.format_exception(error)))
