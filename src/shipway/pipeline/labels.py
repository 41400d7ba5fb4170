"""Variants that installers choose by the machine, and variants that are copies of others."""

from packaging.utils import canonicalize_name
from packaging.version import Version

from shipway.errors import unknown_word
from shipway.pipeline import baselines
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import Cell
from shipway.pipeline.document import Node
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.release import Release
from shipway.pipeline.wheel_variants import MachineNeeds

_OWN_TO_A_COPY = {"copy_of", "name", "label", "local", "publish"}


def with_copies(settings: Settings, root: Node) -> Settings:
    """Return the settings with each copy described as its original is. Raise PipelineError for an impossible copy."""
    variants = dict(settings.variants)
    for name, variant in ((name, variant) for name, variant in settings.variants.items() if variant.copy_of):
        place = root.find("variants", name, "copy-of").place
        earlier = list(variants)[: list(variants).index(name)]
        originals = [
            n for n in earlier if not (variants[n].copy_of or variants[n].local or n in settings.merged_variants)
        ]
        if variant.copy_of not in originals:
            raise place.error(unknown_word("earlier variant that can be copied", str(variant.copy_of), originals))
        if variant.model_fields_set - _OWN_TO_A_COPY:
            raise place.error('a copy can set only "name", "label", "local" and "publish"')
        # The original's wheel has these already.
        applied: dict[str, object] = {"dependencies": (), "replace_dependencies": {}}
        own = {key: getattr(variant, key) for key in _OWN_TO_A_COPY}
        variants[name] = variants[variant.copy_of].model_copy(update=own | applied)
    return settings.model_copy(update={"variants": variants})


def needs_of(release: Release, cell: Cell, toolkit: str | None = None) -> MachineNeeds:
    """Return what a labelled cell's wheel needs of a machine. `toolkit` stands in for an unstated CUDA version.

    A driver runs every toolkit of its major version, so only a later toolkit of a series asks for a later driver.
    """
    is_x86 = cell.platform is not None and cell.target.arch == "x86_64"
    stated = baselines.features(baselines.chosen(release.baselines_of(cell.variant), "x86_64", None))
    level = baselines.lowest_with(stated, "x86_64", None) if stated and is_x86 else None
    if cell.accelerator is None:
        return MachineNeeds(level)
    own = Version(cell.cuda or toolkit or "0")
    others = (Version(variant.cuda) for variant in release.settings.variants.values() if variant.label and variant.cuda)
    is_later = any(other.major == own.major and other.minor < own.minor for other in others)
    return MachineNeeds(level, f"{own.major}.{own.minor if is_later else 0}", cell.architectures)


def check(release: Release, cells: list[Cell], root: Node) -> None:
    """Raise PipelineError if installers could not choose a labelled variant, or pip would get no wheel in its place."""
    variants = release.settings.variants
    for name in (name for name in variants if variants[name].label):
        place = root.find("variants", name, "label").place
        own = [cell for cell in cells if cell.variant == name]
        package = canonicalize_name(release.distribution_name(name))
        namesakes = (
            variants[other] for other in variants if canonicalize_name(release.distribution_name(other)) == package
        )
        if not any(other.label is None and other.local == variants[name].local for other in namesakes):
            raise place.error(
                f'pip and older installers need a variant of {package} without a label. Add one, such as "cpu: {{}}". '
                'For a second name, add a variant with "copy-of"'
            )
        if len(needs := {needs_of(release, cell) for cell in own}) > 1:
            raise place.error("a label means the same on every platform. Use one variant for each kind of processor")
        if not all(each.architectures and _has_a_provider(own[0]) if each.cuda else each.level for each in needs):
            raise place.error('installers choose only by "baseline" on x86-64, or by CUDA with its "architectures"')


def _has_a_provider(cell: Cell) -> bool:
    return cell.accelerator is not None and ACCELERATORS[cell.accelerator].compiler == "nvcc"
