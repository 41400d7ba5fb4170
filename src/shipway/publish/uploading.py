"""Upload and verify. The destinations are asked what they have, so running again finishes any interrupted job."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from shipway.errors import PublishError, UsageError
from shipway.host.progress import Say
from shipway.publish.destination import Destination, DoubtfulReplyError, DuplicateError, Presence, Upload
from shipway.publish.listings import packages_of, why_yanked
from shipway.publish.order import in_order
from shipway.publish.receipt import DONE, Receipt, State
from shipway.publish.web import TransientError, as_publish_errors, with_retries
from shipway.sizes import format_size
from shipway.wording import plural, some


def refuse(faults: Iterable[str]) -> None:
    """Raise a PublishError that lists these faults and says that nothing was uploaded, unless there are none."""
    if distinct := dict.fromkeys(faults):
        raise PublishError("\n  ".join(["nothing was uploaded, because:", *distinct]))


def _conflict(upload: Upload, destination: Destination) -> str:
    """Return the message for a destination that already has a file of this name with other bytes."""
    return (
        f"conflict: {destination.address} already has {upload.file.name}, with other bytes. "
        "If the sources have changed, release a new version. If not, publish the folder from which that one came, "
        "or finish the release with `shipway release --only-missing`"
    )


def _ask_destinations(
    routes: Mapping[Upload, Destination], unchanged: Collection[Upload]
) -> tuple[dict[Upload, Presence], list[str]]:
    """Return what the destinations hold of each upload, and the reasons for which the release cannot go up."""
    presence: dict[Upload, Presence] = {}
    faults: list[str] = []
    for destination in dict.fromkeys(routes.values()):
        uploads = [upload for upload, target in routes.items() if target is destination]
        try:
            destination.connect()
            presence |= destination.presence(uploads)
            pending = [upload for upload in uploads if presence[upload] == Presence.ABSENT]
            faults += _yanked_versions(destination, pending)
        except (PublishError, UsageError) as error:
            faults.append(str(error))
            continue
        faults += [
            _conflict(upload, destination)
            for upload in uploads
            if presence[upload] == Presence.DIFFERENT and upload not in unchanged
        ]
        faults += destination.objections(pending)
    return presence, faults


def _yanked_versions(destination: Destination, pending: list[Upload]) -> Iterator[str]:
    """Yield a message for each version that is yanked on a Python index, and that a pending file would bring back."""
    versions = dict.fromkeys((upload.name, upload.version.partition("+")[0]) for upload in pending)
    for name, version in versions if destination.ecosystem == "python" else ():
        if refusal := why_yanked(destination, f"{name} {version}", packages_of(destination, name, version)):
            yield refusal


class Publication:
    """One run of uploads. It fills its receipt in as it goes, and claims nothing that a destination has not shown."""

    def __init__(self, receipt: Receipt, say: Say) -> None:
        self.receipt = receipt
        self._routes = receipt.routes
        self._say = say
        self._patience = 0.0

    def preflight(self, pending: State = State.WOULD_UPLOAD, unchanged: Collection[Upload] = ()) -> list[Upload]:
        """Ask the destinations what they have, record that, and return the files still to be sent, in their order.

        Raise PublishError for a conflict or an objection. The `unchanged` files belong to projects that are published
        from the same sources, so their published bytes stand.
        """
        attempts = self.receipt.earlier_attempts()
        presence, faults = _ask_destinations(self._routes, unchanged)
        if disproved := [
            upload for upload in attempts if presence.get(upload) == Presence.DIFFERENT and upload not in unchanged
        ]:
            self.receipt.record(
                dict.fromkeys(self._routes, State.WAITING) | attempts | dict.fromkeys(disproved, State.WAITING)
            )
        refuse(faults)
        states = {}
        unsent = []
        new = {upload for upload, destination in self._routes.items() if destination.is_new(upload)}
        for upload in in_order(list(self._routes), new, self._routes):
            if presence[upload] == Presence.SAME:
                states[upload] = State.THERE
            elif presence[upload] == Presence.DIFFERENT:
                states[upload] = State.UNCHANGED
            elif not self._routes[upload].takes(upload):
                states[upload] = State.NOT_TAKEN
            else:
                states[upload] = attempts.get(upload, pending)
                if states[upload] != State.ACCEPTED:
                    unsent.append(upload)
        self.receipt.record(states)
        return unsent

    def run(self, wait: float) -> None:
        """Run preflight, upload what the destinations lack, and wait until they list it.

        Doubtful replies get up to `wait` seconds to be settled, and then the files get as long to be listed.
        """
        self.send(self.preflight(State.WAITING), wait)

    def send(self, pending: list[Upload], wait: float) -> None:
        """Upload these files, which preflight has left to send, and wait up to `wait` seconds for them to be listed."""
        self._patience = wait
        for number, upload in enumerate(pending, 1):
            size = format_size(upload.file.stat().st_size)
            self._say(f"uploading {number} of {len(pending)}: {upload.file.name} ({size})")
            try:
                self._upload(upload)
            except PublishError as error:
                raise self._stopped(upload, error) from None
        self._await_listing(self.receipt.having(State.NOT_VISIBLE), wait)
        self._judge_the_unconfirmed(wait)

    def _upload(self, upload: Upload) -> None:
        """Upload one file with retries, and record its new state.

        After a doubtful reply, the destination's listing and the earlier attempts decide whether the file arrived.
        """
        accepted = State.NOT_VISIBLE if self._routes[upload].lists(upload) else State.ACCEPTED
        try:
            with_retries(partial(self._attempt, upload), f"uploading {upload.file.name}", self._say)
        except DoubtfulReplyError as reply:
            if self._is_shown_to_be_ours(upload):
                return
            if not isinstance(reply, DuplicateError) or self.receipt.states[upload] == State.WAITING:
                raise PublishError(
                    f"{reply}\nThe destination does not list our bytes, and no earlier attempt explains that reply. "
                    "Look at the index's address, at who else publishes this version, and at who owns the name"
                ) from None
        self.receipt.record({upload: accepted})

    def _attempt(self, upload: Upload) -> None:
        """Try once to upload a file, and keep in the receipt whether it may have arrived."""
        before = self.receipt.states[upload]
        # The attempt is recorded first, as the run can be killed before the reply comes.
        if before == State.WAITING:
            self.receipt.record({upload: State.REPLY_LOST})
        try:
            with as_publish_errors():
                self._routes[upload].upload(upload)
        except PublishError as error:
            if not (isinstance(error, TransientError) and error.may_have_arrived):
                self.receipt.record({upload: before})
            raise

    def _is_shown_to_be_ours(self, upload: Upload) -> bool:
        """Return whether the destination lists the file with our bytes, after a doubtful reply to its upload.

        This can wait for the listing before the next file goes up, as another publisher's file would make a mixed
        release.
        """
        worth_waiting = self._routes[upload].lists(upload) and self.receipt.states[upload] != State.NOT_VISIBLE
        started = time.monotonic()
        self._await_listing([upload], self._patience if worth_waiting else 0)
        self._patience = max(self._patience - (time.monotonic() - started), 0)
        return self.receipt.states[upload] == State.PUBLISHED

    def _stopped(self, upload: Upload, error: PublishError) -> PublishError:
        """Return the error for a failed upload, which says how many files are done and how to go on.

        The receipt is deleted if nothing was uploaded.
        """
        done = len(self.receipt.having(*DONE, State.NOT_VISIBLE))
        advice = "Run the same command again to finish"
        if self.receipt.discard_if_untouched():
            advice = "Nothing was uploaded"
        return PublishError(f"{upload.file.name}: {error}\n{done} of {len(self._routes)} files are done. {advice}")

    def _await_listing(self, uploads: list[Upload], wait: float) -> None:
        """Poll the destinations until they list all of these uploads, or until `wait` seconds have passed."""
        deadline = time.monotonic() + wait
        pause = 0.5
        while True:
            for destination in dict.fromkeys(self._routes[upload] for upload in uploads):
                self._poll(destination, [upload for upload in uploads if self._routes[upload] is destination])
            uploads = [upload for upload in uploads if self.receipt.states[upload] != State.PUBLISHED]
            left = deadline - time.monotonic()
            if not uploads or left <= 0:
                return
            self._say(f"waiting for {plural(len(uploads), 'file')} to be listed, for up to {left:.0f} s more")
            pause = min(pause * 2, 15)
            time.sleep(min(pause, left))

    def _poll(self, destination: Destination, unseen: list[Upload]) -> None:
        """Ask a destination once about these uploads, and record those that it lists as published.

        Raise PublishError if it lists one with other bytes.
        """
        try:
            presence = destination.presence(unseen)
        except TransientError:
            return
        conflicts = [upload for upload in unseen if presence[upload] == Presence.DIFFERENT]
        confirmed = [upload for upload in unseen if presence[upload] == Presence.SAME]
        if conflicts or confirmed:
            self.receipt.record(dict.fromkeys(confirmed, State.PUBLISHED) | dict.fromkeys(conflicts, State.WAITING))
        if conflicts:
            raise PublishError(_conflict(conflicts[0], destination))

    def _judge_the_unconfirmed(self, wait: float) -> None:
        """Warn about files that were accepted and are not listed yet.

        Raise PublishError instead if a destination that normally lists files at once shows none of ours.
        """
        unseen = self.receipt.having(State.NOT_VISIBLE)
        confirming = {self._routes[upload] for upload in self.receipt.having(State.PUBLISHED, State.THERE)}
        for destination in dict.fromkeys(self._routes[upload] for upload in unseen):
            if destination.lists_promptly and destination not in confirming:
                raise PublishError(
                    f"{destination.address} accepted the uploads, and after {wait:g} s its index lists none of them, "
                    "so nothing shows that they are published. Check --index-url. If the index is only slow, "
                    "run the same command again, with a longer --wait"
                )
        if unseen:
            self._say(
                f"warning: accepted, and not listed yet: {some([upload.file.name for upload in unseen])}. "
                "Run the same command again later, to confirm them and complete the receipt"
            )
