"""What a smoke test came to."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel

from shipway.secrets import redact

INSTALL_ONLY = "(install only)"
"""Stands for the command, where a rehearsal installs a package that has no smoke test."""
SDIST_BUILD = "build a wheel from it"
"""Stands for the command, where an sdist's record repeats the result of its trial."""


Redacted = Annotated[str, AfterValidator(redact)]
"""Free text, which can quote what a program printed."""


class SmokeResult(BaseModel):
    command: str
    status: Literal["passed", "failed", "not run"]
    gpu: bool = False
    where: str | None = None
    reason: Redacted | None = None
    pythons: list[str] = []
    """The Pythons on which a wheel's test ran."""

    @property
    def key(self) -> tuple[str, bool]:
        """One command can be listed both with and without a GPU."""
        return self.command, self.gpu
