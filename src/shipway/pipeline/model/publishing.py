"""The settings that say where a release goes, and how it is signed."""

from typing import Annotated, Any, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.addresses import is_folder
from shipway.pipeline.commands import lines_of
from shipway.pipeline.fields import Many, Pattern
from shipway.pipeline.model.section import Section


class PythonIndex(Section):
    """A Python package index, or a folder, to which wheels and sdists are published."""

    repository: fields.Address
    """Files go to this repository: a name that twine knows, an upload URL, or a folder such as ./site.

    A folder is kept as a static index.
    """
    index: fields.Address | None = None
    """This is the URL of the simple index that lists the uploads. For a folder, it is where that is served."""
    max_file_size: ByteSize | None = None
    """Files larger than this, such as 250MB, are refused before any upload. The default for PyPI is 100 MiB."""
    pypi_rules: bool | None = None
    """If true, shipway refuses what PyPI would refuse. The default is true for PyPI and TestPyPI only."""
    files: fields.Address | None = None
    """A static index links to files at this web address, and holds none itself.

    {version} and {tag} stand for the release's.
    """
    attestations: bool = True
    """If true, each file gets a PEP 740 attestation when trusted publishing is used."""

    @model_validator(mode="after")
    def _only_a_folder_links_elsewhere(self) -> Self:
        """Refuse `files` unless it is a web address and the repository is a folder."""
        if self.files and not (is_folder(self.repository) and self.files.startswith(("https://", "http://"))):
            raise ValueError('"files" is a web address, and goes with a "repository" that is a folder, such as ./site')
        return self


class VariantPublish(Section):
    """The destination of a variant that does not go to the pipeline's index."""

    pypi: PythonIndex
    """The variant's wheels are published to this Python index."""


class NuGetFeed(Section):
    """A NuGet feed, or a folder, to which NuGet packages are published."""

    source: fields.Address
    """Packages go to this source: a name from nuget.config, the URL of a v3 service index, or a folder."""
    max_file_size: ByteSize | None = None
    """Packages larger than this, such as 250MB, are refused before any upload."""
    trusted_publisher: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    """This account on the public gallery made the trusted publishing policy. The workflow then needs no API key."""
    gallery_rules: bool | None = None
    """If true, shipway refuses what the public gallery would refuse. The default is true with `trusted-publisher`.

    An upload to a feed that shows itself to be the gallery is always held to these rules.
    """


class Publish(Section):
    """The destinations of a release. There is no default destination."""

    pypi: PythonIndex | None = None
    """Wheels and sdists are published to this Python index."""
    nuget: NuGetFeed | None = None
    """NuGet packages are published to this feed."""
    regressions: fields.RegressionPolicy = "warn"
    """This says what happens before the upload at a loss that may be meant, such as a Python's: warn or refuse.

    A loss that is hardly ever meant stops the release in both cases. With ignore, the previous release is not fetched.
    """
    github_release: bool = False
    """If true, the tag gets a GitHub release once the indexes have confirmed every file."""


class Signing(Section):
    """The commands that sign binaries and finished packages."""

    binaries: fields.Command | None = None
    """This command signs each binary before it is packed. It changes {file} in place, or writes {output}."""
    binary_names: Many[Pattern] = ("*.dll", "*.pyd", "*.exe")
    """The `binaries` command signs the files whose names match these patterns."""
    packages: fields.Command | None = None
    """This command signs each finished package. It changes {file} in place, or writes {output}."""
    package_names: Many[Pattern] = ("*.nupkg", "*.whl")
    """The `packages` command signs the packages whose file names match these patterns."""

    @field_validator("binaries", "packages", mode="before")
    @classmethod
    def _is_one_command(cls, command: Any) -> Any:
        """Refuse a signing command that is a block of several commands."""
        if isinstance(command, str) and len(lines_of(command)) > 1:
            raise ValueError("this takes one command. Indent a line that continues it, or put several into a script")
        return command

    @field_validator("binaries", "packages")
    @classmethod
    def _names_the_file(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        """Refuse a signing command that does not mention {file}."""
        if not any("{file}" in word for word in command):
            raise ValueError("a signing command has to mention {file}")
        return command
