"""From a wheel cell to its finished files."""

from pathlib import Path

from packaging.utils import canonicalize_name

from shipway.build import local_builders, variants
from shipway.build.job import Job
from shipway.build.repair import repair
from shipway.build.signing import sign_binaries
from shipway.build.symbols import pack_symbols, place_symbols
from shipway.build.wheel_tree import WheelTree
from shipway.errors import BuildError


def build_wheel(job: Job) -> list[Path]:
    if job.builder == "cibuildwheel":
        from shipway.build import cibuildwheel

        built = cibuildwheel.build_wheel(job)
    else:
        built = local_builders.build_wheel(job)
    tree = WheelTree(built, job.folder("tree"))
    if (tree.name_parts[-1] == "any") != (job.platform is None):
        setting = 'set "abi: pure", or find out why nothing was compiled' if job.platform else 'remove "abi: pure"'
        raise BuildError(f"the backend built {built.name}, which is not the kind of wheel that was planned: {setting}")
    if canonicalize_name(tree.name_parts[0]) != canonicalize_name(job.release.project.name):
        raise BuildError(
            f'the backend built {built.name}, not "{job.release.project.name}". Set "name" in the pipeline'
        )
    if job.builder == "cross":
        from shipway.build import cross

        cross.retarget(tree, job)
    job.notes += variants.rename(tree, job.cell.name, job.release.settings.variants[str(job.cell.variant)].dependencies)
    place_symbols(tree, job)
    if job.builder == "host" and job.platform:
        tree = repair(tree, job)
    sign_binaries(job, (file for file, _ in tree.images()))
    wheel = tree.pack(job.folder("out"))
    return [wheel, *pack_symbols(job, wheel)]
