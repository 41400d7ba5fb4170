"""Merge the wheels of several variants into one.

A part is a merged variant's repaired wheel, with its separated symbols in its .dist-info.
"""

import filecmp
import json
import re
import shutil
from pathlib import Path

from shipway import files
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.packages.wheel.tree import WheelTree
from shipway.packages.zips import files_in
from shipway.pipeline.kinds import MERGED


def pack_part(tree: WheelTree, job: Job) -> Path:
    job.folder("symbols").rename(tree.dist_info / "symbols")
    tree.name_parts[0] = str(job.cell.variant)
    wheel = tree.pack(job.folder("out"))
    return wheel.rename(wheel.with_suffix(str(job.cell.traits.suffix)))


def merge_parts(tree: WheelTree, job: Job) -> None:
    """Add the files of the job's parts to a wheel, and record in it which variant added which.

    Raise BuildError if two builds disagree on a file, or if a part adds nothing.
    """
    own = files_in(tree.folder)
    added: dict[str, list[str]] = {}
    for cell, file in (entry for entry in job.inputs if entry[0].kind == "part"):
        job.log.step(f"merging {cell.id}")
        part = WheelTree(file, job.folder("part"))
        for name, source in files_in(part.dist_info / "symbols").items():
            files.copy(source, job.folder("symbols") / name)
        files.remove_tree(part.dist_info)
        paths = []
        for name, source in files_in(part.folder).items():
            name = re.sub(r"^[^/]+\.data/", f"{tree.dist_info.stem}.data/", name)
            if not (target := tree.folder / name).exists():
                files.copy(source, target)
                shutil.copymode(source, target)
            elif not filecmp.cmp(source, target, shallow=False):
                other = next((variant for variant in added if name in added[variant]), job.cell.variant)
                raise BuildError(
                    f"the variants {other} and {cell.variant} disagree on {name}, so they cannot be merged. "
                    "Give the file another name in each, or build it in only one"
                )
            paths += [name] * (name not in own)
        if not paths:
            raise BuildError(f"the variant {cell.variant} adds no file. Check that its settings reach the build")
        added[str(cell.variant)] = paths
        tree.set_platform(max(tree.name_parts[-1], part.name_parts[-1], key=_oldest_system).split("."))
        files.remove_tree(part.folder)
    if added:
        files.write_text(tree.dist_info / MERGED, json.dumps(added, indent=1) + "\n")


def _oldest_system(platforms: str) -> tuple[int, ...]:
    """Return the oldest version of glibc, musl or macOS that a wheel's platform tags admit, or () if they name none."""
    return min(
        (tuple(map(int, found)) for found in re.findall(r"(?:linux|macosx)_(\d+)_(\d+)_", platforms)), default=()
    )
