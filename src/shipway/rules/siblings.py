"""Find what a wheel lacks that the other wheels of its release have."""

from collections.abc import Iterator, Sequence

from shipway.rules.offers import Offer, offers_of
from shipway.rules.profiles import Loss, Profile, losses
from shipway.rules.rule import Context, Finding


def against_siblings(context: Context, fix: str) -> Iterator[Finding]:
    """Yield a finding for each module, GPU architecture or ability that a wheel lacks, and all its peers have."""
    releases: dict[tuple[str, str], list[Profile]] = {}
    for package in context.packages:
        if package.artifact.kind == "wheel" and package.target() and not package.artifact.problems:
            for offer in offers_of(package):
                version = package.artifact.metadata.version if package.artifact.metadata else ""
                releases.setdefault((offer.project(), version), []).append(Profile(offer))
    known = context.comparison.known if context.comparison else ()
    for profiles in releases.values():
        reported: set[tuple[str, str]] = set()
        # Where the previous release is known, it tells what a platform should have.
        for own in (p for p in profiles if (p.offer.project(), p.offer.platform) not in known):
            others = [other for other in profiles if other.offer.package is not own.offer.package]
            yield from _lacking_files(context, own.offer, [other.offer for other in others], fix)
            for peers, loss in _lacking_abilities(own, others):
                if (own.offer.platform, loss.name) not in reported:
                    reported.add((own.offer.platform, loss.name))
                    yield _finding(own.offer, peers, loss, fix)


def _lacking_abilities(own: Profile, others: Sequence[Profile]) -> Iterator[tuple[str, Loss]]:
    """Yield each ability that a wheel lacks and a whole group of its peers has, with the words for that group."""
    target = own.offer.target
    one_of_each = {other.offer.platform: other for other in others if other.offer.platform != own.offer.platform}
    on_this_platform = [other for other in others if other.offer.platform == own.offer.platform]
    groups = {"this platform": on_this_platform}
    # Two wheels for one Python, such as one for an older macOS, are there because they differ.
    has_a_twin = any(other.offer.pythons() == own.offer.pythons() for other in on_this_platform)
    for other in one_of_each.values():
        is_same_system = target and other.offer.target and target.os == other.offer.target.os
        groups.setdefault("this system" if is_same_system else "another system", []).append(other)
    for peers, group in groups.items():
        found = [{loss.name: loss for loss in losses(other, own)} for other in group]
        alike = [
            lost for lost, other in zip(found, group, strict=True) if _have_the_same_processor(own.offer, other.offer)
        ]
        for name, loss in {name: loss for lost in found for name, loss in lost.items()}.items():
            # Apple's processors have neither SVE nor AVX-512, and few compilers for Windows make them.
            if peers == "another system" and loss.subject == "vector code" and name != "AVX2":
                continue
            if all(name in lost for lost in (alike if loss.subject == "vector code" else found)):
                yield peers, loss._replace(is_grave=loss.is_grave and not has_a_twin)


def _finding(offer: Offer, peers: str, loss: Loss, fix: str) -> Finding:
    """Return the finding for a lacking ability, which is an error only where the peers differ in their Python alone."""
    has, theirs = ("has", "lack") if loss.subject == "assertions" else ("lacks", "have")
    message = (
        f"This wheel {has} {loss.title.removeprefix('its ')}, which the release's other wheels for {peers} {theirs}."
    )
    is_grave = loss.is_grave and peers == "this platform"
    return offer.package.finding(
        "error" if is_grave else "warning", None, message, fix, symbol=loss.name, may_be_meant=not is_grave
    )


def _have_the_same_processor(one: Offer, other: Offer) -> bool:
    return bool(one.target and other.target and one.target.arches == other.target.arches)


def _lacking_files(context: Context, offer: Offer, others: Sequence[Offer], fix: str) -> Iterator[Finding]:
    """Yield a warning for each extension module and, with no pipeline, each GPU architecture that only this lacks."""
    compared = {"an extension module": (offer.modules(), [other.modules() for other in others])}
    if context.release is None and offer.gpu_targets():
        # CUDA on Arm serves other GPUs, and macOS has none.
        alike = (other for other in others if other.gpu_targets() and _have_the_same_processor(offer, other))
        compared["a GPU architecture"] = (set(offer.gpu_targets()), [set(other.gpu_targets()) for other in alike])
    for subject, (own, theirs) in compared.items():
        # A wheel that has something of its own, such as _impl_windows in place of _impl_posix, is merely different.
        if theirs and not own - set.union(*theirs):
            message = f"Every other wheel of this release has {subject} that this one lacks."
            for name in sorted(set.intersection(*theirs) - own):
                yield offer.package.finding(
                    "warning", None, message, fix, f"It is {name}.", symbol=name, may_be_meant=True
                )
