"""Add waivers for today's findings to a file, for `shipway check --accept`."""

import re
import sys
import tempfile
from pathlib import Path

import yaml

from shipway import files
from shipway.errors import PipelineError, UsageError
from shipway.pipeline.loading import load_waivers
from shipway.rules.acceptance import waivers_for
from shipway.rules.gate import Outcome
from shipway.terminal import say
from shipway.wording import plural

_HEADING = "# Findings that were accepted with `shipway check --accept`. Remove each entry once its fault is mended.\n"


def accept(outcome: Outcome, file: Path) -> None:
    """Append a waiver to a file for each error and warning that can have one.

    The file is created if needed. What it holds already stays as it is, with its comments.
    """
    new = list(waivers_for(outcome.findings))
    known = load_waivers(file) if file.exists() else ()
    if new or not file.exists():
        start = (
            file.read_text("utf-8-sig", "replace").rstrip() + "\n"
            if known
            else f"{_HEADING}waivers:{'' if new else ' []'}\n"
        )
        first_entry = re.search(r"^( *)- ", start, re.MULTILINE)
        entries = yaml.safe_dump(new, sort_keys=False, allow_unicode=True, width=sys.maxsize) if new else ""
        text = start + re.sub(r"(?m)^(?=.)", first_entry[1] if first_entry else "  ", entries)
        if _count_waivers(text) != len(known) + len(new):
            raise UsageError(
                f"waivers cannot be added to {file}. Write its list in UTF-8, with a dash before each entry"
            )
        files.write_text(file, text)
    say(f"added {plural(len(new), 'waiver')} to {file}. From now on, pass: --waivers {file}")


def _count_waivers(text: str) -> int | None:
    """Return the number of waivers in a YAML text, or None if it is not a valid waivers file."""
    with tempfile.TemporaryDirectory() as folder:
        files.write_text(Path(folder, "waivers.yml"), text)
        try:
            return len(load_waivers(Path(folder, "waivers.yml")))
        except PipelineError:
            return None
