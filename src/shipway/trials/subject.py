"""What a trial is run on: a package, and all that is known about it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shipway.host.processes import Log
from shipway.machines.installable import Installable
from shipway.pipeline.flags import join
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.pins import Pin
from shipway.pipeline.release import Release
from shipway.pipeline.smoke_cases import Case
from shipway.rules.variant_properties import declared_levels
from shipway.secrets import hide_in_command
from shipway.sources.staging import Sources

Previous = Callable[[Installable, str, Path], Sequence[Path]]
"""A function that returns the previous release's files for a package and a Python, or downloads them to the folder."""


@dataclass(frozen=True)
class Asked:
    """What the command line of `shipway try` asks of the trials of every package."""

    commands: tuple[tuple[str, ...], ...] = ()
    requirements: tuple[str, ...] = ()
    """The requirements that the commands need beside the package."""
    timeout: float = 60
    use_cache: bool = True
    arguments: tuple[str, ...] = ()
    """The options that change a result, as they were typed."""
    benchmarks: tuple[Case, ...] = ()


@dataclass(frozen=True)
class Subject:
    package: Installable
    label: str
    """The package's name in reports."""
    arguments: tuple[str, ...]
    """The arguments that name the package to `shipway try`."""
    asked: Asked
    pythons: tuple[str, ...] = ()
    """The Pythons to try it on. The first that can be had is taken."""
    later_pythons: tuple[str, ...] = ()
    """The further Pythons that a pipeline's wheel serves, the newest first."""
    siblings: tuple[Path, ...] = ()
    """The release's other packages of this kind, which this one may depend on."""
    relatives: tuple[Path, ...] = ()
    """All of the release's wheels that are at hand, for any platform and variant."""
    previous: Previous | None = None
    variant: str | None = None
    platform: str | None = None
    release: Release | None = None
    pipeline: Pipeline | None = None
    """The pipeline of the package's own project, if its checkout is at hand."""
    sources: Callable[[], Sources] | None = None
    against: tuple[Pin, ...] = ()
    image: str | None = None
    """The image of the container that built the package."""
    index_url: str | None = None
    """A rehearsal's index, from which a wheel is installed by name."""
    feed: Path | None = None
    """A rehearsal's NuGet feed."""
    cases: tuple[Case, ...] = ()
    """The pipeline's smoke tests for the package."""
    benchmarks: tuple[Case, ...] = ()
    build: Callable[[Path, Log], tuple[Path, Path]] | None = None
    """For a pipeline's sdist, a function that builds it in a folder, and returns that wheel and the release's own."""
    part: str = ""
    """A word that tells apart the runs of a trial that runs more than once on one platform."""

    @property
    def external(self) -> tuple[str, ...]:
        return self.release.settings.external if self.release else ()

    @property
    def baselines(self) -> tuple[str, ...]:
        stated = self.release.baselines_of(self.variant) if self.release else ()
        return (*stated, *declared_levels(self.package.file.name, self.package.metadata))

    def command_for(self, trial: str, python: str | None) -> str:
        options = [*self.asked.arguments, "--only", trial, *(["--python", python] if python else [])]
        words = ["shipway", "try", *self.arguments, *options]
        if self.build and self.pipeline:
            # `shipway try` would build it without the pipeline's steps and settings.
            words = ["shipway", "release", str(self.pipeline.file), "--dry-run"]
        return join("", hide_in_command(words), sys.platform == "win32")
