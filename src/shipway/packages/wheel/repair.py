"""Bundle a host-built wheel's libraries with the platform's own repair tool."""

import shutil
import sys
from fnmatch import fnmatch

from shipway.builders.job import Job
from shipway.builders.repair_options import repair_options
from shipway.errors import MissingToolError
from shipway.host import tools
from shipway.inspect.loaders import base_name
from shipway.packages.binaries import relocate
from shipway.packages.wheel.tree import WheelTree, images_in

_COMMANDS = {
    "linux": ["auditwheel", "repair"],
    "macos": ["delocate.cmd.delocate_wheel", "--ignore-missing-dependencies"],
    "windows": ["delvewheel", "repair", "--ignore-existing"],
}


def repair(tree: WheelTree, job: Job) -> WheelTree:
    """Bundle the libraries that a wheel needs with auditwheel, delocate or delvewheel, and return the new tree."""
    if job.cell.target.os == "linux":
        _link_extensions_to_libc(tree, job)
    wheel = tree.pack(job.folder("unrepaired"))
    output = job.folder("repaired")
    command = _COMMANDS[job.cell.target.os]
    job.log.step(f"repairing with {command[0].partition('.')[0]}")
    job.log.run(
        [sys.executable, "-P", "-m", *command, *repair_options(job.spec), "--wheel-dir", output, wheel],
        env=job.environment(),
    )
    return WheelTree(next(output.glob("*.whl")), job.folder("repaired-tree"))


def _link_extensions_to_libc(tree: WheelTree, job: Job) -> None:
    """Add libc to the needed libraries of each ELF extension module that lacks it.

    auditwheel tells glibc from musl by that entry, and fails on an extension that has none.
    """
    for file, image in tree.images():
        needs_libc = any(need.name.startswith("libc.") for need in image.linkage.needs)
        if image.format == "elf" and image.linkage.exports.starting_with("PyInit_") and not needs_libc:
            libc = f"libc.musl-{image.arch}.so.1" if job.cell.target.musl else "libc.so.6"
            job.log.run([patchelf(), "--add-needed", libc, file])


def patchelf() -> str:
    if (program := tools.which("patchelf")) is None:
        raise MissingToolError("patchelf is missing: install it, or build this cell on Linux")
    return program


def bundle_from_prefix(tree: WheelTree, job: Job) -> None:
    """Copy each library that the `before` steps built into a cross-built wheel, beside the binary that needs it.

    This stands in for the repair tools, none of which works across platforms.
    """
    if (prefix := job.spec.prefix) is None:
        return
    built = {file.name.lower(): file for folder in ("lib64", "lib", "bin") for file in (prefix / folder).glob("*")}
    pending = list(tree.images())
    excluded = job.spec.unbundled
    packed = {file.name.lower() for file, _ in pending}
    for file, image in pending:
        names = [base_name(need.name) for need in image.linkage.needs]
        wanted = [n for n in names if n.lower() in built.keys() - packed and not any(fnmatch(n, p) for p in excluded)]
        for name in (name for name in wanted if not file.with_name(name).exists()):
            shutil.copyfile(built[name.lower()], file.with_name(name))
            pending += [(file.with_name(name), inner) for inner in images_in(file.with_name(name))[:1]]
        if wanted and image.format == "elf":
            relative = [path for path in image.linkage.search_paths if path.startswith("$ORIGIN")]
            job.log.run([patchelf(), "--set-rpath", ":".join(dict.fromkeys(["$ORIGIN", *relative])), file])
        elif wanted and image.format == "macho":
            file.write_bytes(relocate.flatten_macho(file.read_bytes(), file.name, {n: n for n in wanted}))
