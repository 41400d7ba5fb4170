"""Upload and verify. The destinations are asked what they have, so running again finishes any interrupted job."""

import time
from collections.abc import Iterable, Mapping
from functools import partial

from shipway.errors import PublishError, UsageError
from shipway.host.progress import Say
from shipway.publish.destination import Destination, Presence, Upload
from shipway.publish.receipt import Receipt, State
from shipway.publish.web import TransientError, with_retries
from shipway.sizes import format_size


def refuse(faults: Iterable[str]) -> None:
    if distinct := dict.fromkeys(faults):
        raise PublishError("\n  ".join(["nothing was uploaded, because:", *distinct]))


def _conflict(upload: Upload, destination: Destination) -> str:
    return (
        f"conflict: {destination.address} already has {upload.file.name}, with other bytes. "
        "If the sources have changed, release a new version. If not, publish the folder from which that one came"
    )


def _ask_destinations(routes: Mapping[Upload, Destination]) -> dict[Upload, Presence]:
    presence: dict[Upload, Presence] = {}
    faults = []
    for destination in dict.fromkeys(routes.values()):
        uploads = [upload for upload, target in routes.items() if target is destination]
        try:
            destination.connect()
            presence |= destination.presence(uploads)
        except (PublishError, UsageError) as error:
            faults.append(str(error))
            continue
        faults += [_conflict(upload, destination) for upload in uploads if presence[upload] == Presence.DIFFERENT]
        faults += destination.objections([upload for upload in uploads if presence[upload] == Presence.ABSENT])
    refuse(faults)
    return presence


class Publication:
    """One run. It fills its receipt in as it goes."""

    def __init__(self, receipt: Receipt, say: Say) -> None:
        self.receipt, self._routes, self._say = receipt, receipt.routes, say

    def preflight(self, pending: State = State.WOULD_UPLOAD) -> None:
        presence, states = _ask_destinations(self._routes), {}
        for upload, destination in self._routes.items():
            if presence[upload] == Presence.SAME:
                states[upload] = State.THERE
            else:
                states[upload] = pending if destination.takes(upload) else State.NOT_TAKEN
        self.receipt.record(states)

    def run(self, wait: float) -> None:
        self.preflight(State.WAITING)
        pending = self.receipt.having(State.WAITING)
        for number, upload in enumerate(pending, 1):
            size = format_size(upload.file.stat().st_size)
            self._say(f"uploading {number} of {len(pending)}: {upload.file.name} ({size})")
            try:
                self._upload(upload)
            except PublishError as error:
                raise self._stopped(upload, error) from None
        self._verify(wait)

    def _upload(self, upload: Upload) -> None:
        destination = self._routes[upload]
        accepted = with_retries(partial(destination.upload, upload), self._say)
        # A duplicate that is not listed yet is most likely our own, from a reply that was lost.
        if not accepted and destination.presence([upload])[upload] == Presence.DIFFERENT:
            raise PublishError(_conflict(upload, destination))
        self.receipt.record({upload: State.NOT_VISIBLE if destination.lists(upload) else State.ACCEPTED})

    def _stopped(self, upload: Upload, error: PublishError) -> PublishError:
        total, waiting = len(self._routes), len(self.receipt.having(State.WAITING))
        advice = "Run the same command again to finish"
        if not isinstance(error, TransientError) and len(self.receipt.having(State.WAITING, State.NOT_TAKEN)) == total:
            # A plain refusal of the first file leaves nothing to finish.
            self.receipt.discard()
            advice = "Nothing was uploaded"
        return PublishError(f"{upload.file.name}: {error}\n{total - waiting} of {total} files are done. {advice}")

    def _verify(self, wait: float) -> None:
        deadline, pause = time.monotonic() + wait, 0.5
        while True:
            for destination in dict.fromkeys(self._routes.values()):
                self._look(destination)
            remaining, left = len(self.receipt.having(State.NOT_VISIBLE)), deadline - time.monotonic()
            if not remaining or left <= 0:
                return
            self._say(f"waiting for {remaining} files to be listed, for up to {left:.0f} s more")
            pause = min(pause * 2, 15)
            time.sleep(min(pause, left))

    def _look(self, destination: Destination) -> None:
        unseen = [upload for upload in self.receipt.having(State.NOT_VISIBLE) if self._routes[upload] is destination]
        try:
            presence = destination.presence(unseen)
        except TransientError:
            return
        for upload in unseen:
            if presence[upload] == Presence.DIFFERENT:
                self.receipt.record({upload: State.WAITING})
                raise PublishError(_conflict(upload, destination))
            if presence[upload] == Presence.SAME:
                self.receipt.record({upload: State.PUBLISHED})
