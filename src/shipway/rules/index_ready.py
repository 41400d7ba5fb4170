from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging.utils import InvalidSdistFilename, InvalidWheelFilename, canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from shipway.inspect.facts import Artifact, Metadata
from shipway.pipeline.indexes import IndexLimits
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.versions import NUGET_SNAPSHOT, is_snapshot
from shipway.pipeline.wheel_variants import label_of, parse_wheel_name
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.wheel_format import leaves_the_package
from shipway.wording import format_size

if TYPE_CHECKING:
    from shipway.pipeline.release import Release

FIXES = {
    "size": 'make the file smaller, or get the limit raised and state it as "max-file-size" in the pipeline',
    "tag": "repair a Linux wheel with auditwheel. From macOS 11 on, use a deployment target whose minor version is 0",
    "version": "release from a clean, tagged revision, so that the version has no local part",
    "label": 'give the variant a folder under its own "publish". For a server, add a copy without the label',
    "no version": 'set "dotnet.version" in the pipeline, to "tag" or to the version',
    "metadata": "correct the project's metadata, and build again",
    "archive": "pack it again with a current build tool, and let no later step rewrite the archive in another way",
    "contents": "leave those files out of the package, or rename them",
    "symbols": "set DebugType to portable, and pack the symbols together with their package",
}


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each reason that its package index would refuse a file, and for an unstated NuGet version."""
    for package in context.packages:
        artifact = package.artifact
        limits = _limits_for(context, package)
        if context.release and _has_the_sdks_default_version(context.release, artifact):
            message = "Nothing states a version, so this has the .NET SDK's default, 1.0.0."
            yield package.finding("warning", None, message, FIXES["no version"], blocks_publishing=True)
        if limits is None or artifact.problems:
            continue
        faults = list(_faults(context, artifact, artifact.metadata, limits) if artifact.metadata else _NO_METADATA)
        if limits.max_file_size and artifact.size > limits.max_file_size:
            sizes = f"it is {format_size(artifact.size)}, and the limit is {format_size(limits.max_file_size)}"
            faults.append(("size", sizes))
        if limits.refuses_labels and label_of(artifact.file.name):
            faults.append(("label", "only a static index can take a wheel variant, and the file that describes it"))
        if artifact.kind == "sdist" and limits.pypi_rules:
            sdists = (other.artifact for other in context.packages if other.artifact.kind == "sdist")
            first = next(other for other in sdists if _canonical_name(other) == _canonical_name(artifact))
            if first is not artifact:
                faults.append(("metadata", f"a release takes one sdist, and {first.name} is one"))
        dynamic = context.release is not None and context.release.project.version is None
        for kind, cause in faults:
            can_wait = bool(kind == "version" and dynamic and artifact.metadata and _is_between_tags(artifact.metadata))
            severity: Severity = "warning" if can_wait else "error"
            message = f"The index would refuse this file: {cause}."
            yield package.finding(severity, None, message, FIXES[kind], symbol=kind, blocks_publishing=can_wait)


def _has_the_sdks_default_version(release: Release, artifact: Artifact) -> bool:
    """Return whether the main NuGet package has the .NET SDK's default version, 1.0.0, because nothing states one."""
    dotnet = release.settings.dotnet
    metadata = artifact.metadata
    if not (dotnet and release.dotnet and metadata and artifact.kind == "nuget") or release.has_python:
        return False
    is_stated = dotnet.version or release.project.version or release.dotnet.has_version
    return not is_stated and (metadata.name, metadata.version) == (release.nuget_id(None), "1.0.0")


def _limits_for(context: Context, package: Package) -> IndexLimits | None:
    artifact = package.artifact
    others = context.release.projects if context.release else {}
    owners = (name for name, project in others.items() if canonicalize_name(project.name) == _canonical_name(artifact))
    variant = package.variant or next(owners, None)
    return context.indexes.get(f"{artifact.kind}:{variant}") or context.indexes.get(artifact.kind)


def _canonical_name(artifact: Artifact) -> str | None:
    return canonicalize_name(artifact.metadata.name) if artifact.metadata else None


def _is_between_tags(metadata: Metadata) -> bool:
    """Return whether the version is a snapshot of a commit between two release tags, such as 1.1.dev3+g1a2b3c4."""
    return metadata.version.endswith(NUGET_SNAPSHOT) or is_snapshot(Version(metadata.version))


_NO_METADATA = (("metadata", "it has no metadata"),)


def _faults(context: Context, artifact: Artifact, metadata: Metadata, limits: IndexLimits) -> Iterator[tuple[str, str]]:
    """Yield a key of FIXES and a cause for each reason that an index would refuse the file.

    The checks cover its members' paths, its name and its metadata, but not the index's size limit.
    """
    if unsafe := next(filter(leaves_the_package, artifact.members), None):
        yield "metadata", f"the member {unsafe} would lie outside it"
    if artifact.irregularity and (limits.pypi_rules or limits.gallery_rules):
        yield "archive", artifact.irregularity
    if kind_named(artifact.kind).ecosystem == "nuget":
        yield from _nuget_faults(metadata)
    else:
        yield from _python_faults(artifact, metadata, limits.pypi_rules)
    if limits.gallery_rules:
        # Its parsers are slow to import, and most runs of the gate have no use for them.
        from shipway.rules import gallery

        yield from gallery.refusals(artifact, metadata, (package.artifact for package in context.packages))


def _nuget_faults(metadata: Metadata) -> Iterator[tuple[str, str]]:
    if not re.fullmatch(r"\w+([.-]\w+)*", metadata.name) or len(metadata.name) > 100:
        yield "metadata", f'"{metadata.name}" is not a valid package id'
    if metadata.version.endswith(NUGET_SNAPSHOT):
        yield "version", f"{metadata.version} stands for any commit between two tags"


def _python_faults(artifact: Artifact, metadata: Metadata, pypi_rules: bool) -> Iterator[tuple[str, str]]:
    """Yield a key of FIXES and a cause for each reason that a Python index would refuse a wheel or an sdist."""
    try:
        parse = parse_wheel_name if artifact.kind == "wheel" else parse_sdist_filename
        name, version = parse(artifact.file.name)[:2]
        if (name, version) != (canonicalize_name(metadata.name), Version(metadata.version)):
            yield "metadata", f"its name disagrees with its metadata, which says {metadata.name} {metadata.version}"
    except (InvalidWheelFilename, InvalidSdistFilename, InvalidVersion) as error:
        yield "metadata", str(error)
        return
    if artifact.kind == "wheel":
        for required in ("METADATA", "WHEEL", "RECORD"):
            if not any(member.endswith(f".dist-info/{required}") for member in artifact.members):
                yield "metadata", f"it has no {required} file"
    if pypi_rules:
        # Its libraries are slow to import, and most runs of the gate have no use for them.
        from shipway.rules import pypi

        yield from pypi.refusals(artifact, metadata)


RULE = Rule(
    "the target index would refuse the file (pipeline only)",
    """An upload stops at the first file that is refused, and the files before it stay published. For every index this
    checks that names agree with the metadata, and any size limit that the pipeline states. Preflight adds
    `twine check`, and judges against the destinations that are really used.

    For PyPI, or with `pypi-rules`, it checks the size (100 MiB unless the pipeline says otherwise), the compression
    ratio, local versions, platform tags, a second sdist and normalized names. It validates every field of the metadata,
    including URLs, email addresses, classifiers, requirements, licence files and a reStructuredText description. It
    also checks the names of scripts, the structure of the archive, and the marks of encrypted Python code.

    Where `gallery-rules` applies, it checks the size (250 MiB unless the pipeline says otherwise), and the nuspec's id,
    version, lengths, URLs, frameworks and dependencies. A licence expression may name only licences that the OSI or the
    FSF approves. The icon, the readme and the licence file must have the right format and at most 1 MiB. Members may
    not differ only in letter case, or be dated in the future. A symbol package may hold only portable PDBs that match
    the assemblies of its package.

    The platform tags and metadata versions are those that PyPI took in August 2026, and the licences are those that the
    .NET SDK 10 knows. If an index has added one since, waive the finding. Whether a name is free, and whether you may
    publish under it, cannot be seen in a file.

    A dynamic version between two tags, such as 1.1.dev3+g1a2b3c4, is a warning: it can be rehearsed, and not
    published.""",
    FIXES,
    check,
)
