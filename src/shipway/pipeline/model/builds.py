"""The settings that say what is built: variants, steps, exclusions and overrides."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.fields import Many, Pattern, Scalar, Text
from shipway.pipeline.model.publishing import VariantPublish
from shipway.pipeline.model.section import CellSelector, Section


class BuildSettings(Section):
    """The build settings that the pipeline, a variant and an override can each state."""

    cmake: dict[fields.CMakeName, Scalar | None] = {}
    """These CMake cache variables are passed to the build. Null removes an inherited one."""
    environment: dict[fields.VariableName, Scalar | None] = {}
    """These environment variables are set for the build. Never put a secret here."""
    config_settings: dict[Text, Scalar | None] = {}
    """These settings are passed to the build backend, as with `build -C`."""
    build_from: fields.InnerPath | None = None
    """The backend runs in this folder of the project, which the `before` steps may generate."""

    @field_validator("cmake")
    @classmethod
    def _refuse_build_type(cls, value: dict[str, str | None]) -> dict[str, str | None]:
        """Refuse CMAKE_BUILD_TYPE among the CMake variables, since `configuration` sets it."""
        if any(name.partition(":")[0] == "CMAKE_BUILD_TYPE" for name in value):
            raise ValueError('CMAKE_BUILD_TYPE comes from "configuration". Remove it here')
        return value


class Step(CellSelector):
    """A command that runs before the build backend, for the variants, platforms and Pythons that it selects."""

    shorthand = "run"
    run: fields.Command
    """This command runs in a copy of the project, without a shell. The build finds what it installs into {prefix}."""


class VariantNuGet(Section):
    """The settings for a variant's NuGet package."""

    name: fields.NuGetId | None = None
    """This is the id of the variant's NuGet package."""
    split: bool = False
    """If true, each runtime id gets a package of its own, NAME.RID. The variant's package depends on them all."""
    folder: fields.FolderName | None = None
    """The variant's libraries go into this subfolder, so that it can be installed beside the other variants."""


class BuiltAgainst(Section):
    """A dependency that a variant is built against, such as torch."""

    shorthand = "version"
    version: fields.PinnedVersion
    """The build gets this version. One or two numbers stand for a series, so 2.13 means 2.13.*."""
    index: Text | None = None
    """The dependency comes only from this index, or folder relative to the project. Its own dependencies can too."""


class Variant(BuildSettings):
    """One flavour of the product, such as cpu or cu129, or another project of the same release."""

    name: Text | None = None
    """This is the distribution's name, in which {name} and {variant} are replaced.

    The default is {name}, or {name}-{variant} with an accelerator and no local label.
    """
    accelerator: fields.AcceleratorName = "none"
    """The variant is built for this GPU technology, such as cuda or rocm. The default, none, means the CPU."""
    architectures: Many[Pattern] = ()
    """The variant is built for these GPU architectures, and the gate requires them.

    Write them as CMake does: 80, 90a, 100f, 80-real or 90-virtual.
    """
    cuda: fields.CudaVersion | None = None
    """This version of the CUDA toolkit builds the variant, on every machine."""
    platforms: Many[fields.PlatformName] | None = None
    """The variant is built only for these of the pipeline's platforms."""
    dependencies: Many[fields.Dependency] = ()
    """These requirements are added to the variant's wheels. {version} stands for the release's version."""
    replace_dependencies: dict[Text, fields.Dependency | None] = {}
    """Each key names one of the project's requirements, and its value replaces that. Null removes it."""
    build_against: dict[fields.ProjectName, BuiltAgainst] = {}
    """The build gets these versions of its dependencies. The wheel requires them, and tests and trials run on them."""
    local: fields.LocalLabel | None = None
    """This local label is added to the version, so cu129 makes it 1.2.0+cu129. PyPI refuses such versions."""
    label: fields.VariantLabel | None = None
    """The wheels get the project's own name and this label, and an installer chooses them by the machine."""
    copy_of: fields.VariantName | None = None
    """The variant compiles nothing, and gives that variant's wheels its own name, label and index."""
    plain_linux_tag: bool = False
    """If true, Linux wheels are tagged like linux_x86_64, for a setup.py that downloads them by that name.

    PyPI refuses that tag.
    """
    project: fields.RelativePath | None = None
    """The variant builds the Python project in this folder, which is relative to the pipeline's project."""
    abi: fields.AbiName | None = None
    """This replaces the pipeline's `abi` for the variant. A pure variant can share its name with a compiled one."""
    merge: Many[Pattern] = ()
    """The files that these variants' wheels add go into this variant's wheels. They are not published by themselves."""
    before: Many[Step] = ()
    """These commands run before the variant's build, after the pipeline's own `before` commands."""
    nuget: VariantNuGet = VariantNuGet.model_construct()
    """These settings name and arrange the variant's NuGet package."""
    publish: VariantPublish | None = None
    """The variant is published to this index of its own, and not to the pipeline's."""
    baseline: Many[fields.Baseline] = ()
    """These processor levels replace the pipeline's `baseline` for the same architecture."""

    @field_validator("architectures")
    @classmethod
    def _check_architectures(cls, value: tuple[str, ...], info: Any) -> tuple[str, ...]:
        """Return GPU architectures as the variant's accelerator spells them, and refuse them if it has none."""
        name = info.data.get("accelerator")
        if accelerator := ACCELERATORS.get(name):
            return accelerator.architectures(value)
        if value and name:
            raise ValueError('architectures need an accelerator. Add "accelerator: cuda"')
        return value

    @property
    def is_accelerated(self) -> bool:
        return self.accelerator in ACCELERATORS

    @property
    def toolkit_version(self) -> str | None:
        """Return the version of its accelerator's toolkit that the variant asks for, or None."""
        setting = ACCELERATORS[self.accelerator].version_setting if self.is_accelerated else None
        return getattr(self, setting) if setting else None


class Exclusion(CellSelector):
    """An entry that leaves the cells that it selects out of the release."""

    reason: Text | None = None
    """The plan shows this text as the reason why the cells are skipped."""

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        """Refuse an exclusion that has no selector."""
        if (self.variant, self.platform, self.python) == (None, None, None):
            raise ValueError("an exclusion needs a variant, a platform or a python")
        return self


class Override(CellSelector, BuildSettings):
    """An entry that changes the settings of the cells that it selects."""

    builder: fields.BuilderName | None = None
    """This builder builds the selected cells, in place of the pipeline's."""
    runner: Many[Text] | None = None
    """CI builds the selected cells on a runner with these labels."""
    image: Text | None = None
    """cibuildwheel builds the Linux wheels that this override selects in this container image."""
    architectures: Many[Pattern] | None = None
    """These GPU architectures replace the variant's. They can differ by platform, but not by Python."""

    @model_validator(mode="after")
    def _refuse_architectures_by_python(self) -> Self:
        """Refuse an override that sets GPU architectures and selects by Python version."""
        if self.architectures is not None and self.python:
            raise ValueError('"architectures" can differ by variant and platform, and not by Python')
        return self
