"""The settings of a pipeline file. The JSON Schema for editors is generated from these classes."""

import math
import re
from collections.abc import Collection, Iterable
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ByteSize, ConfigDict, Field, field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Pattern, Scalar, Text
from shipway.pipeline.indexes import is_folder

SCHEMA_VERSION = 1
MAX_COMBINATIONS = 10_000
SECRET_FILE = re.compile(r"\{secret-file:([A-Za-z_]\w*)\}")


def _newer(default: Any) -> Any:
    """A setting that the first release lacks. A manifest leaves it out while it is unused, so that release reads it."""
    return Field(default, exclude_if=lambda value: value == default)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {field.alias for field in cls.model_fields.values()}
        # Keys that start with "x-" only hold anchors.
        return {k: v for k, v in data.items() if (v is not None or k not in known) and not k.startswith("x-")}


def matches(patterns: tuple[str, ...] | None, value: str | None) -> bool:
    """Whether a selector accepts a value. An absent selector accepts everything."""
    return patterns is None or (value is not None and any(value == p or fnmatchcase(value, p) for p in patterns))


class Selector(Section):
    variant: Many[Pattern] | None = None
    """Variant names, or patterns with *."""
    platform: Many[Pattern] | None = None
    """Platform names, or patterns such as windows-*."""

    def applies_to(self, variant: str | None, platform: str | None) -> bool:
        return matches(self.variant, variant) and matches(self.platform, platform)


S = TypeVar("S", bound=Selector)


def by_variant(entries: Iterable[S], variants: Collection[str]) -> dict[str, list[S]]:
    """The entries that can apply to each variant, in their order. A plain name costs one look-up."""
    found: dict[str, list[S]] = {name: [] for name in variants}
    for entry in entries:
        named = entry.variant if entry.variant and all(name in found for name in entry.variant) else variants
        for name in dict.fromkeys(named):
            found[name].append(entry)
    return found


class CellSelector(Selector):
    python: Many[Pattern] | None = None
    """Python versions, or patterns with *."""

    def selects(self, variant: str | None, platform: str | None, python: str | None) -> bool:
        return self.applies_to(variant, platform) and matches(self.python, python)


class BuildSettings(Section):
    cmake: dict[fields.CMakeName, Scalar | None] = {}
    """CMake cache variables. Null takes an inherited one back."""
    environment: dict[fields.VariableName, Scalar | None] = {}
    """Environment variables for the build. Never secrets."""
    config_settings: dict[Text, Scalar | None] = {}
    """Settings for the build backend, as with `build -C`."""

    @field_validator("cmake")
    @classmethod
    def _leave_the_build_type_alone(cls, value: dict[str, str | None]) -> dict[str, str | None]:
        if any(name.partition(":")[0] == "CMAKE_BUILD_TYPE" for name in value):
            raise ValueError('CMAKE_BUILD_TYPE comes from "configuration". Remove it here')
        return value


def cuda_architectures(typed: Iterable[str]) -> tuple[str, ...]:
    names = tuple(name.removeprefix("sm_") for name in typed)
    if wrong := next((name for name in names if not re.fullmatch(fields.CUDA_ARCHITECTURE, name)), None):
        raise ValueError(f'"{wrong}" is not a CUDA architecture such as 80, 90a, 100f, 80-real or 90-virtual')
    return tuple(dict.fromkeys(names))


class Step(Selector):
    run: fields.Command
    """A command to run in the staged project, before the backend. What it installs into {prefix} is then found."""

    @model_validator(mode="before")
    @classmethod
    def _a_command_alone(cls, data: Any) -> Any:
        return {"run": data} if isinstance(data, str) else data


class PythonIndex(Section):
    repository: fields.Address
    """A name that twine knows, an upload URL, or a folder such as ./site, which is kept as a static index."""
    index: fields.Address | None = None
    """The simple index that lists what was uploaded. For a folder, the address at which it is served."""
    max_file_size: ByteSize | None = None
    pypi_rules: bool | None = None
    """Whether to refuse what PyPI refuses. The default is true for PyPI and TestPyPI only."""
    files: fields.Address | None = _newer(None)
    """For a folder: where the files live, if not in it. {version} is the release's."""
    attestations: bool = _newer(True)
    """Whether files are attested (PEP 740) where trusted publishing is used."""

    @model_validator(mode="after")
    def _only_a_folder_links_elsewhere(self) -> Self:
        if self.files and not (is_folder(self.repository) and self.files.startswith(("https://", "http://"))):
            raise ValueError('"files" is a web address, and goes with a "repository" that is a folder, such as ./site')
        return self


class VariantPublish(Section):
    pypi: PythonIndex


class VariantNuGet(Section):
    name: fields.NuGetId | None = None
    """The id of the variant's NuGet package."""
    split: bool = False
    """Whether each runtime id gets a package of its own, NAME.RID, on all of which the variant's then depends."""


class Variant(BuildSettings):
    name: Text | None = None
    """The distribution's name, in which {name} and {variant} are replaced."""
    accelerator: fields.AcceleratorName = "none"
    architectures: Many[Pattern] = ()
    """GPU architectures, as CMake writes them: 80, 90a, 100f, 80-real, 90-virtual."""
    cuda: fields.CudaVersion | None = None
    """The CUDA toolkit that builds it, on every machine."""
    platforms: Many[fields.PlatformName] | None = None
    """Narrows the pipeline's platforms."""
    dependencies: Many[fields.Dependency] = ()
    """Added to this variant's requirements. {version} is the release's."""
    replace_dependencies: dict[Text, fields.Dependency | None] = _newer({})
    """What takes the place of one of the project's requirements. Null removes it."""
    local: fields.LocalLabel | None = _newer(None)
    """A local label for the version: cu129 makes it 1.2.0+cu129."""
    project: fields.RelativePath | None = _newer(None)
    """The folder of another Python project that this variant builds, relative to the pipeline's."""
    abi: fields.AbiName | None = _newer(None)
    before: Many[Step] = _newer(())
    """Steps that follow the pipeline's."""
    nuget: VariantNuGet = _newer(VariantNuGet())
    publish: VariantPublish | None = _newer(None)
    """An index of this variant's own."""
    baseline: Many[fields.Baseline] = _newer(())
    """Takes the place of the pipeline's baseline for the same processor."""

    @field_validator("architectures")
    @classmethod
    def _fit_the_accelerator(cls, value: tuple[str, ...], info: Any) -> tuple[str, ...]:
        accelerator = info.data.get("accelerator")
        if value and accelerator == "none":
            raise ValueError('architectures need an accelerator. Add "accelerator: cuda"')
        return cuda_architectures(value) if accelerator == "cuda" else value


class Exclusion(CellSelector):
    reason: Text | None = None

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if (self.variant, self.platform, self.python) == (None, None, None):
            raise ValueError("an exclusion needs a variant, a platform or a python")
        return self


class Override(CellSelector, BuildSettings):
    builder: fields.BuilderName | None = None
    runner: Many[Text] | None = None
    """The labels of the CI runner."""
    image: Text | None = None
    """The container image for cibuildwheel on Linux."""
    architectures: Many[Pattern] | None = _newer(None)
    """GPU architectures, in place of the variant's."""

    @model_validator(mode="after")
    def _one_set_for_each_platform(self) -> Self:
        if self.architectures is not None and self.python:
            raise ValueError('"architectures" can differ by variant and platform, and not by Python')
        return self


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
    managed_name: fields.NuGetId | None = _newer(None)
    """The wrapper's own id. The default is NAME.Managed."""
    version: fields.NuGetVersion | None = _newer(None)
    """For a project with no Python package. The default is the wrapper's, or else CMake's."""
    configuration: Text | None = _newer(None)
    """MSBuild's configuration. The default is the pipeline's if the project defines it, and else Release."""
    properties: dict[fields.PropertyName, Scalar] = _newer({})
    """MSBuild properties, as with -p:."""
    cmake: fields.RelativePath | None = _newer(None)
    """The folder of the CMakeLists.txt that builds the libraries, where they do not come from the wheels."""
    imports: dict[Text, Text] = _newer({})
    """For a name that the wrapper's own resolver maps, the library that it stands for."""
    files: Many[DataFiles] = _newer(())
    projects: Many[FurtherProject] = _newer(())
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


class SmokeTest(CellSelector):
    run: fields.Command | None = None
    """A command to run where the wheel is installed."""
    dotnet: fields.RelativePath | None = None
    """A C# program or a project file, relative to the project, to run against each variant's NuGet packages."""
    arguments: fields.Command | None = None
    """The C# program's arguments."""
    requires: Many[fields.Dependency] = _newer(())
    """What the command needs beside the wheel, such as pytest."""
    extras: Many[Text] = _newer(())
    """The wheel's extras to install."""
    groups: Many[Text] = _newer(())
    """The project's dependency groups to install."""
    with_: dict[fields.VariableName, Many[Scalar]] = {}
    """Values for {placeholders}. The test runs once for each combination."""
    gpu: bool = False
    """Whether the test needs a GPU. It then runs for accelerated variants only."""
    timeout: int = Field(600, gt=0)
    """Seconds."""

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if (self.run is None) == (self.dotnet is None):
            raise ValueError('a smoke test needs either "run" or "dotnet"')
        if self.run and self.arguments:
            raise ValueError('"arguments" goes with "dotnet". Put these into "run"')
        if self.dotnet and (self.requires or self.extras or self.groups):
            raise ValueError('"requires", "extras" and "groups" go with "run"')
        if math.prod(map(len, self.with_.values())) > MAX_COMBINATIONS:
            raise ValueError(f'"with" has more combinations than the limit of {MAX_COMBINATIONS:,}')
        for name, values in self.with_.items():
            if not values:
                raise ValueError(f'"with" gives no value for {name}, so the test would never run')
            if not any(f"{{{name}}}" in word for word in self.run or self.arguments or ()):
                raise ValueError(f'"with" sets {name}, but the command has no {{{name}}}')
        return self


class Waiver(Selector):
    rule: fields.RuleId
    path: Many[fields.RelativePath] | None = None
    """Paths in the package, or patterns with *."""
    symbol: Many[Pattern] | None = None
    reason: Text
    expires: date | None = None
    """The last day on which the waiver applies."""

    @field_validator("expires", mode="before")
    @classmethod
    def _unambiguous_date(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not (parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([T ]00:00(:00)?Z?)?", value.strip())):
            raise ValueError(f'write the date "{value}" as year-month-day, such as 2027-06-30')
        return date(*map(int, parts.groups()[:3]))

    @model_validator(mode="after")
    def _hides_no_more_than_it_names(self) -> Self:
        if self.rule == "release-complete":
            raise ValueError('"release-complete" cannot be waived. Use "exclude" to leave a cell out of the release')
        if self.rule == "native-exports" and not (self.symbol and all(s.strip("*?") for s in self.symbol)):
            raise ValueError('a "native-exports" waiver has to name symbols, so that it cannot hide another')
        return self


class RequiredExports(Selector):
    library: Pattern
    """The library's file name, or a pattern with *."""
    symbols: Many[Text]


class NuGetFeed(Section):
    source: fields.Address
    """A name from nuget.config, a service index URL, or a folder."""
    max_file_size: ByteSize | None = None


class Publish(Section):
    pypi: PythonIndex | None = None
    nuget: NuGetFeed | None = None
    regressions: fields.RegressionPolicy = _newer("ignore")
    """With warn or refuse, preflight fetches the previous release from the destinations and compares."""
    github_release: bool = _newer(False)
    """Whether the tag gets a GitHub release, once the indexes have confirmed."""


class Signing(Section):
    binaries: fields.Command | None = None
    """Signs {file} in place, or into {output}, before it is packed."""
    binary_names: Many[Pattern] = ("*.dll", "*.pyd", "*.exe")
    packages: fields.Command | None = None
    """Signs the finished package {file} in place, or into {output}."""
    package_names: Many[Pattern] = ("*.nupkg", "*.whl")

    @field_validator("binaries", "packages")
    @classmethod
    def _names_the_file(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        if not any("{file}" in word for word in command):
            raise ValueError("a signing command has to mention {file}")
        return command


class Nightly(Section):
    schedule: fields.Schedule | None = None
    """When CI builds the default branch, as cron writes it, in UTC."""
    pypi: PythonIndex | None = None
    nuget: NuGetFeed | None = None
    variants: dict[fields.VariantName, VariantPublish] = {}
    """Indexes of their own, for variants' nightlies."""
    environment: Text = "nightly"
    """On GitHub, the environment that publishes them."""
    branch: Text = "main"
    """On Azure, the branch to build. GitHub takes the default branch."""


class WorkflowStep(Selector):
    name: Text | None = None
    run: Text | None = None
    """A bash script."""
    uses: Annotated[str, Field(pattern=r"^[\w./@:-]+$")] | None = None
    """A GitHub action."""
    with_: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Scalar] = {}
    env: dict[fields.VariableName, Scalar] = {}

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if (self.run is None) == (self.uses is None) or (self.run and self.with_):
            raise ValueError('a step has either "run", or "uses" and its "with"')
        return self


class Environment(Section):
    name: Text = "release"
    url: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class Site(Section):
    folder: Annotated[fields.RelativePath, Field(pattern=r"^(\./)?\w[\w-]*(/\w[\w.-]*)*/?$")] = "site"
    """Where the branch is checked out. Every static index has to lie in it."""
    branch: Annotated[str, Field(pattern=r"^\w[\w./-]*$")] = "gh-pages"


class ContinuousIntegration(Section):
    install: Many[Text] | None = None
    """What a runner passes to `pip install` to get shipway."""
    gpu_runner: Many[Text] | None = None
    """The labels of a Linux x86-64 runner with a GPU, for smoke tests."""
    secrets: Many[fields.VariableName] = ()
    """Secrets that the signing commands need in their environment. No other command gets them."""
    tags: Annotated[str, Field(pattern=r"^[\w./-]*\*$")] = "v*"
    """The tags that publish: a prefix and a star, which stands for the version."""
    timeout: int = Field(120, gt=0, le=360)
    """Minutes for each job."""
    before: Many[WorkflowStep] = _newer(())
    """The project's own steps, before the build in each job that they select."""
    environment: Environment | None = _newer(None)
    """The GitHub environment that publishes."""
    repository: Annotated[str, Field(pattern=r"^[\w./ -]+$")] | None = _newer(None)
    """The only repository that publishes, as OWNER/NAME. Without it, any that GitHub does not call a fork."""
    nightly: Nightly | None = _newer(None)
    site: Site | None = _newer(None)
    """The branch that keeps the static indexes."""


class Settings(BuildSettings):
    """A shipway pipeline."""

    schema_: int = Field(SCHEMA_VERSION, json_schema_extra={"const": SCHEMA_VERSION})
    project: fields.RelativePath | None = None
    """The Python project's folder, relative to this file."""
    name: Text | None = None
    """The project's name, where only running its setup.py would tell."""
    configuration: fields.ConfigurationName
    python: Many[fields.PythonVersion] | None = None
    abi: fields.AbiName = "auto"
    platforms: Many[fields.PlatformName] | None = None
    builder: fields.BuilderName = "auto"
    variants: dict[fields.VariantName, Variant] = Field(default_factory=lambda: {"cpu": Variant()})
    exclude: Many[Exclusion] = ()
    overrides: Many[Override] = ()
    """Settings for the cells that an entry selects. Later entries win."""
    baseline: Many[fields.Baseline] = _newer(())
    """The oldest processors that are supported, such as x86-64-v3 or armv8.2-a+dotprod."""
    before: Many[Step] = _newer(())
    """Commands that run before the backend, under every builder."""
    compiler_cache: fields.CompilerCache | None = _newer(None)
    sdist: bool = True
    prove_sdist: bool = _newer(True)
    """Whether a rehearsal builds a wheel from the sdist, and compares it with the one from the sources."""
    symbols: fields.SymbolsPlace = "beside"
    """Where RelWithDebInfo keeps its symbols."""
    dotnet: Dotnet | None = None
    smoke: Many[SmokeTest] = ()
    exports: Many[RequiredExports] = ()
    external: Many[Pattern] = ()
    """Libraries that users get elsewhere. They are not bundled, and not reported as missing."""
    waivers: Many[Waiver] = ()
    sign: Signing | None = None
    publish: Publish = Publish()
    ci: ContinuousIntegration = ContinuousIntegration()

    @property
    def signing_secrets(self) -> tuple[str, ...]:
        """The variables that only signing commands get."""
        words = [*(self.sign.binaries or ()), *(self.sign.packages or ())] if self.sign else []
        return tuple(dict.fromkeys([*self.ci.secrets, *(name for word in words for name in SECRET_FILE.findall(word))]))

    @field_validator("schema_")
    @classmethod
    def _known_schema(cls, version: int) -> int:
        if version != SCHEMA_VERSION:
            raise ValueError(f"this shipway reads schema {SCHEMA_VERSION}, not {version}")
        return version

    @field_validator("python", "platforms", "variants")
    @classmethod
    def _not_empty(cls, value: Any) -> Any:
        if not value:
            raise ValueError("this cannot be empty")
        return value


class WaiverFile(Section):
    waivers: Many[Waiver]
