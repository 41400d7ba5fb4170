"""Make a built wheel the variant's own distribution.

This happens after the build, in the wheel's metadata. The backend sees the project as it is, so nothing that it
derives from the project's name changes, and it works with any backend.
"""

import re
from collections.abc import Mapping

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from shipway.errors import BuildError
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.model.builds import Variant
from shipway.pipeline.pins import Pin
from shipway.pipeline.versions import with_label


def rename(tree: WheelTree, name: str, variant: Variant, version: str | None = None) -> list[str]:
    """Give a wheel the variant's distribution name, local version and dependencies, and return notes for the user.

    `version`, if given, replaces the project's version.
    """
    file = tree.dist_info / "METADATA"
    headers, blank, description = file.read_text(encoding="utf-8").partition("\n\n")
    old = canonicalize_name(tree.name_parts[0])
    public = version or tree.name_parts[1]
    own = with_label(public, variant.local)
    if (old, own) == (canonicalize_name(name), tree.name_parts[1]) and not (
        variant.dependencies or variant.replace_dependencies
    ):
        return []

    def with_new_name(line: re.Match[str]) -> str:
        """Return a Name or Requires-Dist header with the variant's name in place of the project's."""
        # Extras that name the project itself have to stay within this variant.
        return f"{line[1]}: {name}" if canonicalize_name(line[2]) == old else line[0]

    def pinned(text: str) -> Requirement:
        """Parse a requirement, with the wheel's public version in place of {version}."""
        return Requirement(text.replace("{version}", public.partition("+")[0]))

    headers = re.sub(r"(?m)^(Name|Requires-Dist): *([\w.-]+)", with_new_name, headers).rstrip("\n")
    headers = re.sub(r"(?m)^Version:.*", f"Version: {own}", headers)
    for replaced, text in variant.replace_dependencies.items():
        headers = _replace_requirement(headers, replaced, pinned(text) if text else None)
    headers += "".join(f"\nRequires-Dist: {pinned(dependency)}" for dependency in variant.dependencies)
    file.write_text(headers + (blank or "\n") + description, encoding="utf-8", newline="\n")
    tree.name_parts[:2] = [canonicalize_name(name).replace("-", "_"), own]
    stem = tree.dist_info.stem
    for folder in (tree.dist_info, tree.folder / f"{stem}.data"):
        if folder.is_dir():
            folder.rename(folder.with_stem("-".join(tree.name_parts[:2])))
    return _notes_on_name_lookups(tree, old, name) if old != canonicalize_name(name) else []


def pin(tree: WheelTree, versions: Mapping[str, str]) -> None:
    """Pin the wheel's existing requirements on the distributions in `versions` to exactly those versions."""
    wanted = {canonicalize_name(name): version for name, version in versions.items()}

    def pinned(line: re.Match[str]) -> str:
        """Return a Requires-Dist line, pinned with == if its distribution has a wanted version."""
        requirement = Requirement(line[1])
        if (version := wanted.get(canonicalize_name(requirement.name))) is None:
            return line[0]
        requirement.specifier = SpecifierSet(f"=={version}")
        return f"Requires-Dist: {requirement}"

    file = tree.dist_info / "METADATA"
    headers, blank, description = file.read_text(encoding="utf-8").partition("\n\n")
    file.write_text(
        re.sub(r"(?m)^Requires-Dist: *(.*)", pinned, headers) + blank + description, encoding="utf-8", newline="\n"
    )


def require(tree: WheelTree, pin: Pin, built_with: str) -> list[str]:
    """Make a wheel require the version series of a dependency that it was built against, and return notes.

    `built_with` is the exact version that the build used. A note says that the project's requirement excluded it.
    """
    # A local label names one index's build, which other indexes refuse in a requirement.
    wanted = SpecifierSet(pin.specifier.partition("+")[0])
    notes = []
    is_required = False

    def pinned(line: re.Match[str]) -> str:
        """Return a Requires-Dist line, narrowed to the built-against series if it names that dependency."""
        nonlocal is_required
        if canonicalize_name((requirement := Requirement(line[1])).name) != pin.name:
            return line[0]
        is_required |= "extra" not in str(requirement.marker)
        fits = requirement.specifier.contains(built_with, prereleases=True)
        if not fits:
            notes.append(f"the project requires {line[1]}, and this wheel {pin.name}{wanted}")
        if not (fits and any(part.operator == "==" and "*" not in part.version for part in requirement.specifier)):
            requirement.specifier, requirement.url = wanted, None
        return f"Requires-Dist: {requirement}"

    file = tree.dist_info / "METADATA"
    headers, blank, description = file.read_text(encoding="utf-8").partition("\n\n")
    headers = re.sub(r"(?m)^Requires-Dist: *(.*)", pinned, headers).rstrip("\n")
    headers += "" if is_required else f"\nRequires-Dist: {pin.name}{wanted}"
    file.write_text(headers + (blank or "\n") + description, encoding="utf-8", newline="\n")
    return notes


def _replace_requirement(headers: str, name: str, new: Requirement | None) -> str:
    """Return METADATA headers with each requirement on `name` replaced by `new`, or removed if `new` is None.

    The new requirement keeps the old one's markers, so that it applies wherever the old one did.
    """

    def rewritten(line: re.Match[str]) -> str:
        """Return a Requires-Dist line, replaced or removed if it names the dependency."""
        if canonicalize_name((old := Requirement(line[1])).name) != canonicalize_name(name):
            return line[0]
        markers = [f"({marker})" for marker in (old.marker, new and new.marker) if marker]
        unmarked = str(new).partition(";")[0].strip()
        return (
            ""
            if new is None
            else f"\nRequires-Dist: {Requirement(' ; '.join(filter(None, [unmarked, ' and '.join(markers)])))}"
        )

    stated = (Requirement(text).name for text in re.findall(r"\nRequires-Dist: *(.*)", headers))
    if canonicalize_name(name) not in map(canonicalize_name, stated):
        raise BuildError(f'"replace-dependencies" names {name}, which the project does not require')
    return re.sub(r"\nRequires-Dist: *(.*)", rewritten, headers)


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
