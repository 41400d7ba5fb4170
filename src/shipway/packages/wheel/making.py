"""Build a cell's wheel, and take it through the edits that make it ready to publish."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway import files
from shipway.builders.against import verify_versions
from shipway.builders.frontend import Frontend
from shipway.builders.job import Job
from shipway.builders.selection import BUILDERS
from shipway.errors import BuildError
from shipway.packages.ignored_files import refuse_to_drop_ignored
from shipway.packages.signing import sign_binaries
from shipway.packages.wheel import search_paths, variants
from shipway.packages.wheel.merging import merge_parts, pack_part
from shipway.packages.wheel.repair import bundle_from_prefix, repair
from shipway.packages.wheel.retargeting import retarget
from shipway.packages.wheel.symbols import pack_symbols, place_symbols
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.kinds import REVISION
from shipway.pipeline.labels import needs_of
from shipway.pipeline.wheel_variants import MEMBER, document_for
from shipway.toolkits.registry import toolkit_for
from shipway.wording import some

_NATIVE_CPU = re.compile(r"-m(?:arch|cpu)=native|target-cpu=native|-xHost")


def make_wheel(job: Job) -> list[Path]:
    def build() -> Path:
        return BUILDERS[job.spec.builder].build(job) if job.cell.compiles else Frontend(job).build()

    if job.release.settings.variants[str(job.cell.variant)].copy_of:
        tree = WheelTree(job.inputs[0][1], job.folder("tree"))
        variants.make_variant(job, tree)
        return [_packed(job, tree)]
    built = build()
    verify_versions(job)
    tree = _unpack(job, built)
    if job.cell.abi == "none":
        tree.set_python("py3", "none")
    variants.make_variant(job, tree)
    if (nightly := job.release.nightly) and nightly.revision:
        files.write_text(tree.dist_info / REVISION, f"{nightly.revision}\n")
    wheel = _finish(job, tree)
    symbols = pack_symbols(job, wheel.stem)
    refuse_to_drop_ignored(job, built, build)
    return [wheel, *symbols]


def make_libraries(job: Job) -> list[Path]:
    """Build native libraries for NuGet, and return the wheel that carries them and any archive of their symbols."""
    wheel = _finish(job, WheelTree(BUILDERS[job.spec.builder].build(job), job.folder("tree")))
    stem = f"{job.cell.name}.{job.spec.version}.{job.cell.target.runtime_id}"
    return [wheel.rename(wheel.with_name(f"{stem}{job.cell.traits.suffix}")), *pack_symbols(job, stem)]


def _finish(job: Job, tree: WheelTree) -> Path:
    """Make an unpacked wheel fit for other machines, merge its parts, sign its binaries, and return it packed.

    As the builder requires, this sets the target's tags, moves debug symbols, bundles libraries and corrects rpaths.
    """
    builder = BUILDERS[job.spec.builder]
    if builder.cross_compiles:
        bundle_from_prefix(tree, job)
        retarget(tree, job)
    place_symbols(tree, job)
    if job.cell.compiles:
        tree = repair(tree, job) if builder.needs_repair else tree
        search_paths.remove_build_machine_paths(tree, job)
        job.notes.extend(review_wheel(job))
    if job.cell.kind == "part":
        return pack_part(tree, job)
    merge_parts(tree, job)
    if job.release.settings.variants[str(job.cell.variant)].plain_linux_tag and "linux" in tree.name_parts[-1]:
        tree.set_platform([job.cell.target.python_platform.replace("-", "_")])
    job.notes.extend(search_paths.add_runtime_wheel_paths(tree, job) if job.cell.compiles else ())
    sign_binaries(job, (file for file, _ in tree.images()))
    return _packed(job, tree)


def _packed(job: Job, tree: WheelTree) -> Path:
    """Pack a finished wheel, with its variant's label and properties. No repair tool may see a label."""
    label = job.release.settings.variants[str(job.cell.variant)].label if job.cell.traits.is_installed_by_pip else None
    (tree.dist_info / MEMBER).unlink(missing_ok=True)
    if label:
        toolkit = toolkit_for(job.cell.accelerator).version_for(job.cell, job.spec.toolchain)
        (tree.dist_info / MEMBER).write_bytes(document_for(label, needs_of(job.release, job.cell, toolkit)))
        tree.name_parts.append(label)
    return tree.pack(job.folder("out"))


def _unpack(job: Job, built: Path) -> WheelTree:
    """Unpack the wheel that the backend built. Raise BuildError if its name or its purity is not as planned."""
    tree = WheelTree(built, job.folder("tree"))
    project = job.release.project.name
    if (tree.name_parts[-1] == "any") != (job.cell.platform is None):
        advice = 'set "abi: pure", or find out why nothing was compiled' if job.cell.platform else 'remove "abi: pure"'
        raise BuildError(f"the backend built {built.name}, which is not the kind of wheel that was planned: {advice}")
    if canonicalize_name(tree.name_parts[0]) not in map(canonicalize_name, (project, job.cell.name)):
        raise BuildError(f'the backend built {built.name}, not "{project}". Set "name" in the pipeline')
    return tree


def review_wheel(job: Job) -> Iterator[str]:
    """Yield notes on a build's settings: flags such as -march=native, and variables that CMake did not use."""
    for name, value in job.environment().items():
        if name.endswith(("FLAGS", "_ARGS")) and (flag := _NATIVE_CPU.search(value)):
            yield f"{name} has {flag[0]}, so the code can crash on a processor other than the builder's"
    unused = set(_unused_by_cmake(job.log.file)) if job.cell.cmake and job.log.file else set()
    # CMake's own variables are often set for languages or systems that this cell lacks.
    if ours := [name for name in job.cell.cmake if name in unused and not name.startswith("CMAKE_")]:
        yield f'CMake did not use {some(sorted(ours))}. Check the spelling under "cmake" in the pipeline'


def _unused_by_cmake(log: Path) -> Iterator[str]:
    with log.open(encoding="utf-8") as lines:
        for line in lines:
            if "Manually-specified variables were not used by the project:" in line:
                yield from takewhile(str.isidentifier, filter(None, map(str.strip, lines)))
