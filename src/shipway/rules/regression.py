from collections.abc import Iterator
from dataclasses import replace

from shipway.rules.offers import Offer, offers_of
from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "something is gone": "find out from the build's log why. If it is meant, say so in the release notes, and waive it",
    "a floor rose": "build in the older image, or for the older system or processor. If it is meant, waive it",
    "fewer Pythons": "say so in the release notes, or lower requires-python again",
    "the size doubled": "look for debug info, test data or a library that is newly bundled. If it is meant, waive it",
    "a sibling has more": "look in this build's log for an optional part that failed. If it is meant, waive it",
}
_FLOORS = ("floor", "processor", "requires-python")


def check(context: Context) -> Iterator[Finding]:
    """Yield a warning for each loss since the previous release, and for what a wheel lacks that its siblings have."""
    changes = context.comparison.changes if context.comparison else ()
    for change in (change for change in changes if change.is_loss):
        finding = Finding("warning", change.artifact, None, "", "", variant=change.variant, may_be_meant=True)
        for item in change.items:
            if item == "size":
                message, fix = "This is over twice as large as in the previous release.", FIXES["the size doubled"]
            elif item == "requires-python":
                message, fix = "This supports fewer Pythons than the previous release.", FIXES["fewer Pythons"]
            elif item in _FLOORS:
                message, fix = "This asks more of a user's machine than the previous release.", FIXES["a floor rose"]
            else:
                message, fix = "Something that the previous release had is gone.", FIXES["something is gone"]
            is_measure = item in ("size", *_FLOORS)
            detail = (
                f"{change.subject}: {change.before} became {change.now}."
                if is_measure
                else f"{change.subject}: {item}."
            )
            platform = item if change.subject == "platform" else change.platform
            merges = change.subject in ("module", "data file") or change.subject.startswith("export")
            yield replace(
                finding, message=message, fix=fix, detail=detail, symbol=item, platform=platform, merges=merges
            )
    for artifact, path in context.comparison.unread if context.comparison else ():
        message = "This member of the previous release is damaged, so it was not compared."
        yield Finding("warning", artifact, path, message, "fetch the previous release again", may_be_meant=True)
    yield from _against_siblings(context)


def _against_siblings(context: Context) -> Iterator[Finding]:
    """Yield a warning for each extension module or GPU architecture that only one wheel of a release lacks.

    GPU architectures are compared only if there is no pipeline.
    """
    releases: dict[tuple[str, str], list[Offer]] = {}
    for package in context.packages:
        if package.artifact.kind == "wheel" and package.target() and not package.artifact.problems:
            for offer in offers_of(package):
                version = package.artifact.metadata.version if package.artifact.metadata else ""
                releases.setdefault((offer.project(), version), []).append(offer)
    known = context.comparison.known if context.comparison else ()
    for offers in releases.values():
        modules = [offer.modules() for offer in offers]
        for offer, own in zip(offers, modules, strict=True):
            # Where the previous release is known, it tells what a platform should have.
            if (offer.project(), offer.platform) in known:
                continue
            theirs = [found for other, found in zip(offers, modules, strict=True) if other.package is not offer.package]
            yield from _lacking(offer, "an extension module", own, theirs)
            if context.release is None:
                alike = (o for o in offers if o.package is not offer.package and _both_have_gpus(o, offer))
                yield from _lacking(
                    offer, "a GPU architecture", set(offer.gpu_targets()), [set(o.gpu_targets()) for o in alike]
                )


def _both_have_gpus(one: Offer, other: Offer) -> bool:
    """Return whether two offers both have GPU code and are for the same processors, so their GPUs can be compared.

    CUDA on Arm serves other GPUs, and macOS has none.
    """
    alike = one.target and other.target and one.target.arches == other.target.arches
    return bool(alike and one.gpu_targets() and other.gpu_targets())


def _lacking(offer: Offer, subject: str, own: set[str], theirs: list[set[str]]) -> Iterator[Finding]:
    """Yield a warning for each name that all the other wheels' sets in `theirs` have, and that `own` lacks."""
    # A wheel that has something of its own, such as _impl_windows in place of _impl_posix, is merely different.
    if not theirs or own - set.union(*theirs):
        return
    if lacking := sorted(set.intersection(*theirs) - own):
        message = f"Every other wheel of this release has {subject} that this one lacks."
        for name in lacking:
            finding = offer.package.finding(
                "warning", None, message, FIXES["a sibling has more"], f"It is {name}.", symbol=name
            )
            yield replace(finding, may_be_meant=True)


RULE = Rule(
    "something that the previous release or every sibling wheel has is gone, a floor rose, or the size doubled",
    """An optional extension that fails to compile, or a runner that moves to a newer image, leaves a release that
    passes its tests and serves fewer users. With --compare or --previous, this looks for a lost package, platform,
    Python, module, data file, executable bit, library, C export or GPU, and for a newer glibc, macOS, processor or
    Requires-Python. In a wheel it passes over private modules, tests, files that moved, libraries that were renamed or
    that only the wheel links, and the exports of a library that exports all it has. Without a previous release, wheels
    of one version are compared with each other. It is a warning, and an error under --strict. A waiver's symbol is what
    is gone, or one of floor, processor, requires-python and size.""",
    FIXES,
    check,
)
