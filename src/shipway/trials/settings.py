"""The settings for the trials of one package."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from shipway.pipeline.flags import join
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.pins import Pin
from shipway.rule_ids import TRIALS
from shipway.secrets import hide_in_command


@dataclass(frozen=True)
class Settings:
    """The options for one package's trials: which to run, what to install beside it, and how to report it."""

    artifact: str
    """The package's name in reports."""
    arguments: tuple[str, ...]
    """The arguments that name the package to `shipway try`, with the options that change a result."""
    trials: tuple[str, ...] = TRIALS
    commands: tuple[tuple[str, ...], ...] = ()
    requirements: tuple[str, ...] = ()
    """The requirements that the commands need beside the package."""
    siblings: tuple[Path, ...] = ()
    against: tuple[Pin, ...] = ()
    external: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    timeout: float = 60
    use_cache: bool = True
    variant: str | None = None
    platform: str | None = None
    nuget_folder: Path = field(default_factory=Path.cwd)
    """The folder whose nuget.config and global.json apply to a NuGet package."""
    imports: Mapping[str, str] = field(default_factory=dict)
    never_called: tuple[str, ...] = ()
    """Patterns for the entry points that the pipeline's waivers let a library lack."""

    def for_dotnet(self, pipeline: Pipeline | None) -> "Settings":
        """Return these settings with the pipeline's NuGet folder, import names and waived entry points added."""
        if pipeline is None or (dotnet := pipeline.release.settings.dotnet) is None:
            return self
        waivers = (waiver for waiver in pipeline.release.settings.waivers if waiver.rule == "native-exports")
        return replace(
            self,
            nuget_folder=(pipeline.project_folder / dotnet.project).parent,
            imports=dotnet.imports,
            never_called=tuple(symbol for waiver in waivers for symbol in waiver.symbol or ()),
        )

    def command_for(self, trial: str, python: str | None) -> str:
        """Return the `shipway try` command line that repeats one trial, with secrets hidden."""
        options = ["--only", trial, *(["--python", python] if python else [])]
        return join("", hide_in_command(["shipway", "try", *self.arguments, *options]), sys.platform == "win32")
