from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from shipway.inspect.facts import Binary
from shipway.pipeline import nuget_ids
from shipway.pipeline.kinds import kind_named
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.system_libraries import is_bundled_by_repair
from shipway.wording import format_size

if TYPE_CHECKING:
    from shipway.pipeline.release import Release

FIXES = {
    "debug info is shipped": "strip it, or remove -g, /Zi and DebugType from the project's own flags",
    "symbols are lost": "remove -s, strip steps and DebugType=none from the build. Waive a prebuilt library",
    "symbols do not match": "keep the symbols of the very build that is shipped, and build again",
}
_NOTABLE_SIZE = 1_000_000


def check(context: Context) -> Iterator[Finding]:
    """Yield findings for debug info that should not be shipped, and for symbols that are lost or do not match."""
    if not (context.release and context.release.symbols_inside):
        yield from _bloated(context)
    if (release := context.release) is None:
        return
    name = release.configuration.name
    wanted = release.configuration.symbols
    kept = {found.build_id for package in context.packages for found in package.artifact.symbol_files}
    for package, binary in context.binaries():
        if package.artifact.kind == "binary" or not binary.loadable or is_bundled_by_repair(binary.path, binary.name):
            continue
        if binary.symbols.embedded and not release.symbols_inside:
            if not (binary.managed and _ships_managed_symbols(release, package)):
                message = f"{name} ships no debug info{' inside its packages' if wanted else ''}, and this has some."
                yield package.finding("error", binary, message, FIXES["debug info is shipped"])
        elif wanted and not binary.symbols.embedded and binary.symbols.build_id not in kept:
            yield from _lost_symbols(context, package, binary, name)
    yield from _check_symbol_files(context, release)


def _check_symbol_files(context: Context, release: Release) -> Iterator[Finding]:
    """Yield an error for each symbol file that the configuration does not ship there, or that matches no binary."""
    name = release.configuration.name
    wanted = release.configuration.symbols
    shipped = {binary.symbols.build_id for _, binary in context.binaries() if binary.kind != "symbols"}
    managed = {binary.symbols.build_id for _, binary in context.binaries() if binary.managed}
    for package in context.packages:
        beside = kind_named(package.artifact.kind).holds_symbols
        for found in package.artifact.symbol_files:
            if _ships_managed_symbols(release, package) and found.build_id in managed:
                continue
            if not wanted or not (beside or release.symbols_inside):
                message = f"{name} ships no symbol files{' inside its packages' if wanted else ''}, and this is one."
                yield package.finding("error", found.path, message, FIXES["debug info is shipped"])
            elif found.build_id not in shipped and context.sees_symbols:
                message = "This symbol file matches no binary of the release."
                yield package.finding("error", found.path, message, FIXES["symbols do not match"])


def _ships_managed_symbols(release: Release, package: Package) -> bool:
    """Return whether a package is one of the pipeline's .NET projects that is allowed to ship its own debug symbols.

    Under a configuration without symbols, a .NET project decides that for itself.
    """
    if release.configuration.symbols or release.dotnet is None or package.artifact.metadata is None:
        return False
    return package.artifact.metadata.name.lower() in nuget_ids.own_versions(release)


def _bloated(context: Context) -> Iterator[Finding]:
    for package in (package for package in context.packages if package.artifact.kind in ("wheel", "nuget")):
        binaries = package.artifact.binaries
        whole = package.artifact.unpacked_size
        size = sum(binary.symbols.size for binary in binaries if not binary.nested)
        if size >= _NOTABLE_SIZE and 2 * size > whole:
            largest = max(binaries, key=lambda binary: binary.symbols.size)
            detail = (
                f"It is {format_size(size)} of {format_size(whole)}, and {format_size(largest.symbols.size)} lies here."
            )
            yield package.finding(
                "warning", largest, "Most of this package is debug info.", FIXES["debug info is shipped"], detail
            )


def _lost_symbols(context: Context, package: Package, binary: Binary, configuration: str) -> Iterator[Finding]:
    if binary.managed and not binary.managed.runs_code:
        return
    message = f"{configuration} keeps symbols, but there are none that match this binary."
    if binary.format == "macho":
        # Apple's linker leaves debug info in the object files, and only dsymutil gathers it.
        yield package.finding("warning", binary, message, "install dsymutil (LLVM has one) where this is built")
    elif context.sees_symbols or (context.release and context.release.symbols_inside) or not binary.symbols.build_id:
        yield package.finding("error", binary, message, FIXES["symbols are lost"])
    else:
        fix = "check the folder that holds the symbol archives as well"
        yield package.finding("warning", binary, f"{configuration} keeps symbols, but none were given to compare.", fix)


RULE = Rule(
    "Release ships debug info, or RelWithDebInfo lost it or kept symbols that do not match",
    """Symbols are the real difference between the two configurations. Debug info makes a package several times larger,
    and symbols from another build are useless when a crash report comes in. Each binary is matched by its GNU build id,
    its PDB's GUID and age, or its Mach-O UUID. Libraries that a repair tool bundled are exempt. A Mach-O file without a
    dSYM is a warning, because not every machine has dsymutil. All that needs a pipeline. With or without one, a
    package that is mostly debug info, from 1 MB on, gives a warning.""",
    FIXES,
    check,
)
