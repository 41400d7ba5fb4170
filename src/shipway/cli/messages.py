"""What commands print: messages on standard error, and JSON on standard output."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipway.secrets import redact
from shipway.terminal import printable_lines

if TYPE_CHECKING:
    from shipway.pipeline.loading import Pipeline


def say(text: str) -> None:
    """Print a message to standard error, with secrets hidden and control characters made printable."""
    print(printable_lines(redact(text)), file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1))


def load_pipeline(file: Path, nightly: bool = False, output: Path = Path("dist")) -> "Pipeline":
    """Load a pipeline file and print its warnings. With `nightly`, give it the checkout's development versions."""
    from shipway.pipeline.loading import load

    pipeline = load(file)
    for warning in pipeline.warnings:
        say(f"warning: {warning}")
    if nightly:
        from shipway.release.publishing.nightly import nightly_of

        return nightly_of(pipeline, output, say)
    return pipeline
