"""Build one cell, or find it in the cache."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from functools import cache as memoised
from importlib.metadata import version as installed_version
from pathlib import Path

import shipway
from shipway import files
from shipway.build import cache, flags, tools
from shipway.build.cache import Product
from shipway.build.environments import Backend, build_environment, installed_versions, static_requirements
from shipway.build.job import Job
from shipway.build.processes import Log
from shipway.build.staging import Sources
from shipway.pipeline.loading import Release
from shipway.pipeline.planning import Cell, Plan
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.versions import nuget_version

_REPAIR_TOOLS = {"darwin": "delocate", "win32": "delvewheel"}


@dataclass(frozen=True)
class CellBuilder:
    plan: Plan
    sources: Sources
    scratch: Path | None
    """Where products go when the cache is bypassed."""

    def build(self, cell: Cell, builder: str, log: Log, inputs: Mapping[str, Path]) -> tuple[Product, bool]:
        """`inputs` has the package of each cell that this one needs. Also returns whether the cache had it."""
        programs = self._programs(cell, builder, log)
        versions = self._versions(cell, builder, programs, log)
        key = self._key(cell, builder, programs, versions, inputs)
        with cache.workspace(f"{self.plan.release.project.name}-{cell.id}", log) as work:
            if self.scratch is None and (product := cache.find_product(key)):
                return product, True
            job = Job(cell, self.plan.release, self.sources, builder, log, work, versions)
            made = self._make(job, inputs)
            return cache.keep_product((self.scratch or cache.root() / "cells") / key, made, job.tools, job.notes), False

    def _make(self, job: Job, inputs: Mapping[str, Path]) -> list[Path]:
        # Imported here, so that a run that finds everything in the cache stays quick.
        from shipway.build import dotnet, local_builders, nuget, review, signing, wheels

        if job.cell.kind == "wheel":
            made = wheels.build_wheel(job)
            job.notes += review.review_wheel(job) if job.platform else ()
        elif job.cell.kind == "sdist":
            made = [local_builders.build_sdist(job)]
            job.notes += review.review_sdist(job, made[0])
        elif job.cell.needs:
            sources = {PLATFORMS[c.platform]: inputs[c.id] for c in self.plan.cells if c.id in inputs and c.platform}
            made = nuget.pack_native(job, inputs["nuget-managed"], sources)
        else:
            made = dotnet.pack_managed(job, nuget_version(self.version(job.log)))
        signing.sign_packages(job, made)
        return [*made, *sorted(extra for file in made for extra in file.parent.glob(f"{file.name}.*"))]

    def version(self, log: Log) -> str:
        """The project's version. The backend is asked for a dynamic one."""
        return self.plan.release.project.version or ask_backend("Version", self.plan.release, self.sources, log)

    def _programs(self, cell: Cell, builder: str, log: Log) -> dict[str, str]:
        programs: dict[str, str | None] = {}
        if builder == "dotnet":
            programs["dotnet"] = tools.dotnet(log)
        if cell.platform and not (builder == "cibuildwheel" and PLATFORMS[cell.platform].os == "linux"):
            compilers = {"cc": tools.compiler(), "c++": tools.compiler("CXX"), "ld": tools.which("ld")}
            programs |= {"zig": tools.zig()} if builder == "cross" else compilers
            programs |= {name: tools.which(name) for name in ("cmake", "ninja")}
            programs["nvcc"] = tools.nvcc() if cell.accelerator == "cuda" else None
            programs["rustc"] = (
                tools.which("rustc") if any(n.endswith("Cargo.toml") for n in self.sources.hashes) else None
            )
            programs["dsymutil"] = tools.dsymutil() if PLATFORMS[cell.platform].os == "macos" else None
        return {name: program for name, program in programs.items() if program}

    def _versions(self, cell: Cell, builder: str, programs: dict[str, str], log: Log) -> dict[str, str]:
        versions = {"shipway": shipway.__version__, **{name: tools.version_of(path) for name, path in programs.items()}}
        packages = ["cibuildwheel"] if builder == "cibuildwheel" else []
        if builder in ("host", "cross"):
            python = tools.python_for(cell.python, cell.abi) or tools.this_python()
            requirements = static_requirements(self.sources.root / self.sources.project)
            versions |= {"python": python.full_version} | installed_versions(
                build_environment(python, requirements, log)
            )
            packages = [
                "build",
                *[_REPAIR_TOOLS.get(sys.platform, "auditwheel")] * bool(builder == "host" and cell.platform),
            ]
        return versions | {name: installed_version(name) for name in packages}

    def _key(
        self, cell: Cell, builder: str, programs: dict[str, str], versions: dict[str, str], inputs: Mapping[str, Path]
    ) -> str:
        settings = self.plan.release.settings
        variant = settings.variants.get(cell.variant or "")
        shared = settings.model_dump(include={"symbols", "sign", "external", *["dotnet"] * (cell.kind == "nuget")})
        # A signing command can name a certificate or a script that is no source file.
        words = [*(settings.sign.binaries or ()), *(settings.sign.packages or ())] if settings.sign else []
        named = (self.sources.root / self.sources.project / word for word in words)
        read = [files.sha256(file) for file in (*inputs.values(), *named) if file.is_file()]
        asked = [vars(cell), variant and (variant.dependencies, variant.cuda), shared, flags.relevant_environment()]
        toolchain = [builder, versions, [(path, Path(path).stat().st_mtime_ns) for path in programs.values()]]
        # The notes on an sdist depend on what git tracks.
        sources = [self.sources.build_key, cell.kind == "sdist" and self.sources.tracked]
        return files.digest([sources, read, asked, toolchain, _own_code()])[:32]


def ask_backend(field: str, release: Release, sources: Sources, log: Log) -> str:
    """A field of the project's metadata."""
    remembered = cache.root() / "cells" / f"metadata-{files.digest([sources.build_key, flags.relevant_environment()])}"
    if not remembered.is_file():
        with cache.workspace(f"{release.project.name}-metadata", log) as work:
            job = Job(Cell("metadata", "sdist", release.project.name, ""), release, sources, "host", log, work)
            folder = Backend(job.project, tools.this_python(), log, job.environment()).build("metadata", work)
            files.copy(folder / "METADATA", remembered)
    return str(BytesHeaderParser().parsebytes(remembered.read_bytes())[field])


@memoised
def _own_code() -> str:
    """Installed from git, shipway changes without a new version."""
    return files.digest(
        [files.sha256(file) for file in sorted(Path(__file__).parent.rglob("*.*")) if file.suffix != ".pyc"]
    )
