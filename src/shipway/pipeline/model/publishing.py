"""The settings that say where a release goes, and how it is signed."""

import re
from typing import Annotated, Any, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.addresses import is_folder
from shipway.pipeline.commands import lines_of
from shipway.pipeline.fields import Many, Pattern
from shipway.pipeline.model.section import Section, added_later

SECRET_FILE = re.compile(r"\{secret-file:([A-Za-z_]\w*)\}")


class PythonIndex(Section):
    repository: fields.Address
    """A name that twine knows, an upload URL, or a folder such as ./site, which is kept as a static index."""
    index: fields.Address | None = None
    """The simple index that lists what was uploaded. For a folder, the address at which it is served."""
    max_file_size: ByteSize | None = None
    pypi_rules: bool | None = None
    """Whether to refuse what PyPI refuses. The default is true for PyPI and TestPyPI only."""
    files: fields.Address | None = added_later(None)
    """For a folder: where the files live, if not in it. {version} and {tag} are the release's."""
    attestations: bool = added_later(True)
    """Whether files are attested (PEP 740) where trusted publishing is used."""

    @model_validator(mode="after")
    def _only_a_folder_links_elsewhere(self) -> Self:
        if self.files and not (is_folder(self.repository) and self.files.startswith(("https://", "http://"))):
            raise ValueError('"files" is a web address, and goes with a "repository" that is a folder, such as ./site')
        return self


class VariantPublish(Section):
    pypi: PythonIndex


class NuGetFeed(Section):
    source: fields.Address
    """A name from nuget.config, a service index URL, or a folder."""
    max_file_size: ByteSize | None = None
    trusted_publisher: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = added_later(None)
    """The account on the public gallery that made the trusted publishing policy. The workflow then needs no API key."""


class Publish(Section):
    pypi: PythonIndex | None = None
    nuget: NuGetFeed | None = None
    regressions: fields.RegressionPolicy = added_later("warn")
    """With warn or refuse, preflight fetches the previous release from the destinations and compares."""
    github_release: bool = added_later(False)
    """Whether the tag gets a GitHub release, once the indexes have confirmed."""


class Signing(Section):
    binaries: fields.Command | None = None
    """Signs {file} in place, or into {output}, before it is packed."""
    binary_names: Many[Pattern] = ("*.dll", "*.pyd", "*.exe")
    packages: fields.Command | None = None
    """Signs the finished package {file} in place, or into {output}."""
    package_names: Many[Pattern] = ("*.nupkg", "*.whl")

    @field_validator("binaries", "packages", mode="before")
    @classmethod
    def _is_one_command(cls, command: Any) -> Any:
        if isinstance(command, str) and len(lines_of(command)) > 1:
            raise ValueError("this takes one command. Indent a line that continues it, or put several into a script")
        return command

    @field_validator("binaries", "packages")
    @classmethod
    def _names_the_file(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        if not any("{file}" in word for word in command):
            raise ValueError("a signing command has to mention {file}")
        return command
