from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name
from packaging.version import InvalidVersion, Version

from shipway.errors import UsageError
from shipway.pipeline import nuget_ids, pythons
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.versions import normalize_nuget, nuget_version, without_label
from shipway.pipeline.wheel_variants import parse_wheel_name
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.targets import runtime_id_of

if TYPE_CHECKING:
    from shipway.pipeline.cells import Cell
    from shipway.pipeline.planning import Plan

FIXES = {
    "missing": 'build that cell, or take it out of the release with "exclude"',
    "doubled or unplanned": "build the release again into an empty folder",
    "another ABI": 'make "abi" say what the project builds: cpython, abi3, or a value such as cp312-abi3 if only the '
    "later Pythons get the stable ABI",
    "versions": "build every cell from the same source revision",
    "empty": "tell the build backend where the project's packages and modules are",
    "not packed": 'make "dotnet.place" the folder that a project packs from, and list that under "dotnet.projects"',
    "foreign": "check the pipeline's project and the names of its variants",
}


def check(context: Context) -> Iterator[Finding]:
    """Yield findings where the packages do not make up the planned release, or do not belong to the pipeline."""
    packages = [package for package in context.packages if package.artifact.metadata]
    if context.plan:
        yield from _check_empty_wheels(packages)
        yield from _check_cells(context.plan, packages)
        yield from _check_placed(context.plan, packages)
        yield from _check_versions(context.plan, packages)
        yield from _check_siblings(context.plan, packages)
    elif context.release:
        # A package without a variant would escape the rules that keep CPU and GPU code apart.
        managed = nuget_ids.own_versions(context.release)
        for package in packages:
            if (
                package.artifact.kind in ("wheel", "nuget")
                and not package.variant
                and _name(package).lower() not in managed
            ):
                names = ", ".join(map(context.release.distribution_name, context.release.settings.variants))
                message = (
                    f'"{_name(package)}" is none of the pipeline\'s packages ({names}), so its variant is unknown.'
                )
                yield package.finding("error", None, message, FIXES["foreign"])


def _name(package: Package) -> str:
    return package.artifact.metadata.name if package.artifact.metadata else ""


def _version(package: Package) -> str:
    return package.artifact.metadata.version if package.artifact.metadata else ""


def fills(package: Package, cell: Cell, plan: Plan) -> bool:
    """Return whether a package is the one that a cell of the plan is built for, going by its name and tags."""
    if package.artifact.kind != cell.kind or canonicalize_name(_name(package)) != canonicalize_name(cell.name):
        return False
    if cell.kind == "libraries":
        return package.platform() == cell.platform
    if cell.kind != "wheel":
        return True
    if package.variant != cell.variant:
        return False
    try:
        tags = parse_wheel_name(package.artifact.file.name)[3]
    except InvalidWheelFilename:
        return False
    if cell.platform is None:
        return any(tag.platform == "any" for tag in tags)
    platform = PLATFORMS[cell.platform]
    target = package.target()
    if target is None or (target.os, target.musl) != (platform.os, platform.musl):
        return False
    if not set(platform.arches()) <= set(target.arches):
        return False
    is_ambiguous = platform.os == "ios" or any(other.platform == "macos-universal2" for other in plan.cells)
    if target.platform != platform.name and is_ambiguous:
        return False
    return _is_for_the_cells_python(tags, cell)


def _is_for_the_cells_python(tags: frozenset[Tag], cell: Cell) -> bool:
    """Return whether a wheel with these tags is the one for the Python and ABI that the cell builds for."""
    python = str(cell.python)
    if cell.abi == "none":
        return any(tag.abi == "none" and tag.interpreter.startswith("py3") for tag in tags)
    if cell.abi == "abi3":
        oldest = [int(tag.interpreter[3:]) for tag in tags if tag.abi == "abi3" and tag.interpreter[3:].isdigit()]
        return any(minor <= pythons.release_of(python)[1] for minor in oldest)
    wanted = pythons.tag_of(python)
    if not pythons.is_cpython(python):
        return any(pythons.named_by(tag.interpreter) == python for tag in tags)
    return any(tag.abi == wanted or (tag.interpreter == wanted and tag.abi in ("abi3", "none")) for tag in tags)


def _check_cells(plan: Plan, packages: list[Package]) -> Iterator[Finding]:
    """Yield an error for each cell of the plan that has no package or several, and for each unplanned package.

    A NuGet package that lacks the library for a planned runtime id is an error too.
    """
    from shipway.pipeline.cells.nuget import prebuilt_files

    planned: set[int] = set()
    for cell in (cell for cell in plan.cells if cell.traits.inspected):
        filling = [package for package in packages if fills(package, cell, plan)]
        planned.update(map(id, filling))
        if not filling:
            message, detail = "A planned package is missing.", f"Nothing fills the cell {cell.id} ({cell.name})."
            yield Finding("error", cell.id, None, message, FIXES["missing"], detail, None, cell.variant, cell.platform)
        for package in filling[1:]:
            message = f"The cell {cell.id} is filled twice, by this and by {filling[0].artifact.name}."
            yield package.finding("error", None, message, FIXES["doubled or unplanned"])
        made_from = (other for other in plan.cells if cell.kind == "nuget" != other.kind and other.id in cell.needs)
        wanted = {PLATFORMS[other.platform].runtime_id for other in made_from if other.platform and cell.variant}
        # Prebuilt files can be of kinds that are not read as binaries.
        given = set(prebuilt_files(cell, plan.release))
        for package in filling:
            lacking = wanted - {runtime_id_of(binary.path) for binary in package.artifact.binaries}
            for runtime_id in sorted(lacking | (given - set(map(runtime_id_of, package.artifact.members)))):
                yield package.finding("error", None, f"This has no library for {runtime_id}.", FIXES["missing"])
    for package in packages:
        if id(package) not in planned and not kind_named(package.artifact.kind).holds_symbols:
            fix = f"{FIXES['another ABI']}. Then {FIXES['doubled or unplanned']}"
            yield package.finding("error", None, "This package fills no cell of the plan.", fix)


def _check_placed(plan: Plan, packages: list[Package]) -> Iterator[Finding]:
    nugets = [package for package in packages if package.artifact.kind == "nuget"]
    placed = {name for cell in plan.cells if cell.kind == "nuget" and not cell.variant for name in cell.needs}
    packed = {(b.format, b.arch, b.symbols.build_id) for package in nugets for b in package.artifact.binaries}
    for cell in (cell for cell in plan.cells if cell.id in placed and cell.compiles and nugets):
        built = [binary for package in packages if fills(package, cell, plan) for binary in package.artifact.binaries]
        if built and packed.isdisjoint((b.format, b.arch, b.symbols.build_id) for b in built):
            yield nugets[0].finding("error", None, f"No package holds the libraries of {cell.id}.", FIXES["not packed"])


def _check_empty_wheels(packages: list[Package]) -> Iterator[Finding]:
    for package in packages:
        artifact = package.artifact
        tops = {name.partition("/")[0] for name in artifact.members}
        if artifact.kind == "wheel" and artifact.metadata and all(top.endswith(".dist-info") for top in tops):
            # A metapackage, which only gathers its dependencies, is empty on purpose.
            severity: Severity = "warning" if artifact.metadata.requires else "error"
            yield package.finding(severity, None, "This wheel holds nothing but its metadata.", FIXES["empty"])


def _check_versions(plan: Plan, packages: list[Package]) -> Iterator[Finding]:
    """Yield an error for each package whose version differs from that of the first package of its project.

    Each project of a pipeline has a version of its own, and the NuGet packages have that of the first project.
    """
    release = plan.release
    firsts = dict[str, Package]()
    for package in sorted(packages, key=lambda package: kind_named(package.artifact.kind).ecosystem != "python"):
        if package.artifact.kind == "libraries" or nuget_ids.own_versions(release).get(_name(package).lower()):
            continue
        project = _name(package) if package.artifact.kind == "sdist" else release.project_of(package.variant).name
        first = firsts.setdefault(canonicalize_name(project), package)
        if first is not package and not _same_version(_version_without_label(first), package):
            message = f"This has version {_version(package)}, but {first.artifact.name} has {_version(first)}."
            yield package.finding("error", None, message, FIXES["versions"])


def _version_without_label(package: Package) -> str:
    return without_label(_version(package), package.settings.local if package.settings else None)


def _same_version(python_version: str, package: Package) -> bool:
    """Return whether a package has this Python version or, if it is a NuGet package, the equivalent NuGet version."""
    try:
        if kind_named(package.artifact.kind).ecosystem == "nuget":
            own = normalize_nuget(_version(package))
            return own == normalize_nuget(python_version) or own == nuget_version(python_version)
        return Version(_version_without_label(package)) == Version(python_version)
    except (InvalidVersion, UsageError):
        return False


def _check_siblings(plan: Plan, packages: list[Package]) -> Iterator[Finding]:
    """Yield an error for each dependency on another package of this release that the release itself does not meet."""
    versions = {(p.artifact.kind, canonicalize_name(_name(p))): _version(p) for p in packages}
    siblings = {(cell.kind, canonicalize_name(cell.name)) for cell in plan.cells}
    for package in packages:
        if (metadata := package.artifact.metadata) is None:
            continue
        unmet = []
        for name, accepted in metadata.dependencies:
            key = ("nuget", canonicalize_name(name))
            if (
                package.artifact.kind == "nuget"
                and key in siblings
                and normalize_nuget(accepted.strip("[]")) != normalize_nuget(versions.get(key, ""))
            ):
                unmet.append(f"{name} {accepted}")
        for text in metadata.requires:
            try:
                requirement = Requirement(text)
            except InvalidRequirement:
                continue
            key = ("wheel", canonicalize_name(requirement.name))
            if key in siblings and not (key in versions and requirement.specifier.contains(versions[key], True)):
                unmet.append(text)
        for dependency in unmet:
            message = f"This depends on {dependency}, which the release does not hold."
            yield package.finding("error", None, message, FIXES["versions"], symbol=dependency)


RULE = Rule(
    "a planned package is missing, empty or doubled, versions differ, or a sibling is absent (whole releases only)",
    """An upload cannot be taken back, and users on a forgotten platform fall back to building the sdist, or to an old
    version. Every cell of the plan has to be filled exactly once, judging by the packages' own names and tags. NuGet
    versions are compared through their mapping from the Python version. An empty wheel that has dependencies is only a
    warning. With `check --pipeline`, which accepts part of a release,
    only a package that the pipeline does not know fails. This rule cannot be waived.""",
    FIXES,
    check,
)
