"""From a libraries cell to its archive."""

import json
import posixpath
import re
from dataclasses import replace
from importlib.resources import files as package_files
from pathlib import Path

from shipway import files
from shipway.builders import before
from shipway.builders.job import Job
from shipway.builders.metadata import project_version
from shipway.packages.signing import sign_binaries
from shipway.packages.wheel.repair import bundle_from_prefix, repair
from shipway.packages.wheel.retargeting import retarget
from shipway.packages.wheel.review import review_wheel
from shipway.packages.wheel.symbols import pack_symbols, place_symbols
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.cells import CarrierCell
from shipway.pipeline.kinds import KINDS
from shipway.registries import BUILDERS

_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "carrier"\nbackend-path = ["."]\n'


def make_libraries(job: Job[CarrierCell]) -> list[Path]:
    builder = BUILDERS.get(job.builder)
    version = job.release.as_nuget_version(project_version(job.release, job.sources, job.log))
    job.stage_sources()
    job = replace(job, prefix=before.prefix_for(job))
    job = before.with_placeholders_filled(job, *builder.places(job))
    builder.run_steps(job)
    _write_carrier(job)
    raw = builder.build(job)
    tree = WheelTree(raw.file, job.folder("tree"))
    if raw.needs_retargeting:
        bundle_from_prefix(tree, job)
        retarget(tree, job)
    place_symbols(tree, job)
    if raw.needs_repair:
        tree = repair(tree, job)
    sign_binaries(job, (file for file, _ in tree.images()))
    job.note(review_wheel(job))
    wheel = tree.pack(job.folder("out"))
    stem = f"{job.cell.name}.{version}.{job.cell.target.runtime_id}"
    return [wheel.rename(wheel.with_name(f"{stem}{KINDS['libraries'].suffix}")), *pack_symbols(job, stem)]


def _write_carrier(job: Job[CarrierCell]) -> None:
    dotnet = job.release.settings.dotnet
    settings = {
        "source": posixpath.join("..", str(dotnet and dotnet.cmake)),
        "name": re.sub(r"\W+", "_", job.cell.name).lower(),
        "platform": job.cell.target.python_platform,
        "data": [entry.from_ for entry in dotnet.files] if dotnet else [],
    }
    backend = package_files(__package__).joinpath("carrier.py").read_text(encoding="utf-8")
    for name, text in (
        ("pyproject.toml", _PYPROJECT),
        ("carrier.py", backend),
        ("settings.json", json.dumps(settings)),
    ):
        files.write_text(job.backend_folder / name, text)
