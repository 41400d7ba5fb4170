"""The settings under `ci`."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Scalar, Text
from shipway.pipeline.model.publishing import NuGetFeed, PythonIndex, VariantPublish
from shipway.pipeline.model.section import Section, Selector
from shipway.pipeline.placeholders import SECRET

LockFile = Annotated[fields.RelativePath, Field(pattern=r"^(\./)?[\w.][\w./-]*$")]
InputName = Annotated[str, Field(pattern=r"^[\w-]+$")]


class Nightly(Section):
    """The schedule and the destinations of nightly builds, which never go where releases go."""

    schedule: fields.Schedule | None = None
    """CI builds a nightly on this cron schedule, in UTC."""
    pypi: PythonIndex | None = None
    """Nightly wheels are published to this Python index."""
    nuget: NuGetFeed | None = None
    """Nightly NuGet packages are published to this feed."""
    variants: dict[fields.VariantName, VariantPublish] = {}
    """The variants that are named here publish their nightlies to indexes of their own."""
    environment: Text = "nightly"
    """The job that publishes nightlies runs in this GitHub Actions environment, and gets its secrets."""
    branch: Text = "main"
    """Azure Pipelines builds nightlies from this git branch. GitHub Actions always uses the default branch."""


class JobStep(Section):
    """A step of the project's own in a CI job."""

    name: Text | None = None
    """The CI service shows this name for the step."""
    run: Text | None = None
    """The step runs this bash script. A step has either `run` or `uses`."""
    uses: Annotated[str, Field(pattern=r"^[\w./@:-]+$")] | None = None
    """The step runs this GitHub action. Azure does not support it."""
    with_: dict[InputName, Scalar] = {}
    """These inputs are passed to the action. {secret:NAME} stands for a secret of the CI service."""
    env: dict[fields.VariableName, Scalar] = {}
    """These environment variables are set for the step. {secret:NAME} stands for a secret of the CI service."""

    @model_validator(mode="after")
    def _check_run_or_uses(self) -> Self:
        """Require either `run`, or `uses` with its inputs, and refuse a secret inside a script."""
        if (self.run is None) == (self.uses is None) or (self.run and self.with_):
            raise ValueError('a step has either "run", or "uses" and its "with"')
        if SECRET.search(self.run or ""):
            raise ValueError('a secret cannot stand in a script. Put it into a variable under "env", and use that')
        return self

    @property
    def takes_secrets(self) -> bool:
        """Return whether any of the step's inputs or variables refers to a {secret:NAME}."""
        return any(map(SECRET.search, (*self.with_.values(), *self.env.values())))


class WorkflowStep(JobStep, Selector):
    """A CI step that runs before the build, in the jobs whose cells it selects."""


class JobSettings(Section):
    """The variables, steps and rights that the project adds to one kind of CI job."""

    env: dict[fields.VariableName, Scalar] = {}
    """These environment variables are set for all of the job's steps.

    {secret:NAME} stands for a secret of the CI service.
    """
    before: Many[JobStep] = ()
    """These steps run after the checkout, before shipway is installed."""
    after: Many[JobStep] = ()
    """These steps run last, if the job has succeeded."""
    id_token: bool = False
    """If true, the job may ask GitHub for an OIDC token, as a cloud login does."""


class ExtraJob(Section):
    """A CI job of the project's own. Publishing waits for it, and it gets nothing with which to publish."""

    steps: Many[JobStep] = ()
    """These steps run after the checkout. A job has either `steps` or a `workflow`."""
    runners: Many[Many[Text]] = ()
    """The steps run once on each of these runners. Each is a label, or a list of labels. The default is Linux."""
    env: dict[fields.VariableName, Scalar] = {}
    """These environment variables are set for all of the job's steps."""
    workflow: Annotated[str, Field(pattern=r"^\$?[\w./@-]+$")] | None = None
    """The job calls this reusable GitHub workflow, such as ./.github/workflows/tests.yml. Azure does not support it."""
    with_: dict[InputName, Scalar] = {}
    """These inputs are passed to the workflow."""
    secrets: Many[fields.VariableName] = ()
    """These secrets are passed to the workflow, and no others."""
    needs: Literal["plan", "collect", "publish"] = "plan"
    """The job runs after this one. After collect or publish, its steps find the packages in dist/."""
    required: bool = True
    """If false, publishing does not wait for the job. It never waits for one that needs publish."""

    @model_validator(mode="after")
    def _check_steps_or_workflow(self) -> Self:
        of_steps = self.steps or self.runners or self.env
        if not (self.steps or self.workflow) or (of_steps and (self.workflow or self.with_ or self.secrets)):
            raise ValueError('a job has either "steps", "runners" and "env", or a "workflow", "with" and "secrets"')
        if any(map(SECRET.search, self.with_.values())):
            raise ValueError('GitHub allows no secret among the inputs of a workflow. Name it under "secrets"')
        return self


class Triggers(Section):
    """The events that start the workflow."""

    publish: fields.ReleaseEvent = "tag"
    """A release is published when its tag is pushed, when its GitHub release is published, or by a manual run on it."""
    pull_requests: Many[Text] | None = None
    """Pull requests into these branches are rehearsed. The default is every branch."""
    paths: Many[Text] = ()
    """A pull request is rehearsed only if it changes a file that matches these patterns."""
    pushes: Many[Text] = ()
    """Pushes to these branches are rehearsed."""
    schedule: fields.Schedule | None = None
    """The release is rehearsed on this cron schedule, in UTC."""
    merge_queue: bool = False
    """If true, what enters GitHub's merge queue is rehearsed."""


class Environment(Section):
    """The GitHub environment from which releases are published."""

    shorthand = "name"
    name: Text = "release"
    """This is the environment's name in the GitHub repository."""
    url: Text | None = None
    """GitHub shows this address as the link of each deployment to the environment."""


class Site(Section):
    """The git branch that keeps the static indexes, and where CI checks it out."""

    folder: Annotated[fields.RelativePath, Field(pattern=r"^(\./)?\w[\w-]*(/\w[\w.-]*)*/?$")] = "site"
    """CI checks the branch out into this folder. Every static index has to lie in it."""
    branch: Annotated[str, Field(pattern=r"^\w[\w./-]*$")] = "gh-pages"
    """CI adds to the static indexes on this branch, and pushes it."""


class ContinuousIntegration(Section):
    """The settings for the workflows that `shipway ci` generates."""

    install: Many[Text] | None = None
    """A runner passes these arguments to `pip install` to get shipway. Give a URL or a path, as it is on no index."""
    gpu_runner: Many[Text] | None = None
    """Smoke tests that need a GPU run on the Linux x86-64 runner with these labels. On Azure, give its pool's name."""
    secrets: Many[fields.VariableName] = ()
    """The signing commands get these secrets in their environment. No other command gets them."""
    tags: Annotated[str, Field(pattern=r"^[\w./-]*\*$")] = "v*"
    """Pushing a tag that matches this pattern publishes a release. Write a prefix, and * for the version."""
    triggers: Triggers = Triggers.model_construct()
    """These events start a release or a rehearsal."""
    timeout: int = Field(360, gt=0, le=360)
    """Each job may run for this many minutes."""
    before: Many[WorkflowStep] = ()
    """These steps of your own run before the build, in each build job that they select."""
    environment: Environment | None = None
    """Releases are published from this GitHub environment. The default is named release."""
    repository: Annotated[str, Field(pattern=r"^[\w./ -]+$")] | None = None
    """The workflow publishes only when it runs in this repository, written as OWNER/NAME.

    By default it publishes in any repository that is not a fork on GitHub.
    """
    nightly: Nightly | None = None
    """These settings say when nightlies are built, and where they are published."""
    site: Site | None = None
    """These settings name the branch that keeps the static indexes, and the folder for its checkout."""
    group_pythons: bool | None = None
    """If true, a variant's cells share a build job for each kind of runner. If false, each cell has its own job.

    By default they share one, unless they are built for a GPU or against a dependency.
    """
    jobs: dict[fields.JobName, JobSettings] = {}
    """Each entry adds your own steps, variables and secrets to the job of that name. "all" stands for every job."""
    extra_jobs: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]*$")], ExtraJob] = {}
    """Each entry is a job of your own, such as the tests of your C++ code."""
    checkout: dict[Literal["token", "ssh-key"], Text] = {}
    """GitHub Actions checks out private submodules with this token or SSH key. Write it as {secret:NAME}."""
    lock: LockFile | Literal[False] | None = None
    """This lock file, relative to the repository, pins by hash all that the jobs install. With false, nothing does.

    `shipway ci` writes it. The default is ci/shipway.txt for release.yml, and ci/shipway.NAME.txt for NAME.yml.
    """

    @field_validator("lock", mode="plain", json_schema_input_type=LockFile | bool | None)
    @classmethod
    def _file_or_false(cls, value: Any) -> Any:
        """Accept false, and true for the default, which a pipeline gives as text. Otherwise require a path."""
        words = dict.fromkeys(("false", "no", "off"), False) | dict.fromkeys(("true", "yes", "on"))
        word = str(value).lower()
        return words[word] if word in words else TypeAdapter(LockFile).validate_python(value)

    @field_validator("checkout")
    @classmethod
    def _names_secrets(cls, inputs: dict[str, str]) -> dict[str, str]:
        """Require each checkout credential to be a {secret:NAME} reference, and not the secret itself."""
        if not all(map(SECRET.fullmatch, inputs.values())):
            raise ValueError('name a secret of the CI service here, as "{secret:NAME}"')
        return inputs

    def job(self, name: str) -> JobSettings:
        """Return what the project adds to a job, together with what it adds to all jobs."""
        every = self.jobs.get("all", JobSettings())
        own = self.jobs.get(name, JobSettings())
        merged = {"env": every.env | own.env, "before": every.before + own.before, "after": own.after + every.after}
        return own.model_copy(update=merged | {"id_token": every.id_token or own.id_token})

    @property
    def own_steps(self) -> list[JobStep]:
        """Return every CI step that the project adds, under `ci.before`, `ci.jobs` and `ci.extra-jobs`."""
        added = (step for job in self.jobs.values() for step in (*job.before, *job.after))
        return [*self.before, *added, *(step for job in self.extra_jobs.values() for step in job.steps)]

    @property
    def secret_variables(self) -> list[str]:
        """Return the names of the jobs' variables that hold a secret, which shipway then hides in its logs."""
        return [name for job in self.jobs.values() for name, value in job.env.items() if SECRET.search(value)]

    def lock_files(self, pipeline_name: str) -> tuple[str, ...]:
        """Return the lock file, and the smaller one for the jobs that publish. With `lock: false`, return nothing."""
        if self.lock is False:
            return ()
        # Two pipelines of a repository may install different things.
        usual = "ci/shipway.txt" if pipeline_name == "release" else f"ci/shipway.{pipeline_name}.txt"
        path = PurePosixPath(self.lock or usual)
        return str(path), str(path.with_stem(f"{path.stem}-publish"))
