"""The result of a smoke test."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel

from shipway.secrets import redact

INSTALL_ONLY = "(install only)"
"""The text shown in place of a command, where a rehearsal installs a package that has no smoke test."""
SDIST_BUILD = "build a wheel from it"
"""The text shown in place of a command, where an sdist's record repeats the result of its trial."""


Redacted = Annotated[str, AfterValidator(redact)]
"""Free text from which secrets are removed, since it can quote what a program printed."""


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
        """Return the command and the GPU flag, which identify the test.

        A command can be listed with and without a GPU.
        """
        return self.command, self.gpu
