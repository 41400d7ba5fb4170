"""What a manifest says of a cell's BuildSpec. It leaves out the user's own environment, and hides secrets."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel

from shipway.pipeline.spec import BuildSpec
from shipway.secrets import hide_in_command, redact

Redacted = Annotated[str, AfterValidator(redact)]
"""Free text from which secrets are removed, since it can quote what a program printed."""


class SpecRecord(BaseModel):
    key: str
    """The cache key."""
    variables: dict[str, Redacted] = {}
    """The variables that shipway set or appended to, except search paths."""
    config_settings: dict[str, list[Redacted]] = {}
    steps: list[list[Redacted]] = []
    requirements: list[Redacted] = []
    deployment_target: str | None = None
    unbundled: list[str] = []

    @classmethod
    def of(cls, spec: BuildSpec) -> Self:
        recipe = spec.recipe
        # A container starts from its image's variables, and not from this machine's.
        environment = recipe.applied_to(spec.cell.environment if spec.in_container else spec.base_environment)
        return cls(
            key=spec.key,
            variables={name: environment[name] for name in (*recipe.variables, *recipe.flags, *recipe.compilers)},
            config_settings=recipe.config_settings,
            steps=[list(hide_in_command(words)) for words in (spec.steps.commands if spec.steps else ())],
            requirements=list(spec.requirements.texts),
            deployment_target=spec.deployment_target,
            unbundled=list(spec.unbundled),
        )
