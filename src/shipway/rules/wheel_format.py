"""Find where a wheel departs from the wheel format."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, canonicalize_version

from shipway.inspect.facts import Artifact, Binary, Metadata, RecordCheck
from shipway.pipeline.wheel_variants import parse_wheel_name
from shipway.rules.python_tags import wheel_name
from shipway.rules.rule import Severity
from shipway.rules.targets import wheel_target

_SCHEMES = ("purelib", "platlib", "headers", "scripts", "data")
_DIST_INFO = re.compile(r"[^/]+\.dist-info(?=/)")
_DRIVE = re.compile(r"[A-Za-z]:")
_OF_USE = re.compile(r"\.data/|-stubs/|\.(py[cdi]?|pth|so[.\d]*|dll|dylib|exe|h|a|lib|jar)$|/bin/")
_IN_DATA = re.compile(r"[^/]+-[^/]+\.data/([^/]+)(/?)")


class Fault(NamedTuple):
    """One way in which a wheel or NuGet package breaks its format. `case` is a key of package_valid.FIXES."""

    case: str
    message: str
    detail: str | None = None
    path: str | None = None
    severity: Severity = "error"


def faults(artifact: Artifact) -> Iterator[Fault]:
    folders = sorted({found[0] for path in artifact.members if (found := _DIST_INFO.match(path))})
    yield from _path_faults(artifact)
    if len(folders) != 1:
        yield Fault("layout", "A wheel needs exactly one .dist-info folder.", f"It has {', '.join(folders) or 'none'}.")
        return
    if absent := [name for name in ("METADATA", "WHEEL", "RECORD") if f"{folders[0]}/{name}" not in artifact.members]:
        yield Fault("layout", "A file that every wheel needs is missing.", f"It has no {' or '.join(absent)}.")
    elif artifact.metadata:
        yield from _file_name_faults(wheel_name(artifact), folders[0], artifact.metadata)
        yield from _metadata_faults(artifact.metadata)
        yield from _record_faults(artifact.record)
        yield from _content_faults(artifact, artifact.metadata)


def holds_nothing(members: Sequence[str], metadata: Metadata) -> bool:
    """Return whether a wheel has nothing to import or run, and does not declare itself a metapackage."""
    is_meta_package = metadata.requires and re.search(r"meta[- ]?package", str(metadata.core.get("summary")), re.I)
    return not (is_meta_package or any(map(_OF_USE.search, members)))


def _content_faults(artifact: Artifact, metadata: Metadata) -> Iterator[Fault]:
    if holds_nothing(artifact.members, metadata) and not (artifact.binaries or artifact.problems):
        yield Fault("contents", "This wheel holds nothing to import or run.", severity="warning")
    for folder in sorted({"tests", "test"} - {canonicalize_name(metadata.name)}):
        if any(path.startswith(f"{folder}/") and path.endswith(".py") for path in artifact.members):
            message = f"This installs a top-level package named {folder}, which clashes with those of others."
            yield Fault("tests", message, path=folder, severity="warning")
    target = wheel_target(metadata.tags)
    for path in dict.fromkeys(binary.path for binary in artifact.binaries if _is_a_program(binary)):
        if path not in artifact.executable_members and not (target and target.os == "windows"):
            yield Fault(
                "executable bit", "This program is installed without its executable bit.", None, path, "warning"
            )


def _is_a_program(binary: Binary) -> bool:
    """Return whether a binary is a Unix program that users run, and so needs its executable bit.

    Shared libraries and test data are left out: a library can have an entry point too, and test data is never run.
    """
    is_other = re.search(r"\.(so|dylib)(\.|$)|(^|/)(tests?|test_?data)/", binary.path)
    return binary.kind == "executable" and binary.loadable and binary.format != "pe" and not is_other


def leaves_the_package(path: str) -> bool:
    """Return whether a member's path could escape the folder that it is unpacked in, being absolute or having ".."."""
    return path.startswith("/") or ".." in path.split("/") or _DRIVE.match(path) is not None


def _path_faults(artifact: Artifact) -> Iterator[Fault]:
    for path in artifact.members:
        if leaves_the_package(path):
            yield Fault("layout", "This member would be installed outside the package's place.", path=path)
        elif (found := _IN_DATA.match(path)) and not (found[1] in _SCHEMES and found[2]):
            yield Fault("layout", f"Under .data, installers know only {', '.join(_SCHEMES)}.", path=path)
    target = wheel_target(artifact.metadata.tags) if artifact.metadata else None
    if target and target.os in ("windows", "macos"):
        folded = Counter(path.casefold() for path in set(artifact.members))
        for path in (path for path in artifact.members if folded[path.casefold()] > 1):
            message = "Two members differ only in letter case, so one overwrites the other on this system."
            yield Fault("layout", message, path=path, severity="warning")


def _file_name_faults(file_name: str, folder: str, metadata: Metadata) -> Iterator[Fault]:
    """Yield faults if a wheel's file name is invalid, or disagrees with METADATA, WHEEL or the .dist-info `folder`."""
    try:
        name, version, _, tags = parse_wheel_name(file_name.removesuffix(file_name[-4:]) + ".whl")
    except InvalidWheelFilename as error:
        yield Fault("name", "Installers refuse this file's name.", f"{error}.")
        return
    if (name, canonicalize_version(version)) != (
        canonicalize_name(metadata.name),
        canonicalize_version(metadata.version),
    ):
        yield Fault(
            "name", "The file's name disagrees with METADATA.", f"That says {metadata.name} {metadata.version}."
        )
    if not canonicalize_name(folder).startswith(f"{name}-"):
        yield Fault("name", "The file's name disagrees with the .dist-info folder.", f"That is {folder}.")
    named = {str(tag) for tag in tags}
    stated = {
        f"{python}-{abi}-{platform}"
        for text in metadata.wheel.get("tag", ())
        if len(parts := text.lower().split("-")) == 3
        for python in parts[0].split(".")
        for abi in parts[1].split(".")
        for platform in parts[2].split(".")
    }
    if metadata.wheel and named != stated:
        same_machines = _machines(named) & _machines(stated)
        message, detail = "The file's tags disagree with WHEEL.", f"That says {', '.join(sorted(stated)) or 'none'}."
        yield Fault("tags", message, detail, severity="warning" if same_machines else "error")


def _machines(tags: set[str]) -> set[tuple[str, str]]:
    targets = (wheel_target((tag.rpartition("-")[2],)) for tag in tags)
    return {machine for t in targets for machine in ([(t.os, arch) for arch in t.arches] if t else [("any", "")])}


def _metadata_faults(metadata: Metadata) -> Iterator[Fault]:
    if metadata.wheel and not re.fullmatch(r"1(\.\d+)*", stated := "".join(metadata.wheel.get("wheel-version", ()))):
        yield Fault("metadata", "Installers know only version 1 of the wheel format.", f'WHEEL says "{stated}".')
    for text in metadata.core.get("requires-dist", ()):
        if not _is_requirement(text):
            yield Fault("metadata", "Installers cannot read one of its requirements.", f'It is "{text}".')
    try:
        SpecifierSet(text := ",".join(metadata.core.get("requires-python", ())))
    except InvalidSpecifier:
        yield Fault("metadata", "Installers pass over its Requires-Python.", f'It is "{text}".', severity="warning")


def _is_requirement(text: str) -> bool:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        Requirement(text)
    except InvalidRequirement:
        return False
    return True


def _record_faults(record: RecordCheck) -> Iterator[Fault]:
    if record.damage:
        yield Fault("RECORD", f"RECORD cannot be read: {record.damage}.")
    for paths, message in (
        (record.unlisted, "RECORD does not list this member."),
        (record.absent, "RECORD lists this, but the wheel does not hold it."),
        (record.altered, "This member's hash or size is not the one in RECORD."),
        (record.unhashed, "RECORD has no hash for this member that the format allows."),
    ):
        yield from (Fault("RECORD", message, path=path) for path in paths)
