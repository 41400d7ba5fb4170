"""Merge the findings of one package that have the same cause. Waivers are applied to each of them beforehand."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from shipway.rules.rule import Finding
from shipway.wording import plural, some


def merging_after(shown: int, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the findings, with all but the first few set to merge. To drop those would let a waiver hide them."""
    return (replace(finding, merges=number >= shown) for number, finding in enumerate(findings))


def merged(findings: Iterable[Finding]) -> Iterator[Finding]:
    groups: dict[object, list[Finding]] = {}
    for number, finding in enumerate(findings):
        cause = (finding.rule, finding.severity, finding.artifact, finding.platform, finding.waived, finding.fix)
        groups.setdefault((cause, finding.cause or finding.message) if finding.merges else number, []).append(finding)
    for first, *others in groups.values():
        yield replace(first, detail=_merged_detail([first, *others]), parts=(first, *others)) if others else first


def _merged_detail(parts: list[Finding]) -> str:
    """Return one detail text for findings that are merged, which ends by naming the other files concerned.

    Details of the form "subject: item." are joined into a list for each subject.
    """
    items: dict[str, dict[str, None]] = {}
    told = [part for part in parts if part.message == parts[0].message]
    for subject, _, item in (part.detail.rstrip(".").partition(": ") for part in told if part.detail):
        items.setdefault(subject, {})[item] = None
    sentences = [
        f"{subject}: {some(list(listed), 12)}." if any(listed) else f"{subject}." for subject, listed in items.items()
    ]
    if other_files := list(dict.fromkeys(part.path for part in parts if part.path))[1:]:
        names = [path if "/__init__." in path else path.rpartition("/")[2] for path in other_files]
        sentences.append(f"The same goes for {plural(len(names), 'more file')}: {some(names, 3)}.")
    return " ".join(sentences)
