"""How a pipeline's variants stand to each other: their projects, their names, and which needs which."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway.errors import unknown_word
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.wheels import plan, platforms_or_reasons
from shipway.pipeline.document import Node
from shipway.pipeline.model.section import matches
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.project import Project, is_project, requirement_name, requirements_of
from shipway.pipeline.project_reading import read_project
from shipway.pipeline.release import Release, Sibling

_OF_A_PACKAGE = (
    "name",
    "local",
    "label",
    "project",
    "dependencies",
    "replace-dependencies",
    "build-against",
    "publish",
)


def other_projects(settings: Settings, folder: Path, root: Node) -> dict[str, Project]:
    """Read the Python project of each variant that names another folder than the pipeline's, and return them by
    variant.
    """
    projects = {}
    for name, variant in settings.variants.items():
        if variant.project and not is_project(folder / variant.project):
            cause = (
                f"{folder / variant.project} holds no pyproject.toml or setup.py. The path is relative to the project"
            )
            raise root.find("variants", name, "project").place.error(cause)
        if variant.project and (folder / variant.project).resolve() != folder:
            projects[name] = read_project(folder / variant.project)
    return projects


def siblings(release: Release, folder: Path, root: Node) -> dict[str, tuple[Sibling, ...]]:
    """Map each variant to the release's other distributions that it requires, with the variants in build order.

    The result is empty if no variant needs another.
    """
    variants = release.settings.variants
    names = {variant: str(canonicalize_name(release.distribution_name(variant))) for variant in variants}
    wanted: dict[str, list[Sibling]] = {}
    for variant, settings in variants.items():
        to_build, to_run = requirements_of(folder / (settings.project or "")) if release.projects else ([], [])
        added = (*settings.dependencies, *filter(None, settings.replace_dependencies.values()))
        pinned = [text for text in added if release.projects or "{version}" in text]
        required = dict.fromkeys(map(requirement_name, [*to_run, *pinned]), False)
        required |= dict.fromkeys(map(requirement_name, to_build), True)
        others = set(names.values()) - {names[variant]}
        wanted[variant] = [Sibling(name, builds) for name, builds in required.items() if name in others]
    return _in_order(wanted, names, root) if any(wanted.values()) else {}


def _in_order(wanted: dict[str, list[Sibling]], names: dict[str, str], root: Node) -> dict[str, tuple[Sibling, ...]]:
    """Return `wanted` with each variant after those that it requires.

    Raise PipelineError for a cycle of build needs. Two distributions may need each other to run. The one that comes
    first then loses that sibling, and is tested with the whole release.
    """
    ordered: dict[str, tuple[Sibling, ...]] = {}
    while waiting := [variant for variant in wanted if variant not in ordered]:
        unbuilt = {names[variant] for variant in waiting}
        unmet = {variant: [sibling for sibling in wanted[variant] if sibling.name in unbuilt] for variant in waiting}
        able = [variant for variant in waiting if not any(sibling.to_build for sibling in unmet[variant])]
        if not able:
            raise root.find("variants").place.error(f"{' and '.join(waiting)} need each other to be built")
        chosen = min(able, key=lambda variant: bool(unmet[variant]))
        ordered[chosen] = tuple(sibling for sibling in wanted[chosen] if sibling not in unmet[chosen])
    return ordered


def check_names(release: Release, root: Node) -> None:
    """Raise PipelineError if a variant's distribution name is invalid, or two namesakes' wheels would clash."""
    variants = release.settings.variants
    sharing = dict[object, list[str]]()
    merged = release.settings.merged_variants
    for variant in (variant for variant in variants if variant not in merged):
        name = release.distribution_name(variant)
        place = root.find("variants", variant, "name").place
        if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII):
            raise place.error(f'"{name}" is not a valid distribution name. Only {{name}} and {{variant}} are replaced')
        namesakes = sharing.setdefault((canonicalize_name(name), variants[variant].local, variants[variant].label), [])
        if owner := next((v for v in namesakes if _clash(release, v, variant)), None):
            raise place.error(
                f'the variants "{owner}" and "{variant}" would both be named "{name}". '
                'Give one a "name", a "label" or a "local" label, or exclude what both would build'
            )
        namesakes.append(variant)


def _clash(release: Release, one: str, other: str) -> bool:
    """Return whether two variants share a platform, and either their ABI or a Python that needs its own wheel."""
    if platforms_of(release, one).isdisjoint(platforms_of(release, other)):
        return False
    own = [
        (c.platform, c.abi, c.python) for c in plan(release, ()) if isinstance(c, Cell) and c.variant in (one, other)
    ]
    return len({release.abi_of(name).rpartition("-")[2] for name in (one, other)}) == 1 or len(set(own)) < len(own)


def platforms_of(release: Release, variant: str) -> set[str | None]:
    """Return a variant's platforms, less those that its accelerator lacks or that are excluded for every Python.

    A pure variant has only None.
    """
    if release.abi_of(variant) == "pure":
        return {None}
    everywhere = [entry for entry in release.settings.exclude if entry.python is None]
    usable = (name for name in platforms_or_reasons(release, variant) if isinstance(name, str))
    return {name for name in usable if not any(entry.applies_to(variant, name) for entry in everywhere)}


def check_merges(release: Release, root: Node) -> None:
    """Raise PipelineError if a `merge` selects no variant, or one that has settings which only a package can have."""
    variants = release.settings.variants
    for name, variant in variants.items():
        place = root.find("variants", name, "merge").place
        for pattern in variant.merge:
            if not any(matches((pattern,), other) for other in variants):
                raise place.error(unknown_word("variant", pattern, variants))
        for other in release.merged_into(name):
            if variants[other].merge:
                raise place.error(f'"{other}" merges variants itself, so it cannot be merged')
            if release.abi_of(name) == "pure":
                raise place.error("a pure wheel is for every platform, so nothing can be merged into it")
            if key := next((key for key in _OF_A_PACKAGE if getattr(variants[other], key.replace("-", "_"))), None):
                cause = f'"{other}" is merged into "{name}", and is no package of its own. Move "{key}" there'
                raise root.find("variants", other, key).place.error(cause)


def check_architectures(settings: Settings, root: Node) -> None:
    """Raise PipelineError if an override's GPU architectures select no accelerated variant, or are invalid for one."""
    for index, override in enumerate(settings.overrides):
        if override.architectures is None:
            continue
        place = root.find("overrides", index, "architectures").place
        chosen = (v.accelerator for name, v in settings.variants.items() if matches(override.variant, name))
        if not (accelerators := ACCELERATORS.keys() & chosen):
            raise place.error("architectures need a variant with an accelerator")
        try:
            for name in sorted(accelerators):
                ACCELERATORS[name].architectures(override.architectures)
        except ValueError as error:
            raise place.error(str(error)) from None
