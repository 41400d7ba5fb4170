"""What a cell is resolved from, and what its build works with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from shipway.child_environment import Role, child_environment
from shipway.host.processes import Log
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.release import Release
from shipway.pipeline.spec import BuildSpec

if TYPE_CHECKING:
    from shipway.sources.staging import Sources

Inputs = Sequence[tuple[Cell, Path]]
"""The earlier cells that a cell needs, each with the path of its package."""


@dataclass(frozen=True)
class BuildRequest:
    cell: Cell
    release: Release
    sources: Sources
    log: Log
    inputs: Inputs = ()
    sdist: Path | None = None
    """An sdist to build from in place of the sources, to prove that it builds."""
    since: float = 0
    """Installed build requirements are used again only if their versions were resolved after this time."""


@dataclass(frozen=True)
class Job:
    """A resolved specification that is being built, with its sources, inputs and log.

    The specification has a digest of each file that the other fields lead to.
    """

    spec: BuildSpec
    sources: Sources
    log: Log
    inputs: Inputs = ()
    sdist: Path | None = None
    since: float = 0
    """Build requirements and results of the steps that are from before this time belong to an earlier run."""
    reuses_steps: bool = True
    """Whether the results of an earlier run's steps may be used."""
    reused: set[str] = field(default_factory=set)
    """What the build has taken from earlier runs. Such a package is built again before it is published."""
    tools: dict[str, str] = field(default_factory=dict)
    """The versions of the requirements that the backend itself asked for."""
    notes: list[str] = field(default_factory=list)
    """Notes for the user and the manifest."""

    @property
    def cell(self) -> Cell:
        return self.spec.cell

    @property
    def release(self) -> Release:
        return self.spec.release

    @property
    def work(self) -> Path:
        return self.spec.work

    @property
    def project(self) -> Path:
        """Return the project's folder in this cell's own copy of the sources."""
        return self.spec.staged_root / self.spec.subfolder

    @property
    def backend_folder(self) -> Path:
        return self.project / (self.cell.build_from or backend_named(self.spec.backend).folder)

    def folder(self, name: str) -> Path:
        (self.work / name).mkdir(parents=True, exist_ok=True)
        return self.work / name

    def environment(self) -> dict[str, str]:
        """Return the build's environment variables.

        They are the specification's, with its recipe applied.
        """
        return self.spec.whole_recipe.applied_to(inherited_by(self.spec))


def inherited_by(spec: BuildSpec) -> dict[str, str]:
    """Return a build's variables before its recipe, with the passed secrets and shell settings that no key has."""
    passed = spec.release.settings.pass_secrets
    inherited = child_environment(Role.BUILD, passed)
    whole = {name: inherited[name] for name in passed if name in inherited and name not in spec.cell.environment}
    return inherited | spec.base_environment | whole
