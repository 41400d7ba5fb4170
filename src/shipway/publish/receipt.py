"""receipt.json: what became of each file of a release."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from shipway import files
from shipway.pipeline.kinds import RECEIPT, kind_named
from shipway.publish.destination import Destination, Upload


class State(StrEnum):
    PUBLISHED = "published"
    THERE = "already there"
    NOT_VISIBLE = "accepted, not yet visible"
    ACCEPTED = "accepted"
    NOT_TAKEN = "the feed takes no symbols"
    WAITING = "not uploaded"
    WOULD_UPLOAD = "would be uploaded"


@dataclass
class Receipt:
    routes: Mapping[Upload, Destination]
    folder: Path | None
    """Where it is kept. None for a rehearsal or a dry run, which leave no receipt."""
    version: str | None = None
    revision: str | None = None
    states: dict[Upload, State] = field(default_factory=dict)

    def having(self, *states: State) -> list[Upload]:
        return [upload for upload, state in self.states.items() if state in states]

    def record(self, states: Mapping[Upload, State]) -> None:
        """Saved at once, as the run can be killed at any moment."""
        self.states.update(states)
        if self.folder is None:
            return
        document = {
            "schema": 1,
            "version": self.version,
            "revision": self.revision,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "complete": not self.having(State.WAITING),
            "files": self.to_json(),
        }
        files.write_text(self.folder / RECEIPT, json.dumps(document, indent=1) + "\n")

    def discard(self) -> None:
        if self.folder:
            (self.folder / RECEIPT).unlink(missing_ok=True)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "file": upload.file.name,
                "cell": upload.cell,
                "sha256": upload.sha256,
                "destination": self.routes[upload].address,
                "state": str(state),
            }
            for upload, state in self.states.items()
        ]

    def by_cell(self) -> dict[str, State]:
        return {
            upload.cell: state for upload, state in self.states.items() if not kind_named(upload.kind).holds_symbols
        }


def upload_state(folder: Path) -> str | None:
    """None if no file can have reached a destination, and otherwise "begun" or "complete" as the receipt says."""
    try:
        return "complete" if json.loads((folder / RECEIPT).read_bytes())["complete"] else "begun"
    except (OSError, ValueError, KeyError, TypeError):
        return None
