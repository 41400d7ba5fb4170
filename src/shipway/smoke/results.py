"""What a smoke test came to."""

from typing import Literal

from pydantic import BaseModel

INSTALL_ONLY = "(install only)"
"""Stands for the command, where a rehearsal installs a package that has no smoke test."""


class SmokeResult(BaseModel):
    command: str
    status: Literal["passed", "failed", "not run"]
    gpu: bool = False
    where: str | None = None
    reason: str | None = None

    @property
    def key(self) -> tuple[str, bool]:
        """One command can be listed both with and without a GPU."""
        return self.command, self.gpu
