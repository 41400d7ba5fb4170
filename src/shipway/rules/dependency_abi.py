from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet

from shipway.inspect.demangling import function_name
from shipway.inspect.facts import Binary
from shipway.inspect.loaders import base_name
from shipway.pipeline.accelerators import accelerator_of
from shipway.pipeline.project import requirement_name
from shipway.pipeline.suppliers import SUPPLIERS
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.suppliers import known_owner, supplier_of
from shipway.rules.system_libraries import is_system_library, is_visual_cpp_runtime
from shipway.rules.system_symbols import is_of_the_cplusplus_runtime

if TYPE_CHECKING:
    from packaging.requirements import Requirement

FIXES = {
    "a pipeline": 'state the version under "build-against", with a variant for each one that you support',
    "any other": "require the minor version that it was built against, as in ==2.13.*, and publish a wheel for each",
    **{name: f"or use only {known.stable_interface}" for name, known in SUPPLIERS.items() if known.stable_interface},
}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        if package.artifact.kind == "wheel" and package.artifact.metadata:
            for binary in package.loader.binaries:
                yield from _check_binary(context, package, binary, package.artifact.metadata.requires)


def _check_binary(context: Context, package: Package, binary: Binary, requires: tuple[str, ...]) -> Iterator[Finding]:
    """Yield an error for each dependency whose C++ symbols the binary uses.

    A dependency is exempt if `requires` pins it to one minor version.
    """
    own = requirement_name(package.artifact.metadata.name if package.artifact.metadata else "")
    projects = set(map(requirement_name, requires)) - {own}
    suppliers = {
        link.need.name: supplier
        for link in package.loader.links(binary)
        if link.binary is binary and not (link.found or link.elsewhere) and _may_change_abi(binary, link.need.name)
        if (supplier := known_owner(name := base_name(link.need.name)) or supplier_of(name, binary, projects))
    }
    for project in sorted(set(suppliers.values()) - {own}):
        libraries = [library for library, supplier in suppliers.items() if supplier == project]
        stated = _requirements(project, requires)
        if all(_admits_one_minor_version(requirement.specifier) for requirement in stated) and stated:
            continue
        if symbols := _cplusplus_symbols(package, binary, libraries):
            promise = f"requires {min(map(str, stated), key=len)}" if stated else f"does not require {project} at all"
            message = f"This binds C++ symbols of {project}, which change with each minor version, but it {promise}."
            fix = FIXES["a pipeline" if context.release else "any other"]
            fix += f", {FIXES[project]}" if project in FIXES else ""
            detail = f"Such as: {function_name(symbols[0])}."
            yield package.finding("error", binary, message, fix, detail, symbol=project, merges=True)


def _may_change_abi(binary: Binary, library: str) -> bool:
    """Return whether a needed library's ABI may change between releases of the package that supplies it.

    System libraries and GPU runtimes count as stable. So does a library with a small version in its name, as in
    libtbb.so.12. The large number in Arrow's names is its release, and promises nothing.
    """
    name = base_name(library)
    is_stable = re.search(r"\.so\.\d\d?(\.|$)|\.\d\d?\.dylib|[a-z]\d\d?\.dll|^Qt", name) and not known_owner(name)
    is_the_systems = is_system_library(binary.format, library) or is_visual_cpp_runtime(name)
    return not (is_stable or is_the_systems or accelerator_of(name))


def _requirements(project: str, requires: tuple[str, ...]) -> list[Requirement]:
    """Return the requirements on `project` that apply without extras or, if there are none, those of the extras.

    Requirements that have no marker are combined into one, which is then the only one returned.
    """
    from packaging.requirements import InvalidRequirement, Requirement

    found = []
    for text in (text for text in requires if requirement_name(text) == project):
        with suppress(InvalidRequirement):
            found.append(Requirement(text))
    always = [requirement for requirement in found if "extra" not in str(requirement.marker)]
    unmarked = [requirement for requirement in always if requirement.marker is None]
    if len(unmarked) > 1:
        unmarked[0].specifier = SpecifierSet(",".join(str(r.specifier) for r in unmarked if r.specifier))
    return unmarked[:1] or always or found


def _admits_one_minor_version(specifier: SpecifierSet) -> bool:
    """Return whether a version specifier allows at most one major.minor version, as ==2.13.* does."""
    if any(
        part.operator in ("==", "===") and part.version != f"{part.version.partition('.')[0]}.*" for part in specifier
    ):
        return True
    named = [[*map(int, re.findall(r"\d+", part.version)[:3]), 0, 0, 0][:3] for part in specifier]
    majors, minors, patches = (
        {max(n[at] + step, 0) for n in named for step in (-1, 0, 1)} | {0, 999} for at in range(3)
    )
    admitted = {(a, b) for a, b, c in product(majors, minors, patches) if f"{a}.{b}.{c}" in specifier}
    return len(admitted) <= 1


def _cplusplus_symbols(package: Package, binary: Binary, libraries: list[str]) -> list[str]:
    """Return the C++ symbols that a binary must be importing from `libraries`, shortest first.

    Symbols that the package itself or the C++ runtime supplies are left out.
    """
    wanted = (wanted for wanted in binary.linkage.wanted if wanted.library in (None, *libraries))
    names = {name for group in wanted for name in group.names.as_set() if name.startswith((b"_Z", b"?"))}
    for other in package.loader.binaries if names else ():
        names -= other.linkage.exports.as_set() if other is not binary else set()
    texts = (name.decode(errors="replace") for name in names)
    return sorted((name for name in texts if not is_of_the_cplusplus_runtime(name)), key=lambda name: (len(name), name))


RULE = Rule(
    "a binary binds a dependency's C++ symbols, and the wheel admits other minor versions of that dependency",
    """C++ libraries such as libtorch keep no stable interface between minor versions. An extension that requires
    torch>=2.6 installs beside any later torch, and then fails at import with "undefined symbol". A binary that uses
    only C functions, such as PyTorch's stable interface, passes. So does one that links a library whose name carries
    an interface version, such as libtbb.so.12. A waiver's symbol is the dependency's name.""",
    FIXES,
    check,
)
