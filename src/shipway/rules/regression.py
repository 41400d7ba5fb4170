from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from shipway.pipeline.versions import release_of
from shipway.rules.rule import Context, Finding, Rule

if TYPE_CHECKING:
    from shipway.rules.change import Change

FIXES = {
    "something is gone": "find out from the build's log why. If it is meant, say so in the release notes, and waive it",
    "an ability is gone": "look in the build's log for a library, an assembler or a compiler flag that was not found",
    "assertions": "define NDEBUG again. A CFLAGS variable replaces the default flags, and -DNDEBUG with them",
    "a floor rose": "build in the older image, or for the older system or processor. If it is meant, waive it",
    "fewer Pythons": "say so in the release notes, or lower requires-python again",
    "the size doubled": "look for debug info, test data or a library that is newly bundled. If it is meant, waive it",
    "a sibling has more": "look in this build's log for an optional part that failed. If it is meant, waive it",
}
_A_FLOOR_ROSE = ("This asks more of a user's machine than the previous release.", "a floor rose")
_MEASURES = {
    "size": ("This is over twice as large as in the previous release.", "the size doubled"),
    "requires-python": ("This supports fewer Pythons than the previous release.", "fewer Pythons"),
    "floor": _A_FLOOR_ROSE,
    "processor": _A_FLOOR_ROSE,
}


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each loss since the previous release, and for what a wheel lacks that its siblings have."""
    versions = {p.artifact.name: p.artifact.metadata.version for p in context.packages if p.artifact.metadata}
    for change in context.comparison.changes if context.comparison else ():
        version = versions.get(change.artifact) or next(iter(versions.values()), None)
        yield from (_finding(change, item, version) for item in change.items if change.is_loss)
    for artifact, path in context.comparison.unread if context.comparison else ():
        message = "This member of the previous release is damaged, so it was not compared."
        yield Finding("warning", artifact, path, message, "fetch the previous release again", may_be_meant=True)
    if len(context.packages) > 1:
        from shipway.rules.siblings import against_siblings

        yield from against_siblings(context, FIXES["a sibling has more"])


def _finding(change: Change, item: str, version: str | None) -> Finding:
    """Return the finding for one item that was lost. An error's fix ends with the command that accepts it."""
    message, case = _MEASURES.get(item) or ("Something that the previous release had is gone.", "something is gone")
    detail = f"{change.before} became {change.now}" if item in _MEASURES else item
    fix = FIXES[case if not change.message else "assertions" if item == "assertions" else "an ability is gone"]
    if change.is_grave and version:
        fix += f". If the loss is meant, run: shipway accept {release_of(version)} {' '.join(change.items)}"
    return Finding(
        "error" if change.is_grave else "warning",
        change.artifact,
        None,
        change.message or message,
        fix,
        change.evidence or f"{change.subject}: {detail}.",
        symbol=item,
        variant=change.variant,
        platform=item if change.subject == "platform" else change.platform,
        may_be_meant=not change.is_grave,
        merges=change.subject in ("module", "data file", "GPU architecture") or change.subject.startswith("export"),
        version=version,
    )


RULE = Rule(
    "something that the previous release or every sibling wheel has is gone, a floor rose, or the size doubled",
    """An optional extension that fails to compile, or a runner that moves to a newer image, leaves a release that
    passes its tests and serves fewer users, or serves them more slowly. With --compare or --previous, seven losses are
    errors, as they are hardly ever meant: all modules, all compiled code, the stable ABI, threads (OpenMP or TBB), a
    binary's vector code (AVX2, AVX-512, SVE or Arm's dot products), all type stubs, and a GPU. `shipway accept` accepts
    one for a version. The rest are warnings, and errors under --strict: a lost package, platform, Python, module, data
    file, executable bit, library or C export, assertions that are now on, and a newer glibc, macOS, processor or
    Requires-Python. A library that moved, was replaced or became static is no loss. In a wheel, private modules, tests,
    files that moved and the exports of a library that exports all it has are passed over too. Where no previous release
    has its platform, a wheel is compared with its siblings: those for other Pythons, other processors and other
    systems. A waiver's symbol is what is gone, or one of assertions, floor, processor, requires-python and size.""",
    FIXES,
    check,
)
