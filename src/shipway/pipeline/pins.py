"""A dependency that a variant is built against."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

LINKS = ".shipway-links"
"""The folder, beside the installed dependencies, that has their libraries under the names that a linker looks for."""

ATTESTATIONS = "pypi-attestations==0.0.31"
"""The tool that makes attestations, which shipway installs when it needs it."""


@dataclass(frozen=True)
class Pin:
    """A dependency under `build-against`, with its version and perhaps an index of its own."""

    name: str
    version: str
    index: str | None = None
    is_exact: bool = False
    """Whether this is the exact version that a build got, as opposed to the one that the pipeline states."""

    @property
    def specifier(self) -> str:
        """Return the version specifier: ==2.13.* for a stated series of one or two numbers, or else ==VERSION."""
        is_a_series = not self.is_exact and re.fullmatch(r"\d+(\.\d+)?", self.version)
        return f"=={self.version}.*" if is_a_series else f"=={self.version}"

    @property
    def requirement(self) -> str:
        return f"{self.name}{self.specifier}"

    def located(self, project: Path) -> "Pin":
        """Return the pin with its index as an absolute file URL, if that is a folder relative to the project."""
        is_a_folder = self.index and "://" not in self.index
        return replace(self, index=(project / str(self.index)).resolve().as_uri()) if is_a_folder else self
