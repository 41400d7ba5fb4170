"""Build one cell, or find it in the cache."""

from dataclasses import dataclass
from pathlib import Path

import shipway
from shipway import files
from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.host import cache, tools
from shipway.host.environment import relevant_environment
from shipway.host.processes import Log
from shipway.packages.kind import Inputs
from shipway.packages.signing import sign_packages
from shipway.pipeline.cells import Cell, SdistCell, WheelCell
from shipway.pipeline.loading import Release
from shipway.registries import PACKAGE_KINDS
from shipway.release.products import Product, find_product, keep_product
from shipway.sources.staging import Sources


@dataclass(frozen=True)
class CellBuilder:
    release: Release
    sources: Sources
    scratch: Path | None
    """Where products go when the cache is bypassed."""

    def build(self, cell: Cell, builder: str, log: Log, inputs: Inputs) -> tuple[Product, bool]:
        """Also returns whether the cache had it."""
        kind = PACKAGE_KINDS.get(cell.kind)
        toolset = kind.toolset(cell, builder, self.sources, log)
        programs = {name: tools.version_of(path) for name, path in toolset.programs.items()}
        versions = {"shipway": shipway.__version__, **programs, **toolset.versions}
        key = self._key(cell, builder, toolset, versions, inputs)
        with cache.workspace(f"{self.release.project.name}-{cell.id}", log) as work:
            if self.scratch is None and (product := find_product(key)):
                return product, True
            job = Job(cell, self.release, self.sources, builder, log, work, versions)
            made = kind.make(job, inputs)
            signatures = sign_packages(job, made)
            folder = (self.scratch or cache.root() / "cells") / key
            return keep_product(folder, made, signatures, job.tools, job.notes), False

    def _key(self, cell: Cell, builder: str, toolset: Toolset, versions: dict[str, str], inputs: Inputs) -> str:
        settings = self.release.settings
        variant = settings.variants.get(cell.variant or "")
        shared = settings.model_dump(include={"symbols", "sign", "external"})
        if not isinstance(cell, WheelCell | SdistCell):
            shared |= settings.model_dump(include={"dotnet"})
        # A signing command can name a certificate or a script that is no source file.
        words = [*(settings.sign.binaries or ()), *(settings.sign.packages or ())] if settings.sign else []
        named = (self.sources.root / self.sources.project / word for word in words)
        read = [files.sha256(file) for file in (*(package for _, package in inputs), *named) if file.is_file()]
        asked = [vars(cell), variant and (variant.dependencies, variant.cuda), shared, relevant_environment()]
        toolchain = [builder, versions, [(path, Path(path).stat().st_mtime_ns) for path in toolset.programs.values()]]
        # A package's notes depend on what git tracks and ignores.
        noted = self.sources.tracked if isinstance(cell, SdistCell) else self.sources.ignored_modules
        sources = [self.sources.build_key, noted]
        return files.digest([sources, read, asked, toolchain, cache.own_code()])[:32]
