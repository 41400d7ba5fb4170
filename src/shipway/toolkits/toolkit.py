"""What shipway has to know about an accelerator's toolkit. The defaults are for one that needs nothing installed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.runners import Version
from shipway.pipeline.spec import Container, Toolchain


@dataclass(frozen=True)
class LocalToolkit:
    programs: dict[str, str] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)
    with_msvc: Recipe | None = None
    """The settings to add to MSVC's developer prompt, or None if the toolkit needs no such prompt."""
    newest_msvc: Version | None = None


class CiJob(NamedTuple):
    """The facts about a CI job that decide whether a toolkit can work in it."""

    hosted_label: str | None
    """The label of the hosted runner, or None for a self-hosted runner."""
    in_container: bool
    sets_toolkit_up: bool
    own_settings: str
    """The project's own cibuildwheel settings, as text."""


class Toolkit:
    """The way to find or install one accelerator's compiler and SDK: here, in a container and in CI."""

    gpu_probe: tuple[str, ...] = ()
    """A command that prints "GPU" on a machine that has one."""

    def obstacle(self, cell: Cell) -> str | None:
        """Return why this machine cannot provide the toolkit for a cell, or None if it can."""
        return None

    def cross_obstacle(self, cell: Cell, build_files: bytes) -> str | None:
        """Return why the cross builder cannot build a cell, or None. `build_files` is its main build files' text."""
        return f"the cross builder has no SDK for {cell.accelerator}" if cell.accelerator else None

    def on_this_machine(self, cell: Cell, sources: Iterable[Path], log: Log) -> LocalToolkit:
        """Find or fetch the toolkit for a cell, and return its programs and the settings that point a build at it."""
        return LocalToolkit()

    def in_container(self, cell: Cell, usual_image: str, sources: Iterable[Path], log: Log) -> tuple[Container, Recipe]:
        """Return a container that has the toolkit, and the settings that point a build at it there."""
        return Container(usual_image), Recipe()

    def version_for(self, cell: Cell, toolchain: Toolchain) -> str | None:
        """Return the version of the toolkit in a cell's toolchain, if that is known before the build."""
        return None

    def newest_msvc(self, version: str) -> Version | None:
        """Return the newest MSVC that a version of the toolkit accepts, or None if any will do."""
        return None

    def ci_version(self, cell: Cell) -> str:
        """Return the version that a CI job has to set up, unless a container or the user's own runner has one."""
        return ""

    def ci_lack(self, cell: Cell, job: CiJob) -> str | None:
        """Return why a CI job has no toolkit for a cell, unless the user installs one, or None."""
        return None

    def ci_faults(self, cell: Cell, job: CiJob) -> Iterable[str]:
        """Return the reasons why a cell is sure to fail in this CI job, each with what would work."""
        return ()

    def hidden_from(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return an environment in which a test does not find this machine's toolkit."""
        return dict(environment)
