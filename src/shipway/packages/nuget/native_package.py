"""Pack a variant's native libraries, taken from its wheels or from what CMake built, as a NuGet package."""

import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.facts import Artifact
from shipway.packages.nuget.archive import NuGetArchive, render
from shipway.packages.nuget.libraries import libraries_of, matches
from shipway.packages.nuget.notices import NOTICE
from shipway.pipeline import nuget_ids
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells.nuget import WRAPPER
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.platforms import PLATFORMS, Platform

_ABOUT_ASSEMBLIES = ("dependencies", "frameworkAssemblies", "frameworkReferences", "references", "contentFiles")
_FRAMEWORK_PLATFORMS = {"win-x64": "x64", "win-x86": "x86", "win-arm64": "ARM64"}


def pack_native(job: Job) -> list[Path]:
    job.log.step("packing the native libraries")
    managed = next(file for cell, file in job.inputs if cell.id == WRAPPER)
    parts = [cell.name for cell, _ in job.inputs if cell.platform and not cell.compiles]
    sources = {cell.target: file for cell, file in job.inputs if cell.compiles}
    package = _like_the_wrapper(job, NuGetArchive.read(managed), parts)
    if sources and (dotnet := job.release.settings.dotnet):
        wrapper, *built = inspect_files([managed, *sources.values()])
        calls = (call for binary in wrapper.binaries if binary.managed for call in binary.managed.pinvokes)
        imported = list(dict.fromkeys(dotnet.imports.get(call.module, call.module) for call in calls))
        for platform, artifact in zip(sources, built, strict=True):
            folder = f"runtimes/{platform.runtime_id}/native"
            package.members |= {f"{folder}/{n}": data for n, data in libraries_of(artifact, dotnet.natives, imported)}
            package.members |= dict(_data_files(job, dotnet, platform, artifact))
        for pattern in dotnet.natives:
            if not any(matches(binary, pattern) for artifact in built for binary in artifact.binaries):
                job.note([f'"{pattern}", under dotnet.natives, matches none of its libraries'])
        package.members |= _build_files(job, list(sources))
    return [package.write(job.folder("out"))]


def _like_the_wrapper(job: Job, wrapper: NuGetArchive, parts: list[str]) -> NuGetArchive:
    """With its metadata and notices, and depending on it."""
    referred_to = {wrapper.text(name).replace("\\", "/") for name in ("license", "icon", "readme")}
    kept = {name: data for name, data in wrapper.members.items() if name in referred_to or NOTICE.fullmatch(name)}
    metadata = ElementTree.Element("metadata")
    metadata.extend(element for element in wrapper.metadata if element.tag not in _ABOUT_ASSEMBLIES)
    dependencies = ElementTree.SubElement(metadata, "dependencies")
    # Unless they are asked for, content files do not reach a consumer through a dependency.
    assets = {"include": "all"} if any(name.lower().startswith("contentfiles/") for name in wrapper.members) else {}
    for name in (wrapper.text("id"), *parts):
        ElementTree.SubElement(
            dependencies, "dependency", {"id": name, "version": f"[{wrapper.text('version')}]"} | assets
        )
    package = NuGetArchive(metadata, wrapper.namespace, kept)
    package.rename(job.cell.name)
    accelerator = ACCELERATORS.get(job.cell.accelerator or "")
    processor = accelerator.title if accelerator else "the CPU"
    where = f" on {PLATFORMS[job.cell.platform].runtime_id}" if job.cell.platform else ""
    description = next(metadata.iter("description"))
    description.text = f"{description.text}\n\nThis package has the native libraries for {processor}{where}."
    return package


def _data_files(job: Job, dotnet: Dotnet, platform: Platform, built: Artifact) -> Iterator[tuple[str, bytes]]:
    project = job.sources.root / job.sources.project
    own = {posixpath.relpath(f"/{name}", f"/{job.sources.project.as_posix()}") for name in job.sources.hashes}
    for entry in (entry for entry in dotnet.files if entry.applies_to(job.cell.variant, platform.name)):
        pattern = entry.from_.removeprefix("./")
        found = {name: (project / name).read_bytes() for name in sorted(own) if fnmatchcase(name, pattern)}
        if not found:
            with zipfile.ZipFile(built.file) as archive:
                installed = {name.removeprefix("installed/"): name for name in archive.namelist()}
                found = {name: archive.read(path) for name, path in installed.items() if fnmatchcase(name, pattern)}
        if not found:
            raise BuildError(
                f'"{entry.from_}", under dotnet.files, matches no source file, and nothing in {built.name}'
            )
        # The folders below the pattern's fixed beginning are kept.
        fixed = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
        folder = entry.to or f"runtimes/{platform.runtime_id}/native"
        for name, content in found.items():
            yield posixpath.normpath(f"{folder}/{name.removeprefix(fixed)}"), content


def _build_files(job: Job, platforms: list[Platform]) -> Mapping[str, bytes]:
    """They copy libraries for .NET Framework, and make a variant's take the place of the default's."""
    release, default = job.release, nuget_ids.default_variant(job.release)
    is_default = job.cell.variant == default
    if is_default and not any(platform.os == "windows" for platform in platforms):
        return {}
    runtimes = [
        {
            "id": platform.runtime_id,
            "platform": _FRAMEWORK_PLATFORMS.get(platform.runtime_id),
            "property": _identifier(f"Variants_{release.nuget_id(None)}_{platform.runtime_id}"),
            "replaces": default and nuget_ids.id_with_libraries(release, default, platform.runtime_id),
        }
        for platform in platforms
    ]
    values = {"runtimes": runtimes, "variant": release.nuget_id(job.cell.variant), "name": _identifier(job.cell.name)}
    members = {}
    for framework in ("net462", "netstandard2.0"):
        targets = render("libraries.targets", **values, is_default=is_default, for_framework=framework == "net462")
        for stem in (f"{folder}/{framework}/{job.cell.name}" for folder in ("build", "buildTransitive")):
            members[f"{stem}.targets"] = targets
            if not is_default:
                members[f"{stem}.props"] = render("variant.props", **values)
    return members


def _identifier(text: str) -> str:
    return re.sub(r"\W", "_", text)
