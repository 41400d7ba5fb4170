"""The top level of a pipeline file."""

from typing import Any

from pydantic import Field, field_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Pattern, Text
from shipway.pipeline.model.builds import BuildSettings, Exclusion, Override, Step, Variant
from shipway.pipeline.model.checks import Benchmark, RequiredExports, SmokeTest, Training, Waiver
from shipway.pipeline.model.ci import ContinuousIntegration
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.model.publishing import Publish, Signing
from shipway.pipeline.model.section import matches
from shipway.pipeline.placeholders import SECRET_FILE
from shipway.pipeline.rule_ids import TRIALS

SCHEMA_VERSION = 1


class Settings(BuildSettings):
    """A shipway pipeline, which says what to build, how to check it and where to publish it."""

    schema_: int = Field(SCHEMA_VERSION, json_schema_extra={"const": SCHEMA_VERSION})
    """This is the version of the pipeline format, which has to be 1."""
    project: fields.RelativePath | None = None
    """This is the project's folder, relative to this file. The default is the nearest project beside or above it."""
    name: Text | None = None
    """This is the project's name. State it if only running setup.py would tell it."""
    version_file: fields.RelativePath | None = None
    """This file of the project holds nothing but its version. State it if the steps generate the Python project."""
    configuration: fields.ConfigurationName
    """Everything is built in this configuration: Release, RelWithDebInfo, MinSizeRel or Debug.

    A Debug build is never published.
    """
    python: Many[fields.PythonVersion] | None = None
    """Wheels are built for these Pythons, such as 3.12, 3.14t or pypy3.11. The default is the running Python."""
    abi: fields.AbiName = "auto"
    """This chooses one wheel for each Python (cpython), for each platform (abi3, none), or for all (pure).

    With cp312-abi3, Python 3.12 and later share a wheel, and each older one has its own. The default, auto, reads the
    backend's static settings.
    """
    platforms: Many[fields.PlatformName] | None = None
    """Packages are built for these platforms, such as linux-x86_64.

    The default is the variants' own, or else this machine's.
    """
    builder: fields.BuilderName = "auto"
    """This builder compiles the code: cibuildwheel, host or cross. The default, auto, takes the first that can."""
    variants: dict[fields.VariantName, Variant] = Field(default_factory=lambda: {"cpu": Variant.model_construct()})
    """Each entry is one flavour of the product, such as a CPU or a CUDA build. The default is one named cpu."""
    exclude: Many[Exclusion] = ()
    """The combinations of variant, platform and Python that these entries select are not built."""
    overrides: Many[Override] = ()
    """Each entry changes settings for the variants, platforms and Pythons that it selects. Later entries win."""
    baseline: Many[fields.Baseline] = ()
    """These are the oldest processors that the packages support, such as x86-64-v3 or armv8.2-a+dotprod."""
    before: Many[Step] = ()
    """These commands run before the build backend, under every builder."""
    pgo: Many[Training] = ()
    """Each wheel is built with instrumentation, trained with these commands, and built again with the profile."""
    lto: bool = False
    """If true, C, C++ and Rust code is compiled with link-time optimization."""
    pass_secrets: Many[fields.VariableName] = ()
    """Builds, steps and smoke tests get these environment variables, though they are credentials."""
    compiler_cache: fields.CompilerCache | None = None
    """Choose ccache or sccache to keep compiled objects between runs.

    By default they are shared only within a run, and "none" stops that too.
    """
    sdist: bool = True
    """If true, a source distribution is built for each Python project."""
    prove_sdist: bool = True
    """If false, a rehearsal leaves out the "sdist" trial, which builds a wheel from the sdist."""
    symbols: fields.SymbolsPlace = "beside"
    """RelWithDebInfo keeps its debug symbols either beside the packages or inside them."""
    dotnet: Dotnet | None = None
    """These settings pack a .NET wrapper and its native libraries as NuGet packages."""
    smoke: Many[SmokeTest] = ()
    """These tests run against the installed packages. A failure blocks publishing."""
    benchmarks: Many[Benchmark] = ()
    """These commands are timed against the previous release. A package that is slower blocks publishing."""
    trials: Many[fields.TrialName] = TRIALS
    """A rehearsal runs these trials, which install and use the packages as a stranger would. The default is all."""
    exports: Many[RequiredExports] = ()
    """The gate requires libraries to export these symbols, beyond those that the P/Invokes import."""
    external: Many[Pattern] = ()
    """Users get the libraries that match these patterns elsewhere. They are neither bundled nor reported as missing."""
    waivers: Many[Waiver] = ()
    """Each entry waives findings of one of the gate's rules, and gives a reason."""
    sign: Signing | None = None
    """These commands sign the binaries and the finished packages."""
    # Validating these defaults would build a validator for each, at every start.
    publish: Publish = Publish.model_construct()
    """These settings say where a release is published. There is no default destination."""
    ci: ContinuousIntegration = ContinuousIntegration.model_construct()
    """These settings shape the workflows that `shipway ci` generates."""

    @property
    def signing_secrets(self) -> tuple[str, ...]:
        """Return the names of the variables that only signing commands get.

        They are those under `ci.secrets`, and each that a command names as {secret-file:NAME}.
        """
        words = [*(self.sign.binaries or ()), *(self.sign.packages or ())] if self.sign else []
        return tuple(dict.fromkeys([*self.ci.secrets, *(name for word in words for name in SECRET_FILE.findall(word))]))

    @property
    def generates_a_project(self) -> bool:
        return any(layer.build_from for layer in (self, *self.variants.values(), *self.overrides))

    @property
    def merged_variants(self) -> set[str]:
        """Return the variants that go into another's wheels."""
        patterns = tuple(pattern for variant in self.variants.values() for pattern in variant.merge)
        return {name for name in self.variants if matches(patterns, name)}

    @property
    def credentials(self) -> tuple[str, ...]:
        """Return the variables that this pipeline shows to be credentials, whatever their names."""
        return (*self.signing_secrets, *self.pass_secrets, *self.ci.secret_variables)

    @property
    def chosen_trials(self) -> tuple[str, ...]:
        """Return the trials to run: those under `trials` and any benchmarks, less "sdist" if `prove-sdist` is false."""
        stated = dict.fromkeys([*self.trials, *["speed"] * bool(self.benchmarks)])
        return tuple(name for name in stated if name != "sdist" or self.prove_sdist)

    @field_validator("schema_")
    @classmethod
    def _known_schema(cls, version: int) -> int:
        """Refuse a schema version that this shipway does not read."""
        if version != SCHEMA_VERSION:
            raise ValueError(f"this shipway reads schema {SCHEMA_VERSION}, not {version}")
        return version

    @field_validator("python", "platforms", "variants")
    @classmethod
    def _not_empty(cls, value: Any) -> Any:
        """Refuse an empty list or mapping."""
        if not value:
            raise ValueError("this cannot be empty")
        return value
