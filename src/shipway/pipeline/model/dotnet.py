"""The settings under `dotnet`."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Pattern, Scalar, Text
from shipway.pipeline.model.section import Section, Selector, added_later


class FurtherProject(Section):
    project: fields.RelativePath
    """A project file, relative to the pipeline's project."""
    name: fields.NuGetId | None = None
    version: fields.NuGetVersion | None = None
    """The default is its own, if it states another than the wrapper does, and else the release's."""
    pack: bool = True
    """False for a referenced project that is published by other means."""
    twins: dict[fields.VariantName, fields.NuGetId] = {}
    """For a variant, the id of a package with the same assemblies that depends on that variant."""

    @model_validator(mode="before")
    @classmethod
    def _a_file_alone(cls, data: Any) -> Any:
        return {"project": data} if isinstance(data, str) else data


def _inside(path: str) -> str:
    if path.startswith("/") or ":" in path or ".." in path.split("/"):
        raise ValueError(f'"{path}" has to be a relative path without ".."')
    return path


class DataFiles(Selector):
    from_: fields.RelativePath
    """A pattern for files among the sources, or else among what the build installed."""
    to: fields.RelativePath | None = None
    """A folder in the variant's package. The default is beside the libraries, from where consumers copy it."""

    _stays_inside = field_validator("from_", "to")(_inside)


class Prebuilt(Selector):
    runtime: Many[fields.RuntimeId]
    """The runtime ids that the files are for."""
    from_: fields.RelativePath
    """A pattern for the files, in which {runtime} stands for each runtime id."""

    _stays_inside = field_validator("from_")(_inside)

    @model_validator(mode="after")
    def _names_runtimes_and_files(self) -> Self:
        if not self.runtime:
            raise ValueError("name a runtime id, such as linux-x64")
        if self.from_.strip("./") == "" or any("**" in part != "**" for part in self.from_.split("/")):
            raise ValueError(f'"{self.from_}" is no pattern for files. Write it as native/*.so or native/**/*.so')
        return self

    def pattern_for(self, runtime_id: str) -> str:
        return self.from_.removeprefix("./").replace("{runtime}", runtime_id)


_SET_BY_OTHER_SETTINGS = {
    "packageid": "dotnet.name",
    "version": "dotnet.version",
    "packageversion": "dotnet.version",
    "configuration": "dotnet.configuration",
    "optimize": "configuration",
}


class Dotnet(Section):
    project: fields.RelativePath
    """The wrapper's project file, relative to the pipeline's project."""
    natives: Many[Pattern] = ()
    """Which built libraries go under runtimes/<rid>/native: names as they are imported, or patterns with *."""
    name: fields.NuGetId | None = None
    """The CPU package's id. The default is the project's PackageId."""
    managed_name: fields.NuGetId | None = added_later(None)
    """The wrapper's own id. The default is NAME.Managed."""
    layout: fields.NuGetLayout = added_later("separate")
    """The layout single makes one package that holds both the assemblies and the libraries."""
    version: fields.NuGetVersionOrTag | None = added_later(None)
    """The version of a project that has no Python package, or "tag" to take it from the git tag.

    The default is the wrapper's version, or else CMake's.
    """
    configuration: Text | None = added_later(None)
    """MSBuild's configuration. The default is the pipeline's if the project defines it, and else Release."""
    properties: dict[fields.PropertyName, Scalar] = added_later({})
    """MSBuild properties, as with -p:."""
    cmake: fields.RelativePath | None = added_later(None)
    """The folder of the CMakeLists.txt that builds the libraries, where they do not come from the wheels."""
    cargo: fields.RelativePath | None = added_later(None)
    """The folder of the Cargo.toml that builds the libraries."""
    command: fields.Command | None = added_later(None)
    """A command that builds the libraries for one cell, in a copy of the project."""
    prebuilt: Many[Prebuilt] = added_later(())
    """Libraries that are committed, or that a step or an earlier job leaves in the project."""
    imports: dict[Text, Text] = added_later({})
    """For a name that the wrapper's own resolver maps, the library that it stands for."""
    files: Many[DataFiles] = added_later(())
    projects: Many[FurtherProject] = added_later(())
    """Further projects to pack. Those that the wrapper refers to need no entry."""

    @field_validator("properties")
    @classmethod
    def _leave_these_alone(cls, properties: dict[str, str]) -> dict[str, str]:
        for name in properties:
            if setting := _SET_BY_OTHER_SETTINGS.get(name.lower()):
                raise ValueError(f'{name} would change every referenced project too. Set "{setting}"')
        return properties

    @model_validator(mode="after")
    def _one_tool_builds(self) -> Self:
        if len(list(filter(None, (self.cmake, self.cargo, self.command)))) > 1:
            raise ValueError('only one of "cmake", "cargo" and "command" can build the libraries')
        return self

    @property
    def libraries_tool(self) -> str | None:
        """The setting that builds the libraries apart from any wheel: cmake, cargo or command."""
        return next((name for name in ("cmake", "cargo", "command") if getattr(self, name)), None)

    @property
    def takes_from_wheels(self) -> bool:
        return not self.libraries_tool and bool(self.natives or not self.prebuilt)

    @property
    def has_natives(self) -> bool:
        return bool(self.natives or self.libraries_tool or self.prebuilt)
