"""Upload and verify. The destinations are asked what they have, so running again finishes any interrupted job."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from packaging.version import Version

from shipway.errors import PublishError, UsageError
from shipway.host.progress import Say
from shipway.host.web import RefusedError, TransientError, UnreachableError, as_publish_errors, with_retries
from shipway.publish.destination import Destination, DoubtfulReplyError, DuplicateError, Presence, Upload
from shipway.publish.listings import packages_of, why_yanked
from shipway.publish.order import in_order
from shipway.publish.receipt import DONE, Receipt, State
from shipway.terminal import say
from shipway.wording import format_size, plural, some


def refuse(faults: Iterable[str]) -> None:
    """Raise a PublishError that lists these faults and says that nothing was uploaded, unless there are none."""
    if distinct := dict.fromkeys(faults):
        raise PublishError("\n  ".join(["nothing was uploaded, because:", *distinct]))


def _conflict(upload: Upload, destination: Destination) -> str:
    return (
        f"conflict: {destination.address} already has {upload.file.name}, with other bytes. "
        "If the sources have changed, release a new version. If not, publish the folder from which that one came, "
        "or finish the release with `shipway release --only-missing` or `shipway publish --skip-existing`"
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
    """Yield a message for each version that is yanked, and that a pending file would bring back."""
    versions = dict.fromkeys((upload.name, upload.version) for upload in pending)
    for name, version in versions if destination.shows_yanks else ():
        every_label = packages_of(destination, name, version.partition("+")[0])
        exact = [package for package in every_label if Version(package.version) == Version(version)]
        if refusal := why_yanked(destination, f"{name} {version}", exact or every_label):
            yield refusal


class Publication:
    """One run of uploads. It fills its receipt in as it goes, and claims nothing that a destination has not shown."""

    def __init__(self, receipt: Receipt, say: Say = say) -> None:
        self.receipt = receipt
        self._routes = receipt.routes
        self._say = say
        self._answering_with_pages: set[Destination] = set()
        """The destinations that have listed a file after they answered its upload with a web page."""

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

        A doubtful reply gets up to `wait` seconds to be settled, and then the files get as long to be listed.
        """
        self.send(self.preflight(State.WAITING), wait)

    def send(self, pending: list[Upload], wait: float) -> None:
        """Upload these files, which preflight has left to send, and wait up to `wait` seconds for them to be listed."""
        for number, upload in enumerate(pending, 1):
            size = format_size(upload.file.stat().st_size)
            self._say(f"uploading {number} of {len(pending)}: {upload.file.name} ({size})")
            try:
                self._upload(upload, wait)
            except PublishError as error:
                raise self._stopped(upload, error) from None
        self._await_listing(self.receipt.having(State.NOT_VISIBLE), wait)
        self._explain_the_unconfirmed()

    def _upload(self, upload: Upload, wait: float) -> None:
        """Upload one file with retries, and record its new state.

        After a doubtful reply, the destination's listing and the earlier attempts decide whether the file arrived. That
        is settled before the next file goes up, as another publisher's file would make a mixed release.
        """
        destination = self._routes[upload]
        try:
            with_retries(partial(self._attempt, upload), f"uploading {upload.file.name}")
        except DoubtfulReplyError as reply:
            is_duplicate = isinstance(reply, DuplicateError)
            state = self.receipt.states[upload]
            is_usual = state == State.NOT_VISIBLE or (not is_duplicate and destination in self._answering_with_pages)
            self._await_listing([upload], wait if destination.lists(upload) and not is_usual else 0)
            if self.receipt.states[upload] == State.PUBLISHED:
                self._answering_with_pages.update([] if is_duplicate else [destination])
                return
            if not (is_usual or (is_duplicate and state == State.REPLY_LOST and not destination.lists(upload))):
                is_first = state == State.WAITING
                cause = "no earlier attempt explains that reply" if is_first else "the file may yet have arrived"
                raise PublishError(
                    f"{reply}\nThe destination does not list our bytes, and {cause}. "
                    "Look at the index's address, at who else publishes this version, and at who owns the name"
                ) from None
        self.receipt.record({upload: State.NOT_VISIBLE if destination.lists(upload) else State.ACCEPTED})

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
            is_doubtful = isinstance(error, DoubtfulReplyError) and not isinstance(error, DuplicateError)
            if not (is_doubtful or (isinstance(error, TransientError) and error.may_have_arrived)):
                self.receipt.record({upload: before})
            raise

    def _stopped(self, upload: Upload, error: PublishError) -> PublishError:
        """Return the error for a failed upload, which says how many files are done and how to go on.

        The receipt is deleted if no file can have arrived.
        """
        done = len(self.receipt.having(*DONE, State.NOT_VISIBLE))
        is_final = isinstance(error, RefusedError)
        advice = "Run the same command again to finish"
        if self.receipt.discard_if_untouched():
            advice = "Nothing was uploaded" + ". Mend the cause, and build the release again" * is_final
        elif is_final:
            advice = (
                "The server will refuse this file again, unless its operator lifts a limit. Published files cannot be "
                "replaced, so mend the cause, release a new version, and yank this one"
            )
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
        except UnreachableError:
            return
        conflicts = [upload for upload in unseen if presence[upload] == Presence.DIFFERENT]
        confirmed = [upload for upload in unseen if presence[upload] == Presence.SAME]
        if conflicts or confirmed:
            self.receipt.record(dict.fromkeys(confirmed, State.PUBLISHED) | dict.fromkeys(conflicts, State.WAITING))
        if conflicts:
            raise PublishError(_conflict(conflicts[0], destination))

    def _explain_the_unconfirmed(self) -> None:
        if unseen := self.receipt.having(State.NOT_VISIBLE):
            listing = {self._routes[upload] for upload in self.receipt.having(State.PUBLISHED, State.THERE)}
            doubt = (
                "" if all(self._routes[upload] in listing for upload in unseen) else ", or check the index's address"
            )
            self._say(
                f"accepted, and not listed yet: {some([upload.file.name for upload in unseen])}. Nothing shows that "
                f"users can install them. Run the same command again later to confirm them{doubt}"
            )
