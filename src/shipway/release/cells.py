"""Build one cell, or find it in the cache."""

import os
from dataclasses import dataclass
from pathlib import Path

import shipway
from shipway import files
from shipway.builders.builder import Toolset
from shipway.builders.job import Job, Shared
from shipway.host import cache, tools
from shipway.host.environment import relevant_environment
from shipway.host.processes import Log
from shipway.packages.kind import Inputs
from shipway.packages.signing import sign_packages
from shipway.pipeline.cells import Cell, SdistCell, WheelCell
from shipway.pipeline.loading import Release
from shipway.registries import PACKAGE_KINDS
from shipway.release.cell_cache import Product, find_product, keep_product
from shipway.sources.staging import Sources


@dataclass(frozen=True)
class CellBuilder:
    release: Release
    sources: Sources
    scratch: Path | None
    """Where products go when the cache is bypassed."""

    def of_variant(self, variant: str | None) -> "CellBuilder":
        return CellBuilder(
            self.release.of_variant(variant), self.sources.at(self.release.folder_of(variant)), self.scratch
        )

    def build(
        self, cell: Cell, builder: str, log: Log, inputs: Inputs, sdist: Path | None = None
    ) -> tuple[Product, bool]:
        """Also returns whether the cache had it. `sdist` is built in place of the sources."""
        kind = PACKAGE_KINDS.get(cell.kind)
        toolset = kind.toolset(cell, builder, self.sources, log)
        programs = {name: tools.version_of(path) for name, path in toolset.programs.items()}
        versions = {"shipway": shipway.__version__, **programs, **toolset.versions}
        key = self._key(cell, builder, toolset, versions, [*(package for _, package in inputs), *filter(None, [sdist])])
        with cache.workspace(f"{self.release.project.name}-{cell.id}", log) as work:
            if self.scratch is None and (product := find_product(key)):
                return product, True
            job = Job(
                cell,
                self.release,
                self.sources,
                builder,
                log,
                work,
                versions,
                shared=self._shared(toolset),
                sdist=sdist,
            )
            made = kind.make(job, inputs)
            signatures = sign_packages(job, made)
            folder = (self.scratch or cache.root() / "cells") / key
            return keep_product(folder, made, signatures, job.tools, job.notes), False

    def _shared(self, toolset: Toolset) -> Shared:
        key = files.digest([self.sources.build_key, _stamps(toolset), relevant_environment(), cache.own_code()])
        caches_compilers = self.scratch is None and not os.environ.get("SHIPWAY_NO_COMPILER_CACHE")
        return Shared(self.scratch or cache.root() / "cells", key, caches_compilers)

    def _key(self, cell: Cell, builder: str, toolset: Toolset, versions: dict[str, str], inputs: list[Path]) -> str:
        settings = self.release.settings
        variant = settings.variants.get(cell.variant or "")
        shared = settings.model_dump(include={"symbols", "sign", "external"})
        if not isinstance(cell, WheelCell | SdistCell):
            shared |= settings.model_dump(include={"dotnet", "variants"})
        # A signing command can name a certificate or a script that is no source file.
        words = [*(settings.sign.binaries or ()), *(settings.sign.packages or ())] if settings.sign else []
        named = (self.sources.root / self.sources.project / word for word in words)
        read = [files.sha256(file) for file in (*inputs, *named) if file.is_file()]
        own = variant and variant.model_dump(
            include={"dependencies", "replace_dependencies", "cuda", "local", "project"}
        )
        asked = [
            vars(cell),
            own,
            self.release.nightly,
            self.release.steps(cell.variant, cell.platform),
            shared,
            relevant_environment(),
        ]
        toolchain = [builder, versions, _stamps(toolset), toolset.key]
        # A package's notes depend on what git tracks and ignores.
        noted = self.sources.tracked if isinstance(cell, SdistCell) else self.sources.ignored_modules
        sources = [self.sources.build_key, noted]
        return files.digest([sources, read, asked, toolchain, cache.own_code()])[:32]


def _stamps(toolset: Toolset) -> list[tuple[str, int]]:
    return [(path, Path(path).stat().st_mtime_ns) for path in toolset.programs.values()]
