"""Bundle a host-built wheel's libraries with the platform's own repair tool."""

import sys

from shipway.builders.exclusions import repair_options
from shipway.builders.job import Job
from shipway.host import tools
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.cells import PlatformWheelCell

_COMMANDS = {
    "linux": ["auditwheel", "repair"],
    "macos": ["delocate.cmd.delocate_wheel", "--ignore-missing-dependencies"],
    "windows": ["delvewheel", "repair", "--ignore-existing"],
}


def repair(tree: WheelTree, job: Job[PlatformWheelCell]) -> WheelTree:
    if job.cell.target.os == "linux":
        _link_extensions_to_libc(tree, job)
    wheel, output, command = tree.pack(job.folder("unrepaired")), job.folder("repaired"), _COMMANDS[job.cell.target.os]
    job.log.step(f"repairing with {command[0].partition('.')[0]}")
    job.log.run(
        [sys.executable, "-m", *command, *repair_options(job), "--wheel-dir", output, wheel], env=job.environment()
    )
    return WheelTree(next(output.glob("*.whl")), job.folder("repaired-tree"))


def _link_extensions_to_libc(tree: WheelTree, job: Job[PlatformWheelCell]) -> None:
    """auditwheel tells glibc from musl by this entry, and fails on an extension that has none."""
    for file, image in tree.images():
        needs_libc = any(need.name.startswith("libc.") for need in image.linkage.needs)
        if image.format == "elf" and image.linkage.exports.starting_with("PyInit_") and not needs_libc:
            libc = f"libc.musl-{image.arch}.so.1" if job.cell.target.musl else "libc.so.6"
            job.log.run([tools.which("patchelf") or "patchelf", "--add-needed", libc, file])
