"""The functions `load`, `plan` and `check`, through which Python programs use shipway."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shipway import report
from shipway.errors import PipelineError as PipelineError
from shipway.errors import ShipwayError as ShipwayError
from shipway.pipeline import loading
from shipway.pipeline.cells import Cell as Cell
from shipway.pipeline.cells import Skipped as Skipped
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.release.proving.checking import gate_for, waivers_in
from shipway.report.json import document
from shipway.rules.gate import Outcome
from shipway.rules.rule import Finding

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class BinaryVerdict:
    """The gate's verdict on whether one kind of code, in one architecture slice of one file, is optimized."""

    artifact: str
    path: str
    format: str
    arch: str
    code: str
    verdict: str
    evidence: str


@dataclass(frozen=True)
class CheckResult:
    """The result of `check`: whether the gate passed, its verdict on each binary, and its findings."""

    ok: bool
    exit_status: int
    binaries: tuple[BinaryVerdict, ...]
    findings: tuple[Finding, ...]
    _outcome: Outcome = field(repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        """Return the document that `shipway check --format json` prints."""
        return document(self._outcome)

    def render(self, format: str = "text") -> str:
        """Return the report as text, json, sarif, junit, github, markdown or html."""
        return report.render(self._outcome, format)


def load(pipeline: FilePath | Pipeline) -> Pipeline:
    """Read and validate a pipeline file. Raises PipelineError, with the file, line and column of each fault."""
    return pipeline if isinstance(pipeline, Pipeline) else loading.load(pipeline)


def plan(pipeline: FilePath | Pipeline) -> Plan:
    """Return the cells (the things to build) that a pipeline expands to. No process is started."""
    return load(pipeline).plan


def check(
    paths: FilePath | Iterable[FilePath],
    *,
    pipeline: FilePath | Pipeline | None = None,
    waivers: FilePath | None = None,
    strict: bool = False,
    progress: Callable[[str, float], None] | None = None,
    previous: FilePath | Iterable[FilePath] | None = None,
) -> CheckResult:
    """Run the gate on wheels, NuGet packages, bare binaries and folders.

    A file that cannot be read gives a finding, not an exception. `progress` is called, from any thread, with the
    name of the file in hand and the share of all bytes that has been read. `previous` names the files of the previous
    release.
    """
    release = load(pipeline).release if pipeline is not None else None
    stated = waivers_in(None if waivers is None else Path(waivers))
    outcome = gate_for(_paths(paths), release, strict, () if previous is None else _paths(previous), progress)(stated)
    binaries = tuple(
        BinaryVerdict(
            row.package.artifact.name,
            *(row.binary.path, row.binary.format, row.binary.arch),
            *(row.code, row.facts.verdict, row.facts.evidence),
        )
        for row in outcome.rows()
    )
    return CheckResult(outcome.ok, outcome.exit_status, binaries, outcome.findings, outcome)


def _paths(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    """Return one path, or several, as a list of Paths."""
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
