"""Make a built wheel the variant's own distribution.

This happens after the build, in the wheel's metadata. The backend sees the project as it is, so nothing that it
derives from the project's name changes, and it works with any backend.
"""

import re
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.pins import Pin
from shipway.pipeline.versions import with_label

_REQUIREMENT = re.compile(r"\nRequires-Dist: *(.*)")


def make_variant(job: Job, tree: WheelTree) -> None:
    """Give a wheel the variant's name, version and requirements. A wheel that has them already stays as it is."""
    release = job.release
    variant = release.settings.variants[str(job.cell.variant)]
    old = canonicalize_name(tree.name_parts[0])
    new = canonicalize_name(job.cell.name)
    public = release.nightly_version(job.cell.variant) or tree.name_parts[1]
    version = with_label(public, variant.local)
    changes_requirements = variant.dependencies or variant.replace_dependencies or job.spec.against or release.nightly
    if (old, tree.name_parts[1]) == (new, version) and not changes_requirements:
        return
    file = tree.dist_info / "METADATA"
    headers, blank, description = file.read_text(encoding="utf-8").partition("\n\n")
    requirements = _requirements(job, _REQUIREMENT.findall(headers), old, public.partition("+")[0])
    headers = re.sub(r"(?m)^Name:.*", f"Name: {job.cell.name}", _REQUIREMENT.sub("", headers).rstrip("\n"))
    headers = re.sub(r"(?m)^Version:.*", f"Version: {version}", headers)
    headers += "".join(f"\nRequires-Dist: {requirement}" for requirement in requirements)
    file.write_text(headers + (blank or "\n") + description, encoding="utf-8", newline="\n")
    tree.name_parts[:2] = [new.replace("-", "_"), version]
    for folder in filter(Path.is_dir, (tree.dist_info, tree.dist_info.with_suffix(".data"))):
        folder.rename(folder.with_stem("-".join(tree.name_parts[:2])))
    if old != new:
        job.notes.extend(_notes_on_name_lookups(tree, old, job.cell.name))


def _requirements(job: Job, stated: list[str], former: str, version: str) -> list[Requirement]:
    """Return the variant's requirements, given those of the wheel `former`. `version` stands for {version}."""
    release = job.release
    variant = release.settings.variants[str(job.cell.variant)]
    try:
        requirements = list(map(Requirement, stated))
    except InvalidRequirement as error:
        raise BuildError(f"the backend wrote an invalid requirement: {error}") from error
    for name, nightly in release.nightly.by_distribution.items() if release.nightly else ():
        for requirement in _named(requirements, name):
            requirement.specifier = SpecifierSet(f"=={nightly}")
    # Extras that name the project itself have to stay within this variant.
    for requirement in (*_named(requirements, release.project.name), *_named(requirements, former)):
        requirement.name = job.cell.name
    for name, text in variant.replace_dependencies.items():
        requirements = _replaced(requirements, name, text and text.replace("{version}", version))
    requirements += (Requirement(text.replace("{version}", version)) for text in variant.dependencies)
    for pin in job.spec.against:
        job.notes.extend(_require(requirements, pin, job.spec.toolchain.versions[pin.name]))
    return requirements


def _named(requirements: list[Requirement], name: str) -> list[Requirement]:
    return [each for each in requirements if canonicalize_name(each.name) == canonicalize_name(name)]


def _replaced(requirements: list[Requirement], name: str, text: str | None) -> list[Requirement]:
    """Return the requirements with each one on `name` replaced by `text`, or removed if that is None.

    The new requirement keeps the old one's markers, so that it applies wherever the old one did.
    """
    if not (replaced := _named(requirements, name)):
        raise BuildError(f'"replace-dependencies" names {name}, which the project does not require')
    result = []
    for old in requirements:
        if old not in replaced:
            result.append(old)
        elif text:
            new = Requirement(text)
            markers = [f"({marker})" for marker in (old.marker, new.marker) if marker]
            new.marker = Marker(" and ".join(markers)) if markers else None
            result.append(new)
    return result


def _require(requirements: list[Requirement], pin: Pin, built_with: str) -> list[str]:
    """Narrow the requirements, in place, to the version series of a dependency that the wheel was built against.

    `built_with` is the exact version that the build used. Return a note for each requirement that excluded it.
    """
    # A local label names one index's build, which other indexes refuse in a requirement.
    wanted = SpecifierSet(pin.specifier.partition("+")[0])
    notes = []
    stated = _named(requirements, pin.name)
    for requirement in stated:
        fits = requirement.specifier.contains(built_with, prereleases=True)
        if not fits:
            notes.append(f"the project requires {requirement}, and this wheel {pin.name}{wanted}")
        if not (fits and any(part.operator == "==" and "*" not in part.version for part in requirement.specifier)):
            requirement.specifier, requirement.url = wanted, None
    if all("extra" in str(requirement.marker) for requirement in stated):
        requirements.append(Requirement(f"{pin.name}{wanted}"))
    return notes


def _notes_on_name_lookups(tree: WheelTree, old: str, new: str) -> list[str]:
    """Return a note for each Python file that looks up the distribution's metadata under its old name.

    A call such as `importlib.metadata.version(old)` fails once the distribution is renamed.
    """
    spelled = "[-_.]".join(map(re.escape, old.split("-")))
    lookup = re.compile(
        rf"""\b(version|metadata|(get_)?distribution)\(\s*(["']{spelled}["']|__name__|__package__)""".encode(), re.I
    )
    users = sorted(
        file.relative_to(tree.folder).as_posix()
        for file in tree.folder.rglob("*.py")
        if lookup.search(file.read_bytes())
    )
    return [
        f'{user} looks the distribution "{old}" up by name, which fails where only "{new}" is installed'
        for user in users
    ]
