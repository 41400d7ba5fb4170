"""SHIPWAY_TRACEBACK shows where a failure came from, whether it ends the command or only one cell."""

import os
import sys
import traceback

from shipway.printable import printable_lines
from shipway.secrets import redact


def show_if_asked(error: BaseException) -> None:
    """Print an error's traceback to stderr, with secrets hidden, if SHIPWAY_TRACEBACK is set."""
    if os.environ.get("SHIPWAY_TRACEBACK"):
        print(printable_lines(redact("".join(traceback.format_exception(error)))), file=sys.stderr, flush=True)
