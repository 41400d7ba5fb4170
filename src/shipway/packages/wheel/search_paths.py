"""Where a wheel's binaries look for libraries: never on the build machine, and in its dependencies' folders."""

import posixpath
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from shipway.builders.job import Job
from shipway.host import cache
from shipway.packages.binaries import relocate
from shipway.packages.wheel.repair import patchelf
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.spec import CONTAINER_SOURCES

_IN_A_CONTAINER = re.compile(rf"({CONTAINER_SOURCES}|/tmp|/root|/opt/(shipway-[\w-]+|python|_internal))(/.*)?")


def remove_build_machine_paths(tree: WheelTree, job: Job) -> None:
    """Remove the rpath entries that point into the build machine's own folders from a wheel's binaries.

    CMake adds one for a toolkit in the cache, for example, and a test here would pass only because of it. A path such
    as /opt/vendor/lib stays, as it can be meant for the users' machines.
    """
    folders = [cache.root(), Path(tempfile.gettempdir()), cache.work_root(), Path.home(), job.sources.root]
    folders += [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []

    def is_build_path(path: str) -> bool:
        if job.spec.in_container:
            return _IN_A_CONTAINER.fullmatch(path) is not None
        return any(PurePosixPath(path).is_relative_to(f.as_posix()) for f in folders if f.parent != f)

    for file, image in tree.images():
        if dropped := list(filter(is_build_path, image.linkage.search_paths)):
            job.log.write(f"removing the search path {':'.join(dropped)} from {file.name}")
            file.write_bytes(relocate.without_search_paths(file.read_bytes(), image, file.name, is_build_path))


def add_runtime_wheel_paths(tree: WheelTree, job: Job) -> Iterator[str]:
    """Add rpath entries through which a wheel's ELF binaries find the libraries that its requirements install.

    Yield a note for each binary of another format that needs a GPU runtime library from such a wheel.
    """
    builds = (job.cell, *(cell for cell, _ in job.inputs if cell.kind == "part"))
    accelerators = [ACCELERATORS[name] for name in dict.fromkeys(cell.accelerator for cell in builds) if name]
    supplied = job.spec.supplied
    if not (accelerators or supplied):
        return
    requires = re.findall(r"(?m)^Requires-Dist: *(.*)", (tree.dist_info / "METADATA").read_text(encoding="utf-8"))

    def folders_of(library: str) -> list[str]:
        """Return the folders, relative to site-packages, in which a required wheel installs this library."""
        if library in supplied:
            return [supplied[library]]
        return [folder for each in accelerators for folder in each.runtime_from_wheels(library, requires)]

    binaries = list(tree.images())
    packed = {file.name for file, _ in binaries}
    for file, image in binaries:
        names = (need.name for need in image.linkage.needs if need.name not in packed)
        needed = {name: folders for name in names if (folders := folders_of(name))}
        if image.format != "elf" or not needed:
            # A dependency that the wheel was built against loads its own libraries when it is imported.
            if runtime := needed.keys() - supplied.keys():
                advice = "On Windows, the package has to call os.add_dll_directory for it"
                yield f"{file.name} needs {min(runtime)}. {advice}"
            continue
        here = re.sub(r"^[^/]+\.data/(plat|pure)lib", ".", file.parent.relative_to(tree.folder).as_posix())
        wheels = [f"$ORIGIN/{posixpath.relpath(f'/{f}', f'/{here}')}" for folders in needed.values() for f in folders]
        own = [path for path in image.linkage.search_paths if path.startswith("$ORIGIN")]
        # RPATH, unlike RUNPATH, is searched before LD_LIBRARY_PATH, which can lead to another toolkit.
        job.log.run([patchelf(), "--force-rpath", "--set-rpath", ":".join(dict.fromkeys([*own, *wheels])), file])
