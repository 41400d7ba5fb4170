"""The top level of a pipeline file."""

from typing import Any

from pydantic import Field, field_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Pattern, Text
from shipway.pipeline.model.builds import BuildSettings, Exclusion, Override, Step, Variant
from shipway.pipeline.model.checks import RequiredExports, SmokeTest, Waiver
from shipway.pipeline.model.ci import ContinuousIntegration
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.model.publishing import SECRET_FILE, Publish, Signing
from shipway.pipeline.model.section import added_later
from shipway.rule_ids import TRIALS

SCHEMA_VERSION = 1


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
    baseline: Many[fields.Baseline] = added_later(())
    """The oldest processors that are supported, such as x86-64-v3 or armv8.2-a+dotprod."""
    before: Many[Step] = added_later(())
    """Commands that run before the backend, under every builder."""
    compiler_cache: fields.CompilerCache | None = added_later(None)
    """ccache or sccache keeps objects between runs. By default they are shared within a run, and "none" stops that."""
    sdist: bool = True
    prove_sdist: bool = added_later(True)
    """False leaves "sdist" out of the trials."""
    symbols: fields.SymbolsPlace = "beside"
    """Where RelWithDebInfo keeps its symbols."""
    dotnet: Dotnet | None = None
    smoke: Many[SmokeTest] = ()
    trials: Many[fields.TrialName] = added_later(TRIALS)
    """The trials that a rehearsal runs."""
    exports: Many[RequiredExports] = ()
    external: Many[Pattern] = ()
    """Libraries that users get elsewhere. They are not bundled, and not reported as missing."""
    waivers: Many[Waiver] = ()
    sign: Signing | None = None
    # Validating these defaults would build a validator for each, at every start.
    publish: Publish = Publish.model_construct()
    ci: ContinuousIntegration = ContinuousIntegration.model_construct()

    @property
    def signing_secrets(self) -> tuple[str, ...]:
        """The variables that only signing commands get."""
        words = [*(self.sign.binaries or ()), *(self.sign.packages or ())] if self.sign else []
        return tuple(dict.fromkeys([*self.ci.secrets, *(name for word in words for name in SECRET_FILE.findall(word))]))

    @property
    def chosen_trials(self) -> tuple[str, ...]:
        return tuple(name for name in self.trials if name != "sdist" or self.prove_sdist)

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
