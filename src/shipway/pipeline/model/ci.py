"""The settings under `ci`."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Scalar, Text
from shipway.pipeline.model.publishing import NuGetFeed, PythonIndex, VariantPublish
from shipway.pipeline.model.section import Section, Selector, added_later

SECRET = re.compile(r"\{secret:([A-Za-z_]\w*)\}")
InputName = Annotated[str, Field(pattern=r"^[\w-]+$")]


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


class JobStep(Section):
    """A step of the project's own in a CI job."""

    name: Text | None = None
    run: Text | None = None
    """A bash script."""
    uses: Annotated[str, Field(pattern=r"^[\w./@:-]+$")] | None = None
    """A GitHub action."""
    with_: dict[InputName, Scalar] = {}
    """The action's inputs. {secret:NAME} stands for a secret of the CI service."""
    env: dict[fields.VariableName, Scalar] = {}
    """The step's environment variables. {secret:NAME} stands for a secret of the CI service."""

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if (self.run is None) == (self.uses is None) or (self.run and self.with_):
            raise ValueError('a step has either "run", or "uses" and its "with"')
        if SECRET.search(self.run or ""):
            raise ValueError('a secret cannot stand in a script. Put it into a variable under "env", and use that')
        return self

    @property
    def takes_secrets(self) -> bool:
        return any(map(SECRET.search, (*self.with_.values(), *self.env.values())))


class WorkflowStep(JobStep, Selector):
    """A step before the build, in the jobs whose cells it selects."""


class Job(Section):
    """What the project adds to one kind of CI job."""

    env: dict[fields.VariableName, Scalar] = {}
    """Environment variables for all of the job's steps. {secret:NAME} stands for a secret of the CI service."""
    before: Many[JobStep] = ()
    """Steps that run after the checkout, before shipway is installed."""
    after: Many[JobStep] = ()
    """Steps that run last, if the job has succeeded."""
    id_token: bool = False
    """Whether the job may ask GitHub for an OIDC token, as a cloud login does."""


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
    group_pythons: bool = added_later(False)
    """Whether the Pythons of one variant and platform share a build job, which then compiles their common code once."""
    jobs: dict[fields.JobName, Job] = added_later({})
    """The project's own steps, variables and secrets, by the job's name. "all" stands for every job."""
    checkout: dict[Literal["token", "ssh-key"], Text] = added_later({})
    """On GitHub, the credentials that can read private submodules, as {secret:NAME}."""
    lock: Annotated[fields.RelativePath, Field(pattern=r"^(\./)?[\w.][\w./-]*$")] | None = added_later(None)
    """The file, relative to the repository, that pins by hash all that the jobs install. `shipway lock` writes it."""

    @field_validator("checkout")
    @classmethod
    def _names_secrets(cls, inputs: dict[str, str]) -> dict[str, str]:
        if not all(map(SECRET.fullmatch, inputs.values())):
            raise ValueError('name a secret of the CI service here, as "{secret:NAME}"')
        return inputs

    def job(self, name: str) -> Job:
        """Return what the project adds to a job, together with what it adds to all jobs."""
        every, own = self.jobs.get("all", Job()), self.jobs.get(name, Job())
        merged = {"env": every.env | own.env, "before": every.before + own.before, "after": own.after + every.after}
        return own.model_copy(update=merged | {"id_token": every.id_token or own.id_token})

    @property
    def own_steps(self) -> list[JobStep]:
        return [*self.before, *(step for job in self.jobs.values() for step in (*job.before, *job.after))]

    @property
    def secret_variables(self) -> list[str]:
        """Return the variables of any job that hold a secret, which shipway then hides in its logs."""
        return [name for job in self.jobs.values() for name, value in job.env.items() if SECRET.search(value)]

    @property
    def lock_files(self) -> tuple[str, ...]:
        """Return the lock file, and the smaller one for the jobs that publish. Without `lock`, return nothing."""
        if self.lock is None:
            return ()
        path = PurePosixPath(self.lock)
        return str(path), str(path.with_stem(f"{path.stem}-publish"))
