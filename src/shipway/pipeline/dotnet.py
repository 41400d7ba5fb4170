"""The .NET projects of a pipeline: which are packed, in which order, and under which ids and versions."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shipway.errors import UsageError
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.msbuild import Evaluation
from shipway.pipeline.project import NO_PYTHON, Project
from shipway.pipeline.versions import NUGET_VERSION

PROJECT_SUFFIXES = (".csproj", ".fsproj", ".vbproj")
_VERSION_TOOLS = re.compile(r"MinVer|Nerdbank\.GitVersioning|GitVersion\.MsBuild", re.IGNORECASE)


@dataclass(frozen=True)
class ManagedProject:
    file: str
    """Relative to the pipeline's project."""
    package_id: str
    configurations: tuple[str, ...] = ()
    ships_symbols: bool = False
    """It asks for a symbol package or embedded symbols, whatever the configuration."""
    version: str | None = None
    """None if it has the release's."""
    packages: tuple[str, ...] = ()
    """The ids, in lower case, of the packages that it refers to."""


@dataclass(frozen=True)
class DotnetProject:
    """The wrapper, and the projects that are packed with it."""

    package_id: str
    configurations: tuple[str, ...]
    ships_symbols: bool = False
    referenced: tuple[ManagedProject, ...] = ()
    """Those that the wrapper needs. Each follows those that it needs itself."""
    further: tuple[ManagedProject, ...] = ()
    private: tuple[str, ...] = ()
    """The assemblies of referenced projects that no package depends on."""
    has_version: bool = field(default=True, compare=False)
    """False if the wrapper's files neither state a version nor compute one, so that it gets the SDK's default.

    Earlier manifests lack this, and still have to equal their pipelines.
    """


def evaluate(file: Path, settings: Dotnet) -> Evaluation:
    return Evaluation(file, {"Configuration": settings.configuration or "Release", **settings.properties})


def package_id(project: Evaluation) -> str:
    return project.get("PackageId") or project.get("AssemblyName") or project.file.stem


def _base_id(wrapper: Evaluation, settings: Dotnet) -> str:
    return package_id(wrapper).removesuffix("" if settings.layout == "single" else ".Managed")


def packs_libraries(project: Evaluation) -> bool:
    """Return whether the project itself puts files under runtimes/ in its package."""
    items = (item for kind in ("None", "Content") for item in project.raw_items(kind))
    return any(re.search(r"runtimes[/\\]", text, re.IGNORECASE) and "pack" in text.lower() for text in items)


def keeps_its_own_layout(folder: Path, settings: Dotnet) -> bool:
    return settings.layout == "single" and packs_libraries(evaluate(folder / settings.project, settings))


def stated_version(project: Evaluation) -> str | None:
    """Empty if there is none, and None if only MSBuild can tell."""
    if any(_VERSION_TOOLS.fullmatch(item.include) for item in project.items("PackageReference")):
        return None
    values = [project.get(name) for name in ("PackageVersion", "Version", "VersionPrefix", "VersionSuffix")]
    if None in values:
        return None
    package, whole, prefix, suffix = values
    return package or whole or (f"{prefix}-{suffix}" if prefix and suffix else prefix)


def _ships_symbols(project: Evaluation) -> bool:
    included, kind = ((project.get(name) or "").lower() for name in ("IncludeSymbols", "DebugType"))
    return included == "true" or kind == "embedded"


def _configurations(project: Evaluation) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (project.get("Configurations") or "").split(";"))))


def references(project: Evaluation) -> Iterator[tuple[Path, bool]]:
    """Each project whose assembly it uses, and whether that is kept from its consumers."""
    for item in project.items("ProjectReference"):
        file = project.path(item.include)
        if (
            file.suffix in PROJECT_SUFFIXES
            and file.is_file()
            and item.metadata.get("referenceoutputassembly") != "false"
        ):
            yield file, item.metadata.get("privateassets") == "all"


def read_dotnet(folder: Path, settings: Dotnet) -> DotnetProject:
    return _Reader(folder, settings).read()


class _Reader:
    def __init__(self, folder: Path, settings: Dotnet) -> None:
        self._folder, self._settings = folder, settings
        self._listed = {(folder / entry.project).resolve(): entry for entry in settings.projects}
        self._wrapper = evaluate(folder / settings.project, settings)
        self._seen, self._private = {self._wrapper.file}, dict[str, None]()

    def read(self) -> DotnetProject:
        wrapper = self._wrapper
        referenced = tuple(self._needed_by(wrapper))
        further = tuple(project for file in self._listed for project in self._visit(file))
        return DotnetProject(
            _base_id(wrapper, self._settings),
            _configurations(wrapper),
            _ships_symbols(wrapper),
            referenced,
            further,
            tuple(self._private),
            stated_version(wrapper) != "",
        )

    def _needed_by(self, project: Evaluation) -> Iterator[ManagedProject]:
        for file, is_private in references(project):
            if is_private:
                self._private[evaluate(file, self._settings).get("AssemblyName") or file.stem] = None
            else:
                yield from self._visit(file)

    def _visit(self, file: Path) -> Iterator[ManagedProject]:
        if file in self._seen:
            return
        self._seen.add(file)
        project, entry = evaluate(file, self._settings), self._listed.get(file)
        if not (entry.pack if entry else (project.get("IsPackable") or "").lower() != "false"):
            return
        yield from self._needed_by(project)
        # A version that it shares with the wrapper is the release's.
        version = stated_version(project)
        own = version if version != stated_version(self._wrapper) else None
        yield ManagedProject(
            Path(os.path.relpath(file, self._folder)).as_posix(),
            (entry and entry.name) or package_id(project),
            _configurations(project),
            _ships_symbols(project),
            (entry and entry.version) or own or None,
            tuple(item.include.lower() for item in project.items("PackageReference")),
        )


def project_without_python(folder: Path, settings: Dotnet) -> Project:
    """Its version is NuGet's own: the pipeline's, the wrapper's or CMake's."""
    wrapper = evaluate(folder / settings.project, settings)
    version = None if settings.version == "tag" else settings.version or stated_version(wrapper)
    if version == "" and settings.cmake:
        lists = re.sub(rb"#.*", b"", (folder / settings.cmake / "CMakeLists.txt").read_bytes())
        found = re.search(rb'(?i:\bproject)\s*\([^)]*\bVERSION\s+"?([\d.]+)', lists)
        version = found[1].decode() if found else None
    if version and not re.fullmatch(NUGET_VERSION, version):
        raise UsageError(f'{wrapper.file}: "{version}" is not a NuGet version')
    return Project(settings.name or _base_id(wrapper, settings), version or None, NO_PYTHON, "none")
