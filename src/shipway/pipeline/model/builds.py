"""The settings that say what is built: variants, steps, exclusions and overrides."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.fields import Many, Pattern, Scalar, Text
from shipway.pipeline.model.publishing import VariantPublish
from shipway.pipeline.model.section import CellSelector, Section, Selector, added_later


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


class Step(Selector):
    run: fields.Command
    """A command to run in the staged project, before the backend. What it installs into {prefix} is then found."""

    @model_validator(mode="before")
    @classmethod
    def _a_command_alone(cls, data: Any) -> Any:
        return {"run": data} if isinstance(data, str) else data


class VariantNuGet(Section):
    name: fields.NuGetId | None = None
    """The id of the variant's NuGet package."""
    split: bool = False
    """Whether each runtime id gets a package of its own, NAME.RID, on all of which the variant's then depends."""
    folder: fields.FolderName | None = added_later(None)
    """A subfolder for the variant's libraries, so that it can be installed beside the other variants."""


class BuiltAgainst(Section):
    version: fields.PinnedVersion
    """One or two numbers stand for a series: 2.13 means 2.13.*."""
    index: Text | None = None
    """An index, or a folder relative to the project, that serves this dependency and its needs."""

    @model_validator(mode="before")
    @classmethod
    def _a_version_alone(cls, data: Any) -> Any:
        return {"version": data} if isinstance(data, str) else data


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
    replace_dependencies: dict[Text, fields.Dependency | None] = added_later({})
    """What takes the place of one of the project's requirements. Null removes it."""
    build_against: dict[fields.ProjectName, BuiltAgainst] = added_later({})
    """Dependencies whose version the build gets, the wheel requires, and the tests and trials run on."""
    local: fields.LocalLabel | None = added_later(None)
    """A local label for the version: cu129 makes it 1.2.0+cu129."""
    project: fields.RelativePath | None = added_later(None)
    """The folder of another Python project that this variant builds, relative to the pipeline's."""
    abi: fields.AbiName | None = added_later(None)
    before: Many[Step] = added_later(())
    """Steps that follow the pipeline's."""
    nuget: VariantNuGet = added_later(VariantNuGet.model_construct())
    publish: VariantPublish | None = added_later(None)
    """An index of this variant's own."""
    baseline: Many[fields.Baseline] = added_later(())
    """Takes the place of the pipeline's baseline for the same processor."""

    @field_validator("architectures")
    @classmethod
    def _fit_the_accelerator(cls, value: tuple[str, ...], info: Any) -> tuple[str, ...]:
        name = info.data.get("accelerator")
        if accelerator := ACCELERATORS.get(name):
            return accelerator.architectures(value)
        if value and name:
            raise ValueError('architectures need an accelerator. Add "accelerator: cuda"')
        return value

    @property
    def is_accelerated(self) -> bool:
        return self.accelerator in ACCELERATORS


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
    architectures: Many[Pattern] | None = added_later(None)
    """GPU architectures, in place of the variant's."""

    @model_validator(mode="after")
    def _one_set_for_each_platform(self) -> Self:
        if self.architectures is not None and self.python:
            raise ValueError('"architectures" can differ by variant and platform, and not by Python')
        return self
