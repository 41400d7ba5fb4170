"""Read what a tool prints in constant memory, and pick out the part that explains a failure."""

import codecs
import re
from collections.abc import Callable
from io import BufferedReader

from shipway.secrets import redact

_BLOCK_SIZE = 1 << 16
_TAIL_SIZE = 1 << 18
_LONGEST_SECRET = 1 << 14
_TAIL_LINES = 20
_CONTEXT_LINES = 6
_WIDTH = 400
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# This matches the errors of GCC, Clang, MSVC, nvcc, the C# compiler, rustc, Cython, CMake, Meson and linkers.
_COMPILER_ERROR = re.compile(
    r"(:\d+:|\d\) ?:) (fatal )?error\b|: (fatal )?error [A-Z]+\d+|error\[E\d+\]"
    r"|(?<!warning: )(?<!\S)\S+\.p(yx|xd):\d+:\d+: "
    r"|CMake Error|:\d+: ERROR:|undefined reference to|error: undefined symbol"
)
_SIGNS_OF_AN_ERROR = ("rror", "RROR", "undefined ", ".pyx:", ".pxd:")
_ANY_ERROR = re.compile(r"(?<![\w-])error[: ]", re.IGNORECASE)


class ToolOutput:
    """A bounded record of a tool's output: its end, and the part that starts at its first compiler error."""

    def __init__(self) -> None:
        self.tail = ""
        self.size = 0
        self._from_first_error = ""

    def read(self, stream: BufferedReader, show: Callable[[str], None]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        pending = ""
        while data := stream.read1(_BLOCK_SIZE):
            self.size += len(data)
            lines, newline, pending = (pending + decoder.decode(data)).rpartition("\n")
            if newline:
                self._record(lines, show)
            if len(pending) > _TAIL_SIZE:
                # A very long line is cut. Its end is held back, since it may be the first part of a secret.
                pending = redact(pending)
                self._record(pending[:-_LONGEST_SECRET], show)
                pending = pending[-_LONGEST_SECRET:]
        if pending:
            self._record(pending, show)

    def _record(self, lines: str, show: Callable[[str], None]) -> None:
        """Strip colour codes from some lines, add them to the record, and pass them to `show` with secrets hidden."""
        text = _COLOURS.sub("", lines.replace("\r\n", "\n").removesuffix("\r")) + "\n"
        self.tail = (self.tail + text)[-_TAIL_SIZE:]
        if self._from_first_error:
            self._from_first_error += text if len(self._from_first_error) < _BLOCK_SIZE else ""
        elif any(sign in text for sign in _SIGNS_OF_AN_ERROR) and (found := _COMPILER_ERROR.search(text)):
            self._from_first_error = text[text.rfind("\n", 0, found.start()) + 1 :]
        show(redact(text))

    def excerpt(self) -> str:
        return excerpt(self.tail, self._from_first_error)


def excerpt(output: str, from_first_error: str = "") -> str:
    """Return a tool's first error, which is usually the cause, and its last lines, indented and with secrets hidden."""
    if not from_first_error and (found := _ANY_ERROR.search(output)):
        from_first_error = output[output.rfind("\n", 0, found.start()) + 1 :]
    head, lines = ([line for line in redact(text).splitlines() if line.strip()] for text in (from_first_error, output))
    tail = lines[-_TAIL_LINES:]
    head = [] if not head or head[0] in tail else [*head[:_CONTEXT_LINES], "..."]
    return "\n".join(f"  {line[:_WIDTH].rstrip()}" for line in (*head, *tail))


def first_compiler_error(text: str) -> str | None:
    return next((line.strip() for line in text.splitlines() if _COMPILER_ERROR.search(line)), None)
