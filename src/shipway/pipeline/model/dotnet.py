"""The settings under `dotnet`."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Pattern, Scalar, Text
from shipway.pipeline.model.section import Section, Selector


class FurtherProject(Section):
    """A .NET project, other than the wrapper, and how it is packed."""

    shorthand = "project"
    project: fields.RelativePath
    """This is the project file, relative to the pipeline's project."""
    name: fields.NuGetId | None = None
    """This is the id of the project's NuGet package. The default is its PackageId."""
    version: fields.NuGetVersion | None = None
    """This is the package's version.

    The default is the project's own if that differs from the wrapper's, or else the release's.
    """
    pack: bool = True
    """Set this to false for a referenced project that is published by other means."""
    twins: dict[fields.VariantName, fields.NuGetId] = {}
    """Each entry maps a variant to the id of an extra package, which has the same assemblies and depends on that
    variant.
    """


def _require_relative_path(path: str) -> str:
    """Return a path unchanged. Raise ValueError if it is absolute or has a ".." part."""
    if path.startswith("/") or ":" in path or ".." in path.split("/"):
        raise ValueError(f'"{path}" has to be a relative path without ".."')
    return path


class DataFiles(Selector):
    """Data files that go into the NuGet packages of the selected variants."""

    from_: fields.RelativePath
    """Files that match this pattern are packed.

    They are looked for among the sources, or else among what the build installed.
    """
    to: fields.RelativePath | None = None
    """The files go into this folder of the package.

    By default they lie beside the libraries, and consumers copy them from there.
    """

    _stays_inside = field_validator("from_", "to")(_require_relative_path)


class Prebuilt(Selector):
    """Finished native libraries that are packed as they are."""

    runtime: Many[fields.RuntimeId]
    """The files are for these runtime ids, such as linux-x64."""
    from_: fields.RelativePath
    """This pattern or folder names the files, relative to the project. {runtime} stands for each runtime id."""

    _stays_inside = field_validator("from_")(_require_relative_path)

    @model_validator(mode="after")
    def _names_runtimes_and_files(self) -> Self:
        """Require at least one runtime id, and a valid glob pattern that is not the whole project."""
        if not self.runtime:
            raise ValueError("name a runtime id, such as linux-x64")
        if self.from_.strip("./") == "" or any("**" in part != "**" for part in self.from_.split("/")):
            raise ValueError(f'"{self.from_}" is no pattern for files. Write it as native/*.so or native/**/*.so')
        return self

    def pattern_for(self, runtime_id: str) -> str:
        """Return the glob pattern for one runtime id's files, with {runtime} filled in."""
        return self.from_.removeprefix("./").replace("{runtime}", runtime_id)


class LibraryFolder(Selector):
    """A folder in which the .NET projects expect the built libraries of the selected variants and platforms."""

    shorthand = "to"
    to: fields.InnerPath
    """This folder is relative to the pipeline's project. {runtime} stands for the runtime id."""


_SET_BY_OTHER_SETTINGS = {
    "packageid": "dotnet.name",
    "version": "dotnet.version",
    "packageversion": "dotnet.version",
    "configuration": "dotnet.configuration",
    "optimize": "configuration",
}


class Dotnet(Section):
    """The settings for packing a .NET wrapper and its native libraries as NuGet packages."""

    project: fields.RelativePath
    """This is the wrapper's project file, relative to the pipeline's project."""
    natives: Many[Pattern] = ()
    """These built libraries are packed beside those that the wrapper imports.

    Give names as they are imported, or patterns with *.
    """
    name: fields.NuGetId | None = None
    """This is the id of the CPU variant's package. The default is the project's PackageId."""
    managed_name: fields.NuGetId | None = None
    """This is the id of the wrapper's own package. The default is NAME.Managed."""
    layout: fields.NuGetLayout = "separate"
    """The layout "single" puts the assemblies and the CPU variant's libraries into one package.

    With "separate", each gets its own.
    """
    version: fields.NuGetVersionOrTag | None = None
    """This is the version of a project that has no Python package, or "tag" to take it from the git tag.

    The default is the wrapper's version, or else CMake's.
    """
    configuration: Text | None = None
    """MSBuild builds this configuration.

    The default is the pipeline's if the project lists it or it is Debug, or else Release.
    """
    properties: dict[fields.PropertyName, Scalar] = {}
    """These properties are passed to MSBuild, as with -p:."""
    cmake: fields.RelativePath | None = None
    """CMake builds the libraries from the CMakeLists.txt in this folder, so that they do not come from the wheels."""
    cargo: fields.RelativePath | None = None
    """The libraries are built by cargo, from the Cargo.toml in this folder."""
    command: fields.Command | None = None
    """This command builds the libraries for each variant and platform, in a copy of the project."""
    prebuilt: Many[Prebuilt] = ()
    """These finished libraries are packed as they are. They can be committed, or left by a step or an earlier job."""
    place: Many[LibraryFolder] = ()
    """The built libraries are put here before `dotnet pack`, for projects that pack their libraries themselves.

    Every package then keeps its id and its layout, and shipway adds no library to any.
    """
    loads_from: fields.RuntimeFolder | None = None
    """The wrapper's own loader looks in this folder beside a user's program, so the libraries are copied there too.

    {runtime} stands for the runtime id.
    """
    imports: dict[Text, Text] = {}
    """Each entry maps a name that the wrapper's own import resolver handles to the library that it stands for."""
    files: Many[DataFiles] = ()
    """These data files are added to the variants' packages."""
    projects: Many[FurtherProject] = ()
    """These further projects are packed too. Those that the wrapper refers to need no entry."""

    @field_validator("properties")
    @classmethod
    def _refuse_reserved_properties(cls, properties: dict[str, str]) -> dict[str, str]:
        """Refuse MSBuild properties, such as PackageId and Version, that have pipeline settings of their own."""
        for name in properties:
            if setting := _SET_BY_OTHER_SETTINGS.get(name.lower()):
                raise ValueError(f'{name} would change every referenced project too. Set "{setting}"')
        return properties

    @model_validator(mode="before")
    @classmethod
    def _placing_keeps_the_id(cls, data: Any) -> Any:
        return {"layout": "single", **data} if isinstance(data, dict) and data.get("place") else data

    @model_validator(mode="after")
    def _placing_leaves_the_layout_alone(self) -> Self:
        if self.place and (self.layout != "single" or self.prebuilt or self.files or self.loads_from):
            raise ValueError(
                'under "place" the projects pack by themselves. Remove "layout", "prebuilt", "files" and "loads-from"'
            )
        return self

    @model_validator(mode="after")
    def _one_tool_builds(self) -> Self:
        """Refuse more than one of `cmake`, `cargo` and `command`."""
        if len(list(filter(None, (self.cmake, self.cargo, self.command)))) > 1:
            raise ValueError('only one of "cmake", "cargo" and "command" can build the libraries')
        return self

    @property
    def libraries_tool(self) -> str | None:
        """Return which setting builds the libraries apart from any wheel: "cmake", "cargo", "command" or None."""
        return next((name for name in ("cmake", "cargo", "command") if getattr(self, name)), None)

    @property
    def takes_from_wheels(self) -> bool:
        """Return whether the NuGet packages take native libraries from the wheels.

        They do if no other tool builds them, and either `natives` is set or `prebuilt` is not.
        """
        return not self.libraries_tool and bool(self.natives or not self.prebuilt)

    @property
    def has_natives(self) -> bool:
        """Return whether the settings name native libraries to pack, or a tool that builds them."""
        return bool(self.natives or self.libraries_tool or self.prebuilt)
