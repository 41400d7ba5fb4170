"""receipt.json: what became of each file of a release."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from shipway import files
from shipway.errors import UsageError
from shipway.pipeline.kinds import RECEIPT, kind_by_suffix
from shipway.publish.destination import Destination, Upload
from shipway.secrets import hide_in_addresses


class State(StrEnum):
    PUBLISHED = "published"
    THERE = "already there"
    UNCHANGED = "unchanged since its release"
    NOT_VISIBLE = "accepted, not yet visible"
    ACCEPTED = "accepted"
    NOT_TAKEN = "the feed takes no symbols"
    REPLY_LOST = "sent, and the reply was lost"
    WAITING = "not uploaded"
    WOULD_UPLOAD = "would be uploaded"


DONE = (State.PUBLISHED, State.THERE, State.UNCHANGED, State.ACCEPTED, State.NOT_TAKEN)
_OUR_ATTEMPTS = {
    State.PUBLISHED: State.NOT_VISIBLE,
    State.THERE: State.NOT_VISIBLE,
    State.NOT_VISIBLE: State.NOT_VISIBLE,
    State.ACCEPTED: State.ACCEPTED,
    State.REPLY_LOST: State.REPLY_LOST,
}
"""The state to resume from, by the state that an earlier run recorded.

This applies to a file that its destination does not list.
"""


@dataclass
class Receipt:
    """The destination and the upload state of each file of a release, as saved in receipt.json."""

    routes: Mapping[Upload, Destination]
    folder: Path | None
    """The folder in which it is saved, or None for a rehearsal or a dry run, which leave no receipt."""
    version: str | None = None
    revision: str | None = None
    states: dict[Upload, State] = field(default_factory=dict)

    others: list[dict[str, Any]] = field(default_factory=list)
    """The rows of an earlier run, for the files whose destinations this run does not ask."""
    github_release: Literal["pending", "complete"] | None = None
    """The state of the GitHub release, or None if the pipeline asks for none."""

    def having(self, *states: State) -> list[Upload]:
        return [upload for upload, state in self.states.items() if state in states]

    @property
    def complete(self) -> bool:
        return self.github_release != "pending" and all(row["state"] in DONE for row in self.to_json())

    @property
    def is_unconfirmed(self) -> bool:
        return any(row["state"] == State.NOT_VISIBLE for row in self.to_json())

    def earlier_attempts(self) -> dict[Upload, State]:
        """Return the state of each file that an earlier run sent from this folder.

        A file counts only if its bytes and its destination are the same as in this run.
        """
        if self.folder is None or not (self.folder / RECEIPT).exists():
            return {}
        if not (rows := read_receipt(self.folder).files):
            raise UsageError(f"{self.folder / RECEIPT} is damaged, or is not shipway's, and would be replaced. Move it")
        stored = {(row.file, row.sha256, hide_in_addresses(row.destination)): row.state for row in rows}
        states = {u: stored.get((u.file.name, u.sha256, target.address)) for u, target in self.routes.items()}
        return {upload: _OUR_ATTEMPTS[state] for upload, state in states.items() if state in _OUR_ATTEMPTS}

    def record(self, states: Mapping[Upload, State]) -> None:
        """Update these files' states and save receipt.json at once, since the run can be killed at any moment."""
        self.states.update(states)
        if self.folder is None:
            return
        document = {
            "schema": 1,
            "version": self.version,
            "revision": self.revision,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "complete": self.complete,
            **({"github_release": self.github_release} if self.github_release else {}),
            "files": self.to_json(),
        }
        files.write_text(self.folder / RECEIPT, json.dumps(document, indent=1) + "\n")

    def discard_if_untouched(self) -> bool:
        """Delete receipt.json if no file has reached a destination, and return whether that is so.

        Where every attempt was turned down, there is nothing to finish.
        """
        untouched = not self.others and set(self.states.values()) <= {State.WAITING, State.NOT_TAKEN}
        if untouched and self.folder:
            (self.folder / RECEIPT).unlink(missing_ok=True)
        return untouched

    def to_json(self) -> list[dict[str, Any]]:
        return self.others + [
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
        """Return the upload state of each cell's package, by cell id. Symbol packages do not count."""
        rows = (row for row in self.to_json() if not ((kind := kind_by_suffix(row["file"])) and kind.holds_symbols))
        return {row["cell"]: State(row["state"]) for row in rows}


class _ReceiptRow(BaseModel):
    file: str
    cell: str = ""
    sha256: str
    destination: str
    state: State


class StoredReceipt(BaseModel):
    """What receipt.json says of an earlier run."""

    complete: bool
    github_release: Literal["pending", "complete"] | None = None
    files: list[_ReceiptRow]

    @property
    def open_states(self) -> set[State]:
        return {row.state for row in self.files} - set(DONE)


def read_receipt(folder: Path) -> StoredReceipt:
    """Return the folder's receipt. One that is missing or damaged has no files, and nothing to finish."""
    try:
        return StoredReceipt.model_validate(json.loads((folder / RECEIPT).read_bytes()))
    except (FileNotFoundError, ValueError):
        return StoredReceipt(complete=True, files=[])
