"""A pipeline and its project, as one command sees them."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from shipway.errors import UsageError
from shipway.pipeline.loading import Pipeline, load
from shipway.pipeline.nightly import as_nightly
from shipway.pipeline.planning import Plan
from shipway.release.manifest import Manifest
from shipway.sources.staging import Sources, read_sources


@dataclass(frozen=True)
class Checkout:
    """A pipeline and the output folder for it. Its sources are read once."""

    pipeline: Pipeline
    folder: Path

    @property
    def plan(self) -> Plan:
        return self.pipeline.plan

    @cached_property
    def sources(self) -> Sources:
        return read_sources(self.pipeline, self.folder)

    @property
    def pipeline_file(self) -> str | None:
        """Return the pipeline file's path relative to the output folder, or None if it is on another drive."""
        with suppress(ValueError):
            return Path(os.path.relpath(self.pipeline.file.resolve(), self.folder.resolve())).as_posix()
        return None


def checkout_of(manifest: Manifest, folder: Path, pipeline: Pipeline) -> Checkout:
    """Return the checkout from which an output folder was built. Raise UsageError if that is not this pipeline's."""
    as_built = replace(pipeline, release=as_nightly(pipeline.release, manifest.pipeline.nightly))
    if not as_built.release.is_same_as(manifest.pipeline):
        raise UsageError(f"{folder} was not built from {pipeline.file} as it is now")
    return Checkout(as_built, folder)


def recorded_checkout(manifest: Manifest, folder: Path) -> Checkout | None:
    """Return the checkout whose pipeline the manifest names or lies at the usual place, unless that has changed."""
    recorded = [folder.resolve() / manifest.pipeline_file] if manifest.pipeline_file else []
    for file in (*recorded, Path("pipelines", "release.yml")):
        with suppress(UsageError, OSError, ValueError):
            return checkout_of(manifest, folder, load(Path(os.path.relpath(file))))
    return None
