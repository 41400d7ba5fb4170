"""What the trials of one package are told."""

import sys
from dataclasses import dataclass
from pathlib import Path

from shipway.pipeline.flags import join
from shipway.pipeline.pins import Pin
from shipway.rule_ids import TRIALS
from shipway.secrets import hide_in_command


@dataclass(frozen=True)
class Settings:
    artifact: str
    """The package's name in reports."""
    arguments: tuple[str, ...]
    """The arguments that name the package to `shipway try`, with the options that change a result."""
    trials: tuple[str, ...] = TRIALS
    commands: tuple[tuple[str, ...], ...] = ()
    requirements: tuple[str, ...] = ()
    """What the commands need beside the package."""
    siblings: tuple[Path, ...] = ()
    against: tuple[Pin, ...] = ()
    external: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    timeout: float = 60
    use_cache: bool = True
    variant: str | None = None
    platform: str | None = None

    def command_for(self, trial: str, python: str | None) -> str:
        options = ["--only", trial, *(["--python", python] if python else [])]
        return join("", hide_in_command(["shipway", "try", *self.arguments, *options]), sys.platform == "win32")
