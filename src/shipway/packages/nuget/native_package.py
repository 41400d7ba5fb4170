"""Pack a variant's native libraries, built or prebuilt, into a NuGet package."""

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
from shipway.packages.nuget import prebuilt
from shipway.packages.nuget.archive import NuGetArchive, render
from shipway.packages.nuget.libraries import libraries_of, matches
from shipway.pipeline import nuget_ids
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells.nuget import WRAPPER, prebuilt_files
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.platforms import platform_name
from shipway.rules.gallery_nuspec import LONGEST, length_of
from shipway.rules.targets import runtime_id_of

_ABOUT_ASSEMBLIES = ("dependencies", "frameworkAssemblies", "frameworkReferences", "references", "contentFiles")
_FRAMEWORK_PLATFORMS = {"win-x64": "x64", "win-x86": "x86", "win-arm64": "ARM64"}
NOTICE = re.compile(r"(LICEN[CS]E|NOTICE|COPYING|THIRD.?PARTY.?(NOTICE|LICEN[CS]E))S?([-_]\w+)*(\.(txt|md|rtf))?", re.I)


def pack_native(job: Job) -> list[Path]:
    job.log.step("packing the native libraries")
    managed = next(file for cell, file in job.inputs if cell.id == WRAPPER)
    parts = [cell.name for cell, _ in job.inputs if cell.id != WRAPPER and not cell.compiles]
    package = _package_from_wrapper(job, NuGetArchive.read(managed), parts)
    package.members |= _build_files(job, add_libraries(job, package, managed))
    return [package.write(job.folder("out"))]


def add_to_the_wrapper(job: Job, package: NuGetArchive, packed: Path) -> None:
    """Add the native libraries to the .NET wrapper's package, so that one package holds both.

    `packed` is the file that `package` was read from.
    """
    runtime_ids = add_libraries(job, package, packed)
    # Further targets would hide the project's own, and make the package seem to serve further frameworks.
    has_targets = any(name.lower().startswith("build") for name in package.members)
    serves_framework = any(re.match(r"lib/net(4|standard(1|2\.0))", name, re.IGNORECASE) for name in package.members)
    if _subfolder(job) or _loaders_folder(job) or (serves_framework and not has_targets):
        package.members = {**_build_files(job, runtime_ids), **package.members}


def add_libraries(job: Job, package: NuGetArchive, wrapper: Path) -> list[str]:
    """Put the cell's libraries and data files into a package, and return their runtime ids."""
    built = dict(_built_files(job, wrapper))
    given = dict(_prebuilt_files(job))
    if doubled := next((name for name in given if name in built), None):
        raise BuildError(f'{doubled} is both built and under "dotnet.prebuilt". Leave one of them out')
    package.members |= built | given
    return list(dict.fromkeys(filter(None, map(runtime_id_of, (*built, *given)))))


def _subfolder(job: Job) -> str | None:
    return job.release.settings.variants[str(job.cell.variant)].nuget.folder


def _loaders_folder(job: Job) -> str:
    """Return the folder beside a user's program in which the wrapper's own loader looks, or "" if there is none."""
    return (job.release.settings.dotnet and job.release.settings.dotnet.loads_from) or ""


def _folder_for(job: Job, runtime_id: str) -> str:
    return "/".join(filter(None, ["runtimes", runtime_id, "native", _subfolder(job)]))


def _built_files(job: Job, wrapper: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the path in the package and the bytes of each library that earlier cells built, and of its data files.

    `wrapper` is the managed package, whose P/Invokes say which libraries are needed.
    """
    sources = {cell.target: file for cell, file in job.inputs if cell.compiles}
    if not sources or (dotnet := job.release.settings.dotnet) is None:
        return
    managed, *built = inspect_files([wrapper, *sources.values()])
    calls = (call for binary in managed.binaries if binary.managed for call in binary.managed.pinvokes)
    imported = list(dict.fromkeys(dotnet.imports.get(call.module, call.module) for call in calls))
    for platform, artifact in zip(sources, built, strict=True):
        folder = _folder_for(job, platform.runtime_id)
        yield from ((f"{folder}/{name}", data) for name, data in libraries_of(artifact, dotnet.natives, imported))
        yield from _data_files(job, dotnet, platform.runtime_id, artifact)
    for pattern in dotnet.natives:
        if not any(matches(binary, pattern) for artifact in built for binary in artifact.binaries):
            job.notes.append(f'"{pattern}", under dotnet.natives, matches none of its libraries')


def _prebuilt_files(job: Job) -> Iterator[tuple[str, bytes]]:
    built = {cell.target.runtime_id for cell, _ in job.inputs if cell.compiles}
    for runtime_id, patterns in prebuilt_files(job.cell, job.release).items():
        found = prebuilt.files_for(job, runtime_id, patterns)
        yield from ((f"{_folder_for(job, runtime_id)}/{name}", content) for name, content in found.items())
        if runtime_id not in built and (dotnet := job.release.settings.dotnet):
            yield from _data_files(job, dotnet, runtime_id, None)


def _package_from_wrapper(job: Job, wrapper: NuGetArchive, parts: list[str]) -> NuGetArchive:
    """Return a new package, with no libraries yet, that copies the wrapper's metadata and notices and depends on it.

    `parts` are the ids of further packages to depend on, where the libraries are split by runtime id.
    """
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
    runtime_id = job.cell.name.removeprefix(str(job.release.nuget_id(job.cell.variant))).removeprefix(".")
    where = f" on {runtime_id}" if runtime_id else ""
    description = next(metadata.iter("description"))
    longer = f"{description.text}\n\nThis package has the native libraries for {processor}{where}."
    # Our sentence must not be what makes the public gallery refuse the package.
    if length_of(longer) <= LONGEST["description"]:
        description.text = longer
    return package


def _data_files(job: Job, dotnet: Dotnet, runtime_id: str, built: Artifact | None) -> Iterator[tuple[str, bytes]]:
    """Yield the path in the package and the bytes of each file that `dotnet.files` names for a runtime id.

    A pattern is matched against the sources first, and then against what the build installed.
    """
    project = job.sources.project_folder
    own = {posixpath.relpath(f"/{name}", f"/{job.sources.project.as_posix()}") for name in job.sources.hashes}
    for entry in (entry for entry in dotnet.files if entry.applies_to(job.cell.variant, platform_name(runtime_id))):
        pattern = entry.from_.removeprefix("./")
        found = {name: (project / name).read_bytes() for name in sorted(own) if fnmatchcase(name, pattern)}
        if built and not found:
            with zipfile.ZipFile(built.file) as archive:
                installed = {name.removeprefix("installed/"): name for name in archive.namelist()}
                found = {name: archive.read(path) for name, path in installed.items() if fnmatchcase(name, pattern)}
        if not found:
            elsewhere = f", and nothing in {built.name}" if built else ""
            raise BuildError(f'"{entry.from_}", under dotnet.files, matches no source file{elsewhere}')
        # Folders below the part of the pattern that has no wildcard are kept.
        fixed = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
        folder = entry.to or _folder_for(job, runtime_id)
        for name, content in found.items():
            yield posixpath.normpath(f"{folder}/{name.removeprefix(fixed)}"), content


def _build_files(job: Job, runtime_ids: list[str]) -> Mapping[str, bytes]:
    """Return the package's MSBuild .targets and .props files, by their paths.

    They copy the libraries for .NET Framework and for the wrapper's loader, and decide which variant a consumer gets.
    """
    release = job.release
    subfolder = _subfolder(job)
    default = release.variant_in_the_wrapper or release.default_variant
    is_default = job.cell.variant == default
    has_rivals = not (is_default or subfolder)
    needs_copies = _loaders_folder(job) or any(name.startswith("win") for name in runtime_ids)
    if not runtime_ids or not (has_rivals or subfolder or needs_copies):
        return {}
    runtimes = [
        {
            "id": runtime_id,
            "folder": _folder_for(job, runtime_id),
            "loaders_folder": _loaders_folder(job).replace("{runtime}", runtime_id),
            "platform": _FRAMEWORK_PLATFORMS.get(runtime_id),
            "property": _identifier(f"Variants_{release.nuget_id(None)}_{runtime_id}"),
            "replaces": default and nuget_ids.id_with_libraries(release, default, runtime_id),
        }
        for runtime_id in runtime_ids
    ]
    values = {
        "runtimes": runtimes,
        "variant": release.nuget_id(job.cell.variant),
        "name": _identifier(job.cell.name),
        "package": job.cell.name,
        "subfolder": subfolder,
        "has_rivals": has_rivals,
    }
    members = {}
    for framework in ("net462", "netstandard2.0"):
        targets = render("libraries.targets", **values, is_default=is_default, for_framework=framework == "net462")
        for stem in (f"{folder}/{framework}/{job.cell.name}" for folder in ("build", "buildTransitive")):
            members[f"{stem}.targets"] = targets
            if has_rivals:
                members[f"{stem}.props"] = render("variant.props", **values)
    return members


def _identifier(text: str) -> str:
    return re.sub(r"\W", "_", text)


def add_notices(package: NuGetArchive, job: Job) -> None:
    """Add the licence and notice files at the top of the project, or else of the repository, to a package."""
    present = {name.lower() for name in package.members}
    for folder in (job.sources.project, Path()):
        for path in (path for path in map(Path, job.sources.hashes) if path.parent == folder):
            if NOTICE.fullmatch(path.name) and path.name.lower() not in present and (job.sources.root / path).is_file():
                package.members[path.name] = (job.sources.root / path).read_bytes()
                present.add(path.name.lower())
