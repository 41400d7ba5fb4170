"""The .NET projects of a pipeline: which are packed, in which order, and under which ids and versions."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shipway.errors import UsageError
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.msbuild import PlainProject
from shipway.pipeline.project import NO_PYTHON, Project
from shipway.pipeline.versions import NUGET_VERSION

PROJECT_SUFFIXES = (".csproj", ".fsproj", ".vbproj")
_VERSION_TOOLS = re.compile(r"MinVer|Nerdbank\.GitVersioning|GitVersion\.MsBuild", re.IGNORECASE)


@dataclass(frozen=True)
class ManagedProject:
    """A .NET project, other than the wrapper, that is packed into a NuGet package of its own."""

    file: str
    """The project file, relative to the pipeline's project."""
    package_id: str
    configurations: tuple[str, ...] = ()
    version: str | None = None
    """The project's own version, or None if it has the release's."""
    packages: tuple[str, ...] = ()
    """The ids, in lower case, of the packages that it refers to."""


@dataclass(frozen=True)
class DotnetProject:
    """The wrapper (the pipeline's main .NET project), and the projects that are packed with it."""

    package_id: str
    configurations: tuple[str, ...]
    referenced: tuple[ManagedProject, ...] = ()
    """The projects that the wrapper needs, each after those that it needs itself."""
    further: tuple[ManagedProject, ...] = ()
    """The other projects to pack: those under `dotnet.projects`, and those that they need."""
    private: tuple[str, ...] = ()
    """The assemblies of referenced projects that no package depends on."""
    has_version: bool = field(default=True, compare=False)
    """Whether the wrapper's files state or compute a version.

    If not, it gets the SDK's default. Comparisons ignore this field, because earlier manifests lack it and still have
    to equal their pipelines.
    """


def read_files(file: Path, settings: Dotnet) -> PlainProject:
    """Read a .NET project's files without MSBuild, under the pipeline's MSBuild configuration and properties."""
    return PlainProject(file, {"Configuration": settings.configuration or "Release", **settings.properties})


def package_id(project: PlainProject) -> str:
    """Return a project's NuGet id: its PackageId, or else its AssemblyName, or else its file's stem."""
    return project.get("PackageId") or project.get("AssemblyName") or project.file.stem


def _base_id(wrapper: PlainProject, settings: Dotnet) -> str:
    """Return the NuGet id from which the packages' ids are derived.

    It is the wrapper's own id, without a ".Managed" ending unless the layout is `single`.
    """
    return package_id(wrapper).removesuffix("" if settings.layout == "single" else ".Managed")


def keeps_its_own_layout(folder: Path, settings: Dotnet) -> bool:
    """Return whether the layout is `single` and the wrapper's project already packs its own runtimes/ folder."""
    return settings.layout == "single" and read_files(folder / settings.project, settings).packs_libraries()


def stated_version(project: PlainProject) -> str | None:
    """Return the package version that a .NET project states: "" if it has none, and None if only MSBuild can tell."""
    if any(_VERSION_TOOLS.fullmatch(name) for name, _ in project.items("PackageReference")):
        return None
    values = [project.get(name) for name in ("PackageVersion", "Version", "VersionPrefix", "VersionSuffix")]
    if None in values:
        return None
    package, whole, prefix, suffix = values
    return package or whole or (f"{prefix}-{suffix}" if prefix and suffix else prefix)


def _configurations(project: PlainProject) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (project.get("Configurations") or "").split(";"))))


def _references(project: PlainProject) -> Iterator[tuple[Path, bool]]:
    """Yield the file of each referenced project whose assembly is used, and whether it has PrivateAssets="all"."""
    for name, metadata in project.items("ProjectReference"):
        file = (project.file.parent / name.replace("\\", "/")).resolve()
        if file.suffix in PROJECT_SUFFIXES and file.is_file() and metadata.get("referenceoutputassembly") != "false":
            yield file, metadata.get("privateassets") == "all"


def read_dotnet(folder: Path, settings: Dotnet) -> DotnetProject:
    """Read the wrapper's project file, and those of all projects that are packed with it, without running MSBuild."""
    return _ProjectWalk(folder, settings).read()


class _ProjectWalk:
    """A walk over a wrapper's project references, which collects the projects to pack in dependency order."""

    def __init__(self, folder: Path, settings: Dotnet) -> None:
        self._folder = folder
        self._settings = settings
        self._listed = {(folder / entry.project).resolve(): entry for entry in settings.projects}
        self._wrapper = read_files(folder / settings.project, settings)
        self._seen = {self._wrapper.file}
        self._private = dict[str, None]()

    def read(self) -> DotnetProject:
        """Return a description of the wrapper and of the projects that are packed with it.

        Those are the projects that it refers to, and the further ones that the pipeline lists.
        """
        wrapper = self._wrapper
        referenced = tuple(self._needed_by(wrapper))
        further = tuple(project for file in self._listed for project in self._visit(file))
        return DotnetProject(
            _base_id(wrapper, self._settings),
            _configurations(wrapper),
            referenced,
            further,
            tuple(self._private),
            stated_version(wrapper) != "",
        )

    def _needed_by(self, project: PlainProject) -> Iterator[ManagedProject]:
        """Yield the projects to pack that `project` refers to, directly or not, and record its private references."""
        for file, is_private in _references(project):
            if is_private:
                self._private[read_files(file, self._settings).get("AssemblyName") or file.stem] = None
            else:
                yield from self._visit(file)

    def _visit(self, file: Path) -> Iterator[ManagedProject]:
        """Yield the projects that a .NET project needs, and then that project itself.

        Yield nothing if it was seen before, or is not packed.
        """
        if file in self._seen:
            return
        self._seen.add(file)
        project = read_files(file, self._settings)
        entry = self._listed.get(file)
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
            (entry and entry.version) or own or None,
            tuple(name.lower() for name, _ in project.items("PackageReference")),
        )


def project_without_python(folder: Path, settings: Dotnet) -> Project:
    """Return the name and version of a .NET project that has no Python package.

    The version is a NuGet version: the pipeline's, or else the wrapper's, or else CMake's.
    """
    wrapper = read_files(folder / settings.project, settings)
    version = None if settings.version == "tag" else settings.version or stated_version(wrapper)
    if version == "" and settings.cmake:
        lists = re.sub(rb"#.*", b"", (folder / settings.cmake / "CMakeLists.txt").read_bytes())
        found = re.search(rb'(?i:\bproject)\s*\([^)]*\bVERSION\s+"?([\d.]+)', lists)
        version = found[1].decode() if found else None
    if version and not re.fullmatch(NUGET_VERSION, version):
        raise UsageError(f'{wrapper.file}: "{version}" is not a NuGet version')
    return Project(settings.name or _base_id(wrapper, settings), version or None, NO_PYTHON, "none")
