from collections.abc import Iterator
from typing import NamedTuple

from shipway.inspect.demangling import readable
from shipway.inspect.facts import Binary, Wanted
from shipway.pipeline.suppliers import SUPPLIERS
from shipway.rules.merging import merging_after
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.suppliers import known_owner, required_projects
from shipway.rules.system_libraries import is_system_library, table
from shipway.rules.system_symbols import first_manylinux_with, is_in_librt, is_pythons, is_the_systems

FIXES = {
    "not linked": "add the source file or the library that defines it. Link C++ with the C++ compiler. "
    "On Linux, -Wl,--no-undefined shows every such symbol, beside those that the program supplies",
    "one slice": "build every library that it links for both processors. Apple's linker passes over one of the wrong "
    "kind, and -undefined dynamic_lookup hides the loss",
    "another version": "bundle the very library that it was linked with. Two builds of one name often meet in a repair",
    "a newer runtime": "compile everything, prebuilt static libraries too, in the manylinux image that the tag names, "
    "or raise the tag",
    "glibc's alone": "compile everything, prebuilt static libraries too, in the musllinux image",
    "librt": "link with -lrt",
}
_SHOWN = 50


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        if package.artifact.kind != "binary":
            yield from _Search(package).findings()


class _Unbound(NamedTuple):
    """An imported symbol that nothing supplies, with the group of imports that it belongs to."""

    name: str
    wanted: Wanted


class _Search:
    """A search of one package for imported symbols that nothing supplies."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._loader = package.loader
        self._exports: dict[int, set[bytes]] = {}

    def findings(self) -> Iterator[Finding]:
        unbound = [(binary, self._unbound(binary)) for binary in self._loader.binaries]
        for binary, symbols in unbound:
            too_new = list(self._beyond_the_runtime(binary))
            yield from merging_after(_SHOWN, too_new)
            symbols = [symbol for symbol in symbols if all(symbol.name != finding.symbol for finding in too_new)]
            slices = (theirs for other, theirs in unbound if other.path == binary.path and other is not binary)
            is_alone = any(not theirs for theirs in slices)
            yield from merging_after(_SHOWN, (self._finding(binary, symbol, is_alone) for symbol in symbols))

    def _beyond_the_runtime(self, binary: Binary) -> Iterator[Finding]:
        """Yield an error for each unversioned symbol that the C or C++ runtime of the promised system lacks.

        A symbol that the linker did not find gets no version, so `platform-floor` cannot see how new it is.
        """
        target = self._package.target(binary)
        if not (binary.format == "elf" and target and (target.musl or target.floor)):
            return
        loaded = {link.need.name for link in self._loader.links(binary)}
        has_newer_cplusplus = any(
            SUPPLIERS[owner].exports_cplusplus_runtime for owner in map(known_owner, loaded) if owner
        )
        is_closed = not self._is_open(binary)
        unversioned = (
            name for wanted in binary.linkage.wanted if wanted.library is None for name in wanted.names.as_set()
        )
        for name in sorted(name.decode(errors="replace") for name in unversioned if not is_pythons(name)):
            first = None if has_newer_cplusplus and name.startswith(("_Z", "__cxa")) else first_manylinux_with(name)
            detail = f"It is {name}."
            if first and target.floor and first > target.floor:
                message = f"This needs a symbol that the C or C++ runtime of {target.label} does not have."
                fix = FIXES["a newer runtime"]
                detail = f"It is {readable(name)}, from manylinux_{first[0]}_{first[1]} on."
            elif is_closed and target.musl and "libc.so.6" not in loaded and name in table("glibc_symbols"):
                message, fix = "This needs a symbol that glibc has, and musl does not.", FIXES["glibc's alone"]
            elif is_closed and target.floor and "librt.so.1" not in loaded and is_in_librt(name, target.floor):
                message, fix = f"This needs librt on {target.label}, and does not link it.", FIXES["librt"]
            else:
                continue
            if not any(name in other.linkage.exports for other in self._loader.binaries):
                yield self._package.finding("error", binary, message, fix, detail, symbol=name)

    def _exported_by(self, binary: Binary) -> set[bytes]:
        if id(binary) not in self._exports:
            self._exports[id(binary)] = binary.linkage.exports.as_set()
        return self._exports[id(binary)]

    def _is_open(self, binary: Binary) -> bool:
        """Return whether a binary loads a library that is missing, and so could have any symbol."""
        links = self._loader.links(binary)
        return any(not (k.found or k.need.optional or is_system_library(binary.format, k.need.name)) for k in links)

    def _unbound(self, binary: Binary) -> list[_Unbound]:
        """Return the symbols that a binary imports and that the loader would not find."""
        links = self._loader.links(binary)
        found = []
        linked = {link.need.name: link.found for link in links if link.binary is binary}
        is_open = self._is_open(binary)
        for wanted in binary.linkage.wanted:
            library = linked.get(wanted.library or "")
            if wanted.library is None and not is_open:
                names = self._unsupplied(binary, wanted.names.as_set(), [link.need.name for link in links])
            elif library is None or library.linkage.reexports or library.managed:
                continue
            elif names := wanted.names.as_set() - self._exported_by(library):
                # ELF takes a symbol from whichever library has it.
                names = self._unsupplied(binary, names, []) if binary.format == "elf" else names
            found += [_Unbound(name.decode(errors="replace"), wanted) for name in sorted(names)]
        return found

    def _unsupplied(self, binary: Binary, names: set[bytes], libraries: list[str]) -> set[bytes]:
        """Return the symbols among `names` that Python, the package's other binaries and the system all lack."""
        names = {name for name in names if not is_pythons(name)}
        others = (
            other for other in self._loader.binaries if (other.format, other.arch) == (binary.format, binary.arch)
        )
        for other in (*self._loader.closure(binary), *others):
            if not names:
                break
            if other is not binary:
                names -= self._exported_by(other)
        return {name for name in names if not is_the_systems(name.decode(errors="replace"), binary, libraries)}

    def _finding(self, binary: Binary, symbol: _Unbound, is_alone: bool) -> Finding:
        """Return the finding for one undefined symbol, which is a warning if the binary might load all the same.

        `is_alone` says that another slice of the same universal file has no undefined symbols.
        """
        severity: Severity = "error"
        if library := symbol.wanted.library:
            message, fix = f"This needs a symbol that the package's {library} does not have.", FIXES["another version"]
            # Windows takes the first library of that name, and Python code decides where it looks.
            if (
                sum(
                    other.name.lower() == library.lower() and other.arch == binary.arch
                    for other in self._loader.binaries
                )
                > 1
            ):
                severity = "warning"
        elif is_alone:
            message = f"The {binary.arch} slice needs a symbol that nothing supplies, and the other slice does not."
            fix = FIXES["one slice"]
        else:
            message = "This needs a symbol that neither Python, the system nor the package supplies."
            fix = FIXES["not linked"]
            if self._could_be_supplied_at_run_time(binary) or not symbol.wanted.at_load:
                severity = "warning"
        return self._package.finding(
            severity, binary, message, fix, f"It is {readable(symbol.name)}.", symbol=symbol.name
        )

    def _could_be_supplied_at_run_time(self, binary: Binary) -> bool:
        """Return whether something outside the package could supply a binary's undefined symbols.

        The supplier can be a library that a dependency has loaded, or the program whose plug-in the binary is.
        """
        if required_projects(self._package):
            return True
        roots = (binary, *self._loader.dependents(binary))
        return not any(root.linkage.modules or root.kind == "executable" for root in roots)


RULE = Rule(
    "a symbol that has to be bound is supplied by nothing",
    """An extension module is linked with its Python symbols left open, so the linker cannot tell them from those of a
    library that was forgotten. The import then fails, often on only one processor of a universal wheel. This looks in
    Python, the system and the whole package, and checks each import from one of the package's own libraries. It is a
    warning where a dependency or a host program could supply the symbol, or where macOS looks for it only at the first
    call, unless another slice of the same file needs no such help. A symbol of the C or C++ runtime that the tag's
    oldest system lacks is always an error. So is one of glibc's in a musllinux wheel, and one of a librt that is not
    linked, unless a library from elsewhere may have it. A waiver can name the symbol, mangled or as it is shown.""",
    FIXES,
    check,
)
