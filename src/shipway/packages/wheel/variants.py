"""Make a built wheel the variant's own distribution.

This happens after the build, in the wheel's metadata. The backend sees the project as it is, so nothing that it
derives from the project's name changes, and it works with any backend.
"""

import re
from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from shipway.packages.wheel.tree import WheelTree


def rename(tree: WheelTree, name: str, dependencies: Sequence[str]) -> list[str]:
    """Returns notes for the user."""
    file = tree.dist_info / "METADATA"
    headers, blank, description = file.read_text(encoding="utf-8").partition("\n\n")
    old = canonicalize_name(tree.name_parts[0])
    if old == canonicalize_name(name) and not dependencies:
        return []

    def follow(line: re.Match[str]) -> str:
        # Extras that name the project itself have to stay within this variant.
        return f"{line[1]}: {name}" if canonicalize_name(line[2]) == old else line[0]

    headers = re.sub(r"(?m)^(Name|Requires-Dist): *([\w.-]+)", follow, headers).rstrip("\n")
    headers += "".join(f"\nRequires-Dist: {Requirement(dependency)}" for dependency in dependencies)
    file.write_text(headers + (blank or "\n") + description, encoding="utf-8", newline="\n")
    tree.name_parts[0] = canonicalize_name(name).replace("-", "_")
    stem = tree.dist_info.stem
    for folder in (tree.dist_info, tree.folder / f"{stem}.data"):
        if folder.is_dir():
            folder.rename(folder.with_stem("-".join(tree.name_parts[:2])))
    return _lookups_by_name(tree, old, name) if old != canonicalize_name(name) else []


def _lookups_by_name(tree: WheelTree, old: str, new: str) -> list[str]:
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
