"""What every step of building one cell works with."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from shipway import files
from shipway.build import flags
from shipway.build.processes import Log
from shipway.build.staging import Sources
from shipway.pipeline.loading import Release
from shipway.pipeline.planning import Cell
from shipway.pipeline.platforms import PLATFORMS, Platform


@dataclass
class Job:
    cell: Cell
    release: Release
    sources: Sources
    builder: str
    log: Log
    work: Path
    """An empty folder that is this cell's alone."""
    tools: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def project(self) -> Path:
        """The project's folder in this cell's own copy of the sources."""
        return self.sources.stage(self.work / "src", self.log)

    @property
    def platform(self) -> Platform | None:
        return PLATFORMS[self.cell.platform] if self.cell.platform else None

    def folder(self, name: str) -> Path:
        (self.work / name).mkdir(parents=True, exist_ok=True)
        return self.work / name

    def environment(self) -> dict[str, str]:
        # The ceiling keeps git from taking a repository around the cache for the project's.
        own = {"GIT_CEILING_DIRECTORIES": str(self.work), "PWD": str(self.project)}
        if sys.platform == "win32":
            # MSVC's PDB server ends with this cell's processes, so no other cell may share it.
            own |= {"_MSPDBSRV_ENDPOINT_": files.digest(str(self.work))[:16], "VSCMD_SKIP_SENDTELEMETRY": "1"}
        return flags.without_conflicts(flags.inherited_environment() | self.cell.environment | own)
