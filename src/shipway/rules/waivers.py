"""Apply waivers to findings. A waived finding stays in the report, as a note."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date

from shipway.inspect.demangling import readable
from shipway.pipeline.model.checks import Waiver
from shipway.pipeline.model.section import matches
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.versions import release_of
from shipway.rules.rule import Finding, Package


def apply_waivers(
    findings: Sequence[Finding],
    waivers: Sequence[Waiver],
    today: date,
    checked: Collection[str],
    packages: Sequence[Package],
    versions: Mapping[str, str],
) -> list[Finding]:
    """Return the findings with the waived ones turned into notes, and a warning for each expired or unused waiver.

    An unused waiver is reported only if its rule is in `checked`, and it is not for other platforms than those of
    `packages`. One for a version holds only for the files that have it, and `versions` gives that of each file.
    """
    waivers = [waiver for waiver in waivers if _holds_for(waiver, versions.values())]
    used: set[int] = set()
    result = []
    for finding in findings:
        own = [versions[finding.artifact]] if finding.artifact in versions else versions.values()
        matching = [n for n, waiver in enumerate(waivers) if covers(waiver, finding) and _holds_for(waiver, own)]
        used.update(matching)
        current = next((waivers[index] for index in matching if not _expired(waivers[index], today)), None)
        result.append(replace(finding, severity="note", waived=current.reason) if current else finding)
    for index, waiver in enumerate(waivers):
        if _expired(waiver, today):
            message, fix = f"expired on {waiver.expires}, and no longer applies", "fix the fault, or renew the waiver"
        elif index not in used and waiver.rule in checked and not _is_for_other_packages(waiver, packages):
            message, fix = "matches nothing that was checked", "remove the waiver, or correct its selectors"
        else:
            continue
        result.append(Finding("warning", "", None, f"The waiver {_describe(waiver)} {message}.", fix, rule=waiver.rule))
    return result


def _holds_for(waiver: Waiver, versions: Collection[str]) -> bool:
    return waiver.version is None or _release(waiver.version) in map(_release, versions)


def _release(version: str) -> str:
    return re.sub(r"(\.0+)+$", "", release_of(version))


def _is_for_other_packages(waiver: Waiver, packages: Sequence[Package]) -> bool:
    """Return whether a waiver names only platforms that none of these packages is for.

    One file of waivers serves all the jobs of a release, and each job checks only some platforms.
    """
    present = {package.platform(binary) for package in packages for binary in (None, *package.artifact.binaries)}
    return bool(waiver.platform) and all(name in PLATFORMS and name not in present for name in waiver.platform or ())


def _expired(waiver: Waiver, today: date) -> bool:
    return waiver.expires is not None and today > waiver.expires


def covers(waiver: Waiver, finding: Finding) -> bool:
    """Return whether a waiver's rule and selectors match a finding, whether or not the waiver has expired."""
    if finding.rule == "readable" and not (finding.path and waiver.path):
        return False
    # "*/libx*" is also meant for a member at the top, and for a bare binary.
    paths: tuple[str | None, ...] = (finding.path, f"/{finding.path}") if finding.path else (None,)
    if finding.path == finding.artifact:
        paths += (finding.artifact.rpartition("/")[2],)
    return (
        waiver.rule == finding.rule
        and any(matches(waiver.path, path) for path in paths)
        and any(matches(waiver.symbol, name) for name in (finding.symbol, readable(finding.symbol or "") or None))
        and matches(waiver.message, finding.message)
        and waiver.applies_to(finding.variant, finding.platform)
    )


def _describe(waiver: Waiver) -> str:
    selectors = {"path": waiver.path, "symbol": waiver.symbol, "variant": waiver.variant, "platform": waiver.platform}
    chosen = ", ".join(f"{name} {' or '.join(values)}" for name, values in selectors.items() if values)
    return f'"{waiver.reason}" ({chosen})' if chosen else f'"{waiver.reason}"'
