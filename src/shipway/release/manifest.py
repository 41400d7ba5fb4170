"""manifest.json: what was built, from what, by what, and how it was judged.

Users keep these files. A later release has to read every earlier schema, so new fields need defaults.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from shipway import files
from shipway.errors import UsageError
from shipway.pipeline.cells import Cell, Skipped
from shipway.pipeline.kinds import KINDS, MANIFEST, kind_in_an_output_folder
from shipway.pipeline.planning import Plan
from shipway.pipeline.release import Release
from shipway.pipeline.spec import BuildSpec
from shipway.release.own_files import write_checksums
from shipway.rules.change import Comparison
from shipway.rules.gate import Outcome, judge_trials
from shipway.rules.rule import Finding
from shipway.rules.trial_results import SMOKE, TrialResult, merged_results
from shipway.secrets import hide_in_command, redact
from shipway.sources.record import Source

PUBLISHED = "published"
"""The builder name that is recorded for a cell that an earlier run published and that was not built again."""
ELSEWHERE = "another tool"
"""The builder name that is recorded for a package that shipway did not build."""
_JSON_NAMES = ConfigDict(serialize_by_alias=True, alias_generator=lambda name: name.rstrip("_"))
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


class CellRecord(BaseModel):
    id: str
    status: Literal["built", "failed", "not built", "not selected"]
    builder: str | None = None
    reason: Redacted | None = None
    cached: bool = False
    reused: list[str] = []
    """What the build took from earlier runs, such as the results of its steps, though it was not cached as a whole."""
    unsigned: bool = False
    """Whether the pipeline's signing commands were left out, here or in a cell that this one is made from."""
    notes: list[Redacted] = []
    smoke: list[TrialResult] = []
    trials: list[TrialResult] = []
    was_tried: bool = False
    """Whether each smoke test and trial that the pipeline asks for has a result for these bytes."""
    profile: str | None = None
    """The digest of the profile that the package was optimized with."""
    spec: SpecRecord | None = None
    kept: str | None = None
    """The project's folder in the tree of a failed build, under --keep."""

    @property
    def results(self) -> list[TrialResult]:
        return [*self.smoke, *self.trials]

    @property
    def is_stale(self) -> bool:
        """Return whether an earlier run's cache has gone into the package, which may then not be published."""
        return self.cached or bool(self.reused)

    def with_results(self, further: Iterable[TrialResult], is_rerun: bool = False) -> Self:
        results = merged_results(self.results, further, is_rerun)
        smoke = [result for result in results if result.trial == SMOKE]
        return self.model_copy(update={"smoke": smoke, "trials": [r for r in results if r.trial != SMOKE]})

    def with_outcome(self, status: Literal["failed", "not built"], reason: str) -> Self:
        return self.model_copy(update={"status": status, "reason": redact(reason)})


class FindingRecord(BaseModel):
    """A finding as the JSON report has it. Its other keys are kept, and never read."""

    model_config = ConfigDict(extra="allow")

    rule: str
    severity: Literal["error", "warning", "note"]
    artifact: str


class FileRecord(BaseModel):
    name: str
    """The file's path, relative to the manifest."""
    kind: str
    sha256: str
    size: int
    cell: str
    builder: str
    tools: dict[str, str] = {}
    verdicts: list[dict[str, Any]] = []
    """The JSON report's rows for the binaries in the file."""

    @classmethod
    def of(cls, file: Path, name: str, cell: str, builder: str, tools: dict[str, str] | None = None) -> Self:
        """Describe a file that will have this `name` in the output folder."""
        kind, sha256, size = kind_in_an_output_folder(name).name, files.sha256(file), file.stat().st_size
        return cls(name=name, kind=kind, sha256=sha256, size=size, cell=cell, builder=builder, tools=tools or {})

    @field_validator("name")
    @classmethod
    def _stays_in_the_folder(cls, name: str) -> str:
        if not name or name.startswith("/") or ".." in PurePosixPath(name).parts or "\\" in name or ":" in name:
            raise ValueError(f"{name!r} is not a path inside the folder")
        return name

    @model_validator(mode="after")
    def _is_what_its_name_says(self) -> Self:
        # Otherwise a package could pass for a signature, which the gate does not read.
        if self.kind != kind_in_an_output_folder(self.name).name:
            raise ValueError(f'{self.name} is not a file of the kind "{self.kind}"')
        return self


@dataclass(frozen=True, eq=False)
class _StoredCell(Cell):
    flags: dict[str, list[str]] = field(default_factory=dict)


class StoredPlan(BaseModel):
    """The plan that was built. A later shipway might plan the same pipeline differently."""

    model_config = _JSON_NAMES

    schema_: Literal[1] = 1
    cells: list[_StoredCell]
    skipped: list[Skipped]

    @field_validator("cells")
    @classmethod
    def _of_known_kinds(cls, cells: list[_StoredCell]) -> list[_StoredCell]:
        if unknown := next((cell for cell in cells if cell.kind not in KINDS), None):
            raise ValueError(f'this shipway does not know the kind "{unknown.kind}" of the cell {unknown.id}')
        return cells

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls.model_validate(plan.to_json())

    def restored(self, release: Release) -> Plan:
        cells = tuple(
            Cell(**{key: value for key, value in vars(cell).items() if key != "flags"}) for cell in self.cells
        )
        return Plan(release, cells, tuple(self.skipped), {cell.id: cell.flags for cell in self.cells})


class Gate(BaseModel):
    ok: bool
    summary: dict[str, int]
    findings: list[FindingRecord]
    comparison: Comparison | None = None
    """The comparison with the previous release, if one was given."""


class Manifest(BaseModel):
    model_config = _JSON_NAMES

    schema_: Literal[1] = 1
    shipway: str
    version: str | None = None
    configuration: str
    complete: bool = False
    source: Source
    project_digest: str | None = None
    """A digest of the sources without the pipeline and the workflows. `--only-missing` compares it."""
    pipeline: Release
    pipeline_file: str | None = None
    """The path of the pipeline file, relative to the output folder."""
    plan: StoredPlan
    cells: list[CellRecord]
    files: list[FileRecord]
    gate: Gate | None = None
    """The gate's result, or None until the gate has run."""

    def expanded(self) -> Plan:
        return self.plan.restored(self.pipeline)

    def cell(self, cell_id: str) -> CellRecord:
        return next(cell for cell in self.cells if cell.id == cell_id)

    def built_cells(self) -> list[Cell]:
        with_files = {record.cell for record in self.files}
        return [cell for cell in self.expanded().cells if cell.id in with_files]

    def new_cells(self) -> list[Cell]:
        """Return the built cells that are still to be tested and published."""
        return [cell for cell in self.built_cells() if self.cell(cell.id).builder != PUBLISHED]

    def published_files(self) -> set[str]:
        """Return the names of the files that an earlier run published, in a folder that adds to a release."""
        return {record.name for record in self.files if record.builder == PUBLISHED}

    def package_name(self, cell_id: str) -> str:
        return next((file.name for file in self.files if file.cell == cell_id), cell_id)

    def judged_trials(self) -> Outcome:
        """Return the findings of the recorded smoke tests and trials, with the waivers that hold today."""
        results = [replace(r, artifact=self.package_name(cell.id)) for cell in self.cells for r in cell.results]
        in_names = {file.name: re.search(r"-(\d[^-]*)(-.*\.whl|\.tar\.gz)$", file.name) for file in self.files}
        versions = {name: found[1] if found else str(self.version) for name, found in in_names.items()}
        return judge_trials((), results, self.pipeline, versions=versions)

    def trial_errors(self) -> list[Finding]:
        return [finding for finding in self.judged_trials().findings if finding.severity == "error"]

    def altered_files(self, folder: Path) -> list[str]:
        faults = []
        for record in self.files:
            if not (folder / record.name).is_file():
                faults.append(f"{folder / record.name} is missing")
            elif files.sha256(folder / record.name) != record.sha256:
                faults.append(
                    f"{folder / record.name} has changed since it was built: its hash is not the recorded one"
                )
        return faults

    def save(self, folder: Path) -> None:
        write_checksums(folder, ((record.sha256, record.name) for record in self.files))
        files.write_text(folder / MANIFEST, self.model_dump_json(indent=1) + "\n")


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    if not file.is_file():
        raise UsageError(f"{folder} holds no {MANIFEST}. It is written by `shipway build` and `shipway collect`")
    try:
        return Manifest.model_validate_json(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("schema",):
            raise UsageError(f"{file} was written by a later shipway. Upgrade to read it") from None
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{file} is damaged, or is not a shipway manifest: {where}: {first['msg']}") from None
