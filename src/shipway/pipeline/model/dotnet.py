"""The settings under `dotnet`."""

from typing import Any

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


class DataFiles(Selector):
    from_: fields.RelativePath
    """A pattern for files among the sources, or else among what the build installed."""
    to: fields.RelativePath | None = None
    """A folder in the variant's package. The default is beside the libraries, from where consumers copy it."""

    @field_validator("from_", "to")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        if path.startswith("/") or ":" in path or ".." in path.split("/"):
            raise ValueError(f'"{path}" has to be a relative path without ".."')
        return path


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
    version: fields.NuGetVersion | None = added_later(None)
    """For a project with no Python package. The default is the wrapper's, or else CMake's."""
    configuration: Text | None = added_later(None)
    """MSBuild's configuration. The default is the pipeline's if the project defines it, and else Release."""
    properties: dict[fields.PropertyName, Scalar] = added_later({})
    """MSBuild properties, as with -p:."""
    cmake: fields.RelativePath | None = added_later(None)
    """The folder of the CMakeLists.txt that builds the libraries, where they do not come from the wheels."""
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

    @property
    def has_natives(self) -> bool:
        return bool(self.natives or self.cmake)
