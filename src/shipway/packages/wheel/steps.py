"""From a wheel cell to its finished files."""

import tarfile
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway import files
from shipway.builders import before, local
from shipway.builders.backends.recipes import stated_settings
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.packages.signing import sign_binaries
from shipway.packages.wheel import variants
from shipway.packages.wheel.nvidia_wheels import reach_nvidias_wheels
from shipway.packages.wheel.repair import bundle_from_prefix, repair
from shipway.packages.wheel.retargeting import retarget
from shipway.packages.wheel.review import note_ignored_modules, review_wheel
from shipway.packages.wheel.symbols import pack_symbols, place_symbols
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.cells import PlatformWheelCell, WheelCell
from shipway.registries import BUILDERS


def make_pure_wheel(job: Job[WheelCell]) -> list[Path]:
    job = before.with_placeholders_filled(job, job.project.as_posix(), job.prefix.as_posix() if job.prefix else "")
    before.run_here(job, job.environment)
    _take_sources_from_the_sdist(job)
    python = local.python_for_pure(job.cell)
    tree = _unpack(job, local.run_backend(job, python, job.environment(), stated_settings(job.cell), "wheel"))
    _make_variant(job, tree)
    return _pack(job, tree)


def make_platform_wheel(job: Job[PlatformWheelCell]) -> list[Path]:
    builder = BUILDERS.get(job.builder)
    job = before.with_placeholders_filled(job, *builder.places(job))
    builder.run_steps(job)
    _take_sources_from_the_sdist(job)
    raw = builder.build(job)
    tree = _unpack(job, raw.file)
    if job.cell.abi == "none":
        tree.set_python("py3", "none")
    if raw.needs_retargeting:
        bundle_from_prefix(tree, job)
        retarget(tree, job)
    _make_variant(job, tree)
    if raw.needs_repair:
        tree = repair(tree, job)
    job.note(reach_nvidias_wheels(tree, job))
    made = _pack(job, tree)
    job.note(review_wheel(job))
    return made


def _take_sources_from_the_sdist(job: Job[WheelCell]) -> None:
    if job.sdist is None:
        return
    files.remove_tree(job.staged_root)
    with tarfile.open(job.sdist) as archive:
        archive.extractall(job.folder("sdist"), filter="data")
    job.project.parent.mkdir(parents=True, exist_ok=True)
    next(job.folder("sdist").iterdir()).rename(job.project)


def _unpack(job: Job[WheelCell], built: Path) -> WheelTree:
    tree, project = WheelTree(built, job.folder("tree")), job.release.project.name
    if (tree.name_parts[-1] == "any") != (job.cell.platform is None):
        advice = 'set "abi: pure", or find out why nothing was compiled' if job.cell.platform else 'remove "abi: pure"'
        raise BuildError(f"the backend built {built.name}, which is not the kind of wheel that was planned: {advice}")
    if canonicalize_name(tree.name_parts[0]) != canonicalize_name(project):
        raise BuildError(f'the backend built {built.name}, not "{project}". Set "name" in the pipeline')
    job.note(note_ignored_modules(job, job.folder("tree")))
    return tree


def _make_variant(job: Job[WheelCell], tree: WheelTree) -> None:
    release, variant = job.release, job.cell.variant
    if release.nightly:
        variants.pin(
            tree, {release.distribution_name(v): str(release.nightly_version(v)) for v in release.settings.variants}
        )
    job.note(variants.rename(tree, job.cell.name, release.settings.variants[variant], release.nightly_version(variant)))
    place_symbols(tree, job)


def _pack(job: Job[WheelCell], tree: WheelTree) -> list[Path]:
    sign_binaries(job, (file for file, _ in tree.images()))
    wheel = tree.pack(job.folder("out"))
    return [wheel, *pack_symbols(job, wheel.stem)]
