"""Give a cross-built wheel the target's tag and file names."""

import re

from shipway.builders.job import Job
from shipway.packages.binaries import repeatable
from shipway.packages.wheel.symbols import find_pdbs
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.platforms import Platform

_EXTENSION_SUFFIX = re.compile(r"(\.(cpython-\d+t?(-[\w-]+)?|cp\d+t?-\w+|abi3))?\.(so|pyd|dll|dylib)$")


def retarget(tree: WheelTree, job: Job) -> None:
    """Give a cross-built wheel the target's platform tag, and its extension modules the target's suffix.

    This also makes PE and Mach-O files reproducible, and removes stray import libraries.
    """
    platform = job.cell.target
    pdbs = find_pdbs(job.work)
    for file, image in tree.images():
        if image.format == "pe" and image.symbols.build_id:
            repeatable.make_pe_repeatable(file, image.symbols.build_id, pdbs)
        elif image.format == "macho" and image.symbols.build_id:
            repeatable.make_macho_repeatable(file, job.work)
        if image.linkage.exports.starting_with("PyInit_") and (found := _EXTENSION_SUFFIX.search(file.name)):
            suffix = _suffix(platform, str(job.cell.python), job.cell.abi != "cpython" or found[2] == "abi3")
            file.rename(file.with_name(file.name[: found.start()] + suffix))
    if platform.os == "windows":
        # zig writes an import library beside each module, and the backends pack it under this machine's name.
        for file in [*tree.folder.rglob("*.lib"), *tree.folder.rglob("*.dll.a")]:
            if any(file.parent.glob(f"{file.name.partition('.')[0]}*.pyd")) or file.stat().st_size == 0:
                file.unlink()
    tree.set_platform(platform_tags(platform))


def platform_tags(platform: Platform) -> list[str]:
    if platform.os != "linux":
        return [re.sub(r"[-.]", "_", platform.python_platform)]
    # zig links against exactly this C library, and the gate verifies that nothing needs a newer one.
    arch = platform.name.partition("-")[2]
    glibc = platform.zig_target.rpartition(".")[2]
    if platform.musl:
        return [f"musllinux_1_2_{arch}"]
    return [f"manylinux2014_{arch}", f"manylinux_2_17_{arch}"] if glibc == "17" else [f"manylinux_2_{glibc}_{arch}"]


def _suffix(platform: Platform, python: str, stable_abi: bool) -> str:
    """Return the file suffix of an extension module for a platform and Python, such as ".cp312-win_amd64.pyd"."""
    digits = python.replace(".", "")
    if stable_abi:
        return ".pyd" if platform.os == "windows" else ".abi3.so"
    if platform.os == "windows":
        return f".cp{digits}-{platform_tags(platform)[0]}.pyd"
    triplet = re.sub(r"^x86-", "i386-", platform.zig_target.partition(".")[0])
    system = "darwin" if platform.os == "macos" else triplet
    return f".cpython-{digits}-{system}.so"
