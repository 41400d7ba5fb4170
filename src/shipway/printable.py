"""Escape names from packages and pipelines, so that no terminal or CI service acts on them."""

import re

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
