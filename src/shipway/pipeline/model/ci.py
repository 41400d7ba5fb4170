"""The settings under `ci`."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Scalar, Text
from shipway.pipeline.model.publishing import NuGetFeed, PythonIndex, VariantPublish
from shipway.pipeline.model.section import Section, Selector, added_later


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
    before: Many[WorkflowStep] = added_later(())
    """The project's own steps, before the build in each job that they select."""
    environment: Environment | None = added_later(None)
    """The GitHub environment that publishes."""
    repository: Annotated[str, Field(pattern=r"^[\w./ -]+$")] | None = added_later(None)
    """The only repository that publishes, as OWNER/NAME. Without it, any that GitHub does not call a fork."""
    nightly: Nightly | None = added_later(None)
    site: Site | None = added_later(None)
    """The branch that keeps the static indexes."""
