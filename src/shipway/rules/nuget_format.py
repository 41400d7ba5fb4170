"""Find where a NuGet package departs from what the NuGet client restores and .NET resolves."""

import posixpath
import re
from collections.abc import Iterator

from shipway.inspect.facts import Artifact, Metadata
from shipway.pipeline.versions import NUGET_VERSION, normalize_nuget
from shipway.rules.system_libraries import table
from shipway.rules.targets import runtime_id_of, runtime_target
from shipway.rules.wheel_format import Fault, leaves_the_package

_BOUND = rf"\s*({NUGET_VERSION})?\s*"
FIXED_RANGE = rf"{_BOUND}|\[\s*{NUGET_VERSION}\s*\]|[\[(]{_BOUND},{_BOUND}[\])]"


def faults(artifact: Artifact) -> Iterator[Fault]:
    nuspecs = [name for name in artifact.members if re.fullmatch(r"(?i)[^/]+\.nuspec", name)]
    if len(nuspecs) != 1:
        yield Fault("layout", "A NuGet package needs exactly one nuspec.", f"It has {', '.join(nuspecs) or 'none'}.")
    for path in artifact.members:
        if leaves_the_package(path):
            yield Fault("layout", "This path leaves the package.", path=path)
    if artifact.metadata:
        yield from _nuspec_faults(artifact, artifact.metadata)
        yield from _build_file_faults(artifact, artifact.metadata.name)
    yield from _runtime_id_faults(artifact)


def _nuspec_faults(artifact: Artifact, metadata: Metadata) -> Iterator[Fault]:
    """Yield the faults in a nuspec's id, version, dependencies and declared files, and in the package's file name."""
    if not re.fullmatch(r"\w+([.-]\w+)*", metadata.name) or len(metadata.name) > 100:
        yield Fault("metadata", f'"{metadata.name}" is not a valid package id.')
    if not re.fullmatch(NUGET_VERSION, metadata.version):
        yield Fault("metadata", f'"{metadata.version}" is not a NuGet version.', "A pre-release is written 1.0.0-rc.1.")
    elif not _is_named_after(artifact.file.name, metadata):
        message = f"A folder feed finds a package by its file's name, and this is {metadata.name} {metadata.version}."
        yield Fault("name", message, severity="warning")
    for name, allowed in metadata.dependencies:
        if not name or not ("*" in allowed or re.fullmatch(FIXED_RANGE, allowed)):
            yield Fault("metadata", f'The dependency "{name} {allowed}" is not an id with a range of versions.')
    present = {posixpath.normpath(path).lower() for path in artifact.members}
    for field in ("icon", "readme", "license-file"):
        for path in filter(None, metadata.core.get(field, ())):
            if posixpath.normpath(path.replace("\\", "/").lstrip("/")).lower() not in present:
                yield Fault("layout", f"The nuspec declares the {field.replace('-', ' ')} {path}, which is absent.")


def _build_file_faults(artifact: Artifact, package_id: str) -> Iterator[Fault]:
    """Yield a warning for each MSBuild .targets or .props file, if none of them is named after the package.

    NuGet imports only the file that is named after the package. That one may import the others.
    """
    found = (
        re.fullmatch(r"(?i)(build(?:Transitive|MultiTargeting)?)/(?:.*/)?([^/]+)\.(targets|props)", p)
        for p in artifact.members
    )
    files = [match for match in found if match]
    for match in () if any(match[2].lower() == package_id.lower() for match in files) else files:
        message = f"NuGet never imports this file, as it is not named {package_id}.{match[3]}."
        yield Fault("build files", message, path=match[0], severity="warning")


def _is_named_after(file_name: str, metadata: Metadata) -> bool:
    stem = re.sub(r"(\.symbols)?\.nupkg$", "", file_name.lower())
    start = f"{metadata.name.lower()}."
    return stem.startswith(start) and normalize_nuget(stem.removeprefix(start)) == normalize_nuget(metadata.version)


def _runtime_id_faults(artifact: Artifact) -> Iterator[Fault]:
    used = {runtime_id_of(path) for path in artifact.members if re.match(r"(?i)runtimes/[^/]+/(native|lib)/.", path)}
    known = table("runtime_ids")
    served = {target.platform for name in used & known if (target := runtime_target(str(name)))}
    for name in sorted(map(str, used - known)):
        target = runtime_target(name)
        # Older runtimes and UWP still take such a folder, and a portable one serves the rest.
        is_extra = name.endswith("aot") or (target is not None and target.platform in served)
        message = f'.NET 8 and later do not resolve the runtime id "{name}", so nothing under it is found.'
        yield Fault("runtime id", message, path=f"runtimes/{name}", severity="warning" if is_extra else "error")
    for binary in artifact.binaries:
        target = runtime_target(runtime_id_of(binary.path) or "")
        if target and target.os == "android" and any(need.name == "libc.so.6" for need in binary.linkage.needs):
            yield Fault("runtime id", f"This needs glibc, which {target.label} lacks.", path=binary.path)
