"""What many commands print: JSON on standard output, and a pipeline's warnings."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipway.terminal import say

if TYPE_CHECKING:
    from shipway.pipeline.loading import Pipeline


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

        return nightly_of(pipeline, output)
    return pipeline
