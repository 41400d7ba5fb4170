"""Install the dependencies under `build-against` into one folder that cells share, and expose it to their builds.

The folder is filled on this machine, even for a container, which mounts it. A build environment gets a small wheel in
each dependency's place, which only points to the folder. That meets a backend's own requirement without a download.
"""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway import files
from shipway.builders.job import BuildRequest, Job
from shipway.errors import BuildError, MissingToolError
from shipway.host import cache, interpreters
from shipway.host.package_index import local_path
from shipway.host.uv import Uv
from shipway.host.virtual_environments import versions_in
from shipway.pipeline import pytorch
from shipway.pipeline.cells import Cell
from shipway.pipeline.pins import LINKS, Pin
from shipway.pipeline.release import Release
from shipway.pipeline.spec import CONTAINER_AGAINST, BuildSpec, Toolchain
from shipway.toolkits.registry import toolkit_for
from shipway.wording import format_size, plural

_LIBRARY = re.compile(r"lib[\w.+-]+\.(so(\.\d+)*|dylib)|[\w.+-]+\.dll")


def with_dependencies(spec: BuildSpec, request: BuildRequest, toolchain: Toolchain) -> tuple[BuildSpec, Toolchain]:
    """Install the `build-against` dependencies, and return the specification and toolchain updated for them.

    The specification gains their folder and shared libraries, and the toolchain their exact versions.
    """
    if not spec.against:
        return spec, toolchain
    folder = _install_dependencies(spec, request, toolchain)
    versions = versions_in(folder)
    exact = tuple(replace(pin, version=versions[pin.name], index=None, is_exact=True) for pin in spec.against)
    supplied = {file.name: file.parent.relative_to(folder).as_posix() for file in _libraries_in(folder)}
    toolchain = replace(toolchain, versions=toolchain.versions | {pin.name: pin.version for pin in exact})
    if container := toolchain.container:
        volumes = (*container.volumes, f"{folder}:{CONTAINER_AGAINST}:ro")
        toolchain = replace(toolchain, container=replace(container, volumes=volumes))
    toolkit = toolkit_for(spec.cell.accelerator).version_for(spec.cell, toolchain)
    if toolkit and pytorch.uses_nvcc(spec) and any(pin.name == pytorch.NAME for pin in exact):
        notes = pytorch.check_cuda(folder, versions[pytorch.NAME], toolkit)
        toolchain = replace(toolchain, recipe=replace(toolchain.recipe, notes=(*toolchain.recipe.notes, *notes)))
    unbundled = (*spec.unbundled, *supplied) if spec.cell.compiles else spec.unbundled
    return replace(spec, against_folder=folder, supplied=supplied, unbundled=unbundled), toolchain


def _install_dependencies(spec: BuildSpec, request: BuildRequest, toolchain: Toolchain) -> Path:
    """Install the `build-against` dependencies into a cache folder, unless they are there already, and return it."""
    project = request.sources.project_folder
    log = request.log
    pins = [pin.located(project) for pin in spec.against]
    version = toolchain.python.version if toolchain.python else str(spec.cell.python)
    target = [] if toolchain.python else [f"--python-version={re.sub('[a-z]', '', version)}", "--only-binary=:all:"]
    if spec.in_container:
        platform = spec.cell.target
        arch = platform.python_platform.partition("-")[2]
        target.append(f"--python-platform={arch}-{'unknown-linux-musl' if platform.musl else 'manylinux_2_28'}")
    settings = spec.requirements.pip_settings

    name = f"against-{files.digest([pins, version, target, spec.requirements.digests, _local_wheel_stamps(pins)])[:12]}"

    def install(folder: Path) -> None:
        if not any(folder.parent.glob(f"{name}-*")):
            _refuse_a_full_disk(pins, spec.cell)
        python = toolchain.python or interpreters.stand_in_for(version, log)
        uv = Uv(folder, log, tuple(settings.items()))
        for pin in pins:
            log.step(f"installing {pin.requirement} to build against")
            uv.install_pinned(pin, ["--target", folder, "--python", python.executable, *target])
        _link_for_linkers(folder)

    return cache.resolved(name, log, install, request.since)


def _local_wheel_stamps(pins: Iterable[Pin]) -> list[object]:
    """Return the name, size and modification time of each wheel in the pins' local indexes.

    These go into the cache key, because a folder of wheels can be edited at any time, unlike a released version.
    """
    folders = (local_path(pin.index) for pin in pins if pin.index)
    wheels = (file for folder in folders if folder for file in sorted(folder.rglob("*.whl")))
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in wheels]


def _libraries_in(folder: Path) -> Iterator[Path]:
    """Yield the shared libraries under a folder of installed packages, leaving out CPython extension modules."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in (LINKS, "__pycache__", "include"))
        yield from (
            Path(parent, name) for name in sorted(names) if _LIBRARY.fullmatch(name) and ".cpython-" not in name
        )


def _link_for_linkers(folder: Path) -> None:
    """Hard-link each versioned shared library under its plain .so name, in a subfolder for the linker.

    A wheel holds no links, so it has libcudart.so.13 without the libcudart.so that -lcudart looks for.
    """
    (folder / LINKS).mkdir()
    for file in _libraries_in(folder):
        link = folder / LINKS / f"{file.name.partition('.so.')[0]}.so"
        if ".so." in file.name and not link.exists():
            link.hardlink_to(file)


def stand_in_wheels(spec: BuildSpec, folder: Path) -> list[Path]:
    """Write a placeholder wheel for each `build-against` dependency into `folder`, and return their paths.

    Each has the dependency's name and version, adds the shared installation to sys.path, and records what
    the backend had.
    """
    folder.mkdir(parents=True, exist_ok=True)
    wheels = []
    for pin in spec.against:
        version = spec.toolchain.versions[pin.name]
        stem = f"{pin.name.replace('-', '_')}-{version}"
        module = f"shipway_{stem.partition('-')[0]}"
        members = {
            f"{module}.pth": f"import site, {module}; site.addsitedir({spec.places['against']!a})\n",
            f"{module}.py": (Path(__file__).with_name("templates") / "witness.py").read_text(encoding="utf-8"),
            f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {pin.name}\nVersion: {version}\n",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        if pin.name == pytorch.NAME:
            members["shipway_gpus.pth"] = "import shipway_gpus\n"
            members["shipway_gpus.py"] = (Path(__file__).with_name("templates") / "gpus.py").read_text(encoding="utf-8")
        wheels.append(folder / f"{stem}-py3-none-any.whl")
        with zipfile.ZipFile(wheels[-1], "w") as archive:
            record = "".join(f"{name},,\n" for name in (*members, f"{stem}.dist-info/RECORD"))
            for name, text in (members | {f"{stem}.dist-info/RECORD": record}).items():
                archive.writestr(name, text)
    return wheels


def verify_versions(job: Job) -> None:
    """Raise BuildError unless the backend that built the job's wheel had each `build-against` dependency as pinned."""
    record = job.work / "witness" / "versions.json"
    seen = json.loads(record.read_bytes()) if record.is_file() else {}
    had = {canonicalize_name(name): version for name, version in seen.items()}
    for pin in job.spec.against if job.cell.compiles else ():
        declared = job.spec.toolchain.versions[pin.name]
        if (found := had.get(canonicalize_name(pin.name))) != declared:
            raise BuildError(
                f"the wheel would declare {pin.name} {declared}, and its backend ran with "
                f"{f'{pin.name} {found}' if found else 'another environment than the one that has it'}. "
                f"Remove whatever else installs {pin.name} for the build, or changes PIP_REQUIREMENT or PYTHONPATH"
            )


def disk_needed(release: Release, cells: Iterable[Cell]) -> str | None:
    """Return a message about the disk space that these cells' torch installations need, or None if they need none."""
    sizes = {
        (pin, cell.platform, cell.python): pytorch.disk_needed(pin, cell)
        for cell in cells
        if cell.traits.is_installed_by_pip
        for pin in release.built_against(cell.variant)
        if pin.name == pytorch.NAME
    }
    if not sizes:
        return None
    needed = f"{plural(len(sizes), 'installation')} of torch, of up to {format_size(sum(sizes.values()))} in all"
    advice = (
        ""
        if all(pin.index for pin, _, _ in sizes)
        else ' Without an "index", even a CPU variant can get torch with CUDA.'
    )
    return f"These cells need {needed}.{advice} The cache's disk has {format_size(_free_bytes())} free."


def _free_bytes() -> int:
    return shutil.disk_usage(next(folder for folder in (cache.root(), *cache.root().parents) if folder.exists())).free


def _refuse_a_full_disk(pins: Iterable[Pin], cell: Cell) -> None:
    """Raise MissingToolError if torch is among the pins and the cache's disk has too little room for it."""
    needed = sum(pytorch.disk_needed(pin, cell) for pin in pins if pin.name == pytorch.NAME)
    if (free := _free_bytes()) < needed:
        raise MissingToolError(
            f"torch needs about {format_size(needed)}, and the cache's disk has {format_size(free)} free. "
            "Run `shipway cache clean`, or set SHIPWAY_CACHE_DIR to a folder on a larger disk"
        )
