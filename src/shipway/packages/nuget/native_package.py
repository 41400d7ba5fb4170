"""Pack a variant's native libraries, taken from its finished wheels, as a NuGet package."""

import zipfile
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import quote
from xml.etree import ElementTree

import jinja2

from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.facts import Artifact, Binary
from shipway.inspect.loaders import Loader
from shipway.packages.binaries import relocate
from shipway.packages.zips import write_zip
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import Cell
from shipway.pipeline.platforms import Platform

_SHARED_METADATA = (
    "authors",
    "license",
    "licenseUrl",
    "projectUrl",
    "copyright",
    "tags",
    "repository",
    "icon",
    "readme",
)
_FRAMEWORK_PLATFORMS = {"win-x64": "x64", "win-x86": "x86", "win-arm64": "ARM64"}


def pack_native(job: Job[Cell], managed: Path, wheels: Mapping[Platform, Path]) -> list[Path]:
    job.log.step("packing the native libraries")
    members: dict[str, bytes] = {}
    for platform, wheel in wheels.items():
        members |= {f"runtimes/{platform.runtime_id}/native/{name}": data for name, data in _libraries(job, wheel)}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shipway.packages.nuget"), autoescape=True, trim_blocks=True
    )
    windows = {p.runtime_id: _FRAMEWORK_PLATFORMS[p.runtime_id] for p in wheels if p.os == "windows"}
    if windows:
        targets = templates.get_template("framework.targets").render(runtimes=windows).encode()
        members |= {f"{folder}/net462/{job.cell.name}.targets": targets for folder in ("build", "buildTransitive")}
        # Without an entry for other frameworks, NuGet takes the package for one of .NET Framework alone.
        members |= dict.fromkeys((f"{folder}/netstandard2.0/_._" for folder in ("build", "buildTransitive")), b"")
    version, nuspec, referred_to = _nuspec(job, managed)
    members = {f"{job.cell.name}.nuspec": nuspec, **members, **referred_to}
    members = {quote(name): data for name, data in members.items()}
    packaging = {
        "_rels/.rels": templates.get_template("package.rels").render(nuspec=next(iter(members))),
        "[Content_Types].xml": templates.get_template("content_types.xml").render(names=members),
    }
    package = job.folder("out") / f"{job.cell.name}.{version}.nupkg"
    write_zip(package, [*((name, text.encode()) for name, text in packaging.items()), *members.items()])
    return [package]


def _libraries(job: Job[Cell], wheel: Path) -> Iterator[tuple[str, bytes]]:
    (artifact,) = inspect_files([wheel])
    chosen = _choose(job, artifact)
    with zipfile.ZipFile(wheel) as archive:
        for name, binary in chosen.items():
            yield name, relocate.flatten(archive.read(binary.path), binary, chosen)
        build_ids = {binary.symbols.build_id for binary in chosen.values()}
        for symbols in artifact.symbol_files:
            if symbols.build_id in build_ids and symbols.path.endswith(".pdb"):
                yield PurePosixPath(symbols.path).name, archive.read(symbols.path)


def _choose(job: Job[Cell], wheel: Artifact) -> dict[str, Binary]:
    """The libraries that the pipeline names, and those in the wheel that they need."""
    loader, dotnet = Loader(wheel), job.release.settings.dotnet
    chosen: dict[str, Binary] = {}
    for binary in loader.binaries:
        if dotnet and any(fnmatchcase(binary.name, p) or fnmatchcase(binary.path, p) for p in dotnet.natives):
            for library in loader.closure(binary):
                if chosen.setdefault(library.name, library).path != library.path:
                    raise BuildError(f"{wheel.name} has two libraries named {library.name}. Narrow dotnet.natives")
    if not chosen:
        present = ", ".join(binary.path for binary in loader.binaries) or "none"
        raise BuildError(f'"dotnet.natives" matches no library in {wheel.name}. Its libraries are: {present}')
    return chosen


def _nuspec(job: Job[Cell], managed: Path) -> tuple[str, bytes, dict[str, bytes]]:
    """The version, the nuspec, and the files that it refers to. Authors, licence and links are the wrapper's."""
    with zipfile.ZipFile(managed) as archive:
        source = ElementTree.fromstring(archive.read(next(n for n in archive.namelist() if n.endswith(".nuspec"))))
        stated = {element.tag.rpartition("}")[2]: element for element in source.iterfind("{*}metadata/*")}
        texts = {name: element.text or "" for name, element in stated.items()}
        paths = [texts[name].replace("\\", "/") for name in ("license", "icon", "readme") if name in texts]
        referred_to = {path: archive.read(quote(path)) for path in paths if quote(path) in archive.namelist()}
    root = ElementTree.Element("package", xmlns=source.tag[1:].partition("}")[0])
    metadata = ElementTree.SubElement(root, "metadata")
    accelerator = ACCELERATORS.get(job.cell.accelerator or "")
    processor = accelerator.title if accelerator else "the CPU"
    description = f"{texts['description']}\n\nThis package has the native libraries for {processor}."
    for name, text in (("id", job.cell.name), ("version", texts["version"]), ("description", description)):
        ElementTree.SubElement(metadata, name).text = text
    for name in filter(stated.__contains__, _SHARED_METADATA):
        ElementTree.SubElement(metadata, name, stated[name].attrib).text = stated[name].text
    dependencies = ElementTree.SubElement(metadata, "dependencies")
    ElementTree.SubElement(dependencies, "dependency", id=texts["id"], version=f"[{texts['version']}]")
    ElementTree.indent(root)
    return texts["version"], ElementTree.tostring(root, encoding="utf-8", xml_declaration=True), referred_to
