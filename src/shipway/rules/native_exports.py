import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from shipway.inspect.demangling import readable
from shipway.inspect.facts import Binary, PInvoke
from shipway.inspect.loaders import answers_to
from shipway.pipeline.versions import normalize_nuget, restored_nuget_version
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.system_libraries import is_system_import, is_system_library
from shipway.rules.targets import runtime_id_of, runtime_target

FIXES = {
    "Windows": 'export it with __declspec(dllexport) or a .def file, and as extern "C"',
    "Linux and macOS": 'give it default visibility and extern "C", and check any version script or export list',
    "absent library": "add the library for this runtime id, under the name that the import states",
    "a resolver": 'say which library the name stands for, under "dotnet.imports" in the pipeline',
    "GetExport": 'list the names that it looks up, under "exports" in the pipeline',
}
_NEVER_CALLED = ". If this build never calls it, waive the symbol"


class _Place(NamedTuple):
    """The native libraries that one package ships for one platform."""

    package: Package
    runtime_id: str | None
    libraries: list[Binary]


def check(context: Context) -> Iterator[Finding]:
    """Yield findings for P/Invoke entry points, and exports that the pipeline requires, that shipped libraries lack."""
    places = [place for package in context.packages for place in _places(package)]
    dotnet = context.release.settings.dotnet if context.release else None
    findings: list[Finding] = []
    for owner, assembly in context.binaries():
        if assembly.managed and assembly.managed.pinvokes:
            meant = dotnet.imports if dotnet else {}
            calls = tuple(
                call._replace(module=meant.get(call.module, call.module)) for call in assembly.managed.pinvokes
            )
            serving = _places_serving(context, owner, assembly, places)
            findings += _check_pinvokes(assembly.name, calls, serving)
            if assembly.managed.resolves_imports:
                findings += _left_to_a_resolver(owner, assembly, calls, serving)
        if (
            assembly.managed
            and assembly.managed.looks_up_exports
            and not (context.release and context.release.settings.exports)
        ):
            message = "The wrapper looks exports up as it runs, with GetExport or dlsym, so those were not checked."
            findings.append(owner.finding("note", assembly, message, FIXES["GetExport"]))
    # One wrapper is often built for several frameworks.
    yield from dict.fromkeys(findings)
    for place in places:
        yield from _check_required_exports(context, place)


def _left_to_a_resolver(
    owner: Package, assembly: Binary, calls: tuple[PInvoke, ...], places: list[_Place]
) -> Iterator[Finding]:
    """Yield a note for each imported library name that goes unchecked because the assembly resolves it itself."""
    libraries = [library for place in places for library in place.libraries]
    for module in dict.fromkeys(call.module for call in calls if libraries):
        if not is_system_import(module) and not any(answers_to(library, module) for library in libraries):
            message = f'The wrapper maps "{module}" with a resolver of its own, so those imports were not checked.'
            yield owner.finding("note", assembly, message, FIXES["a resolver"], symbol=module)


def _places(package: Package) -> Iterator[_Place]:
    """Yield a package's native libraries in groups: one for each NuGet runtime id, or a single one otherwise."""
    by_runtime = defaultdict(list)
    for binary in package.loader.binaries:
        if (binary.native or not binary.managed) and (binary.kind == "library" or binary.format == "elf"):
            by_runtime[runtime_id_of(binary.path) if package.artifact.kind == "nuget" else None].append(binary)
    return (_Place(package, runtime_id, libraries) for runtime_id, libraries in by_runtime.items())


def _places_serving(context: Context, owner: Package, assembly: Binary, places: list[_Place]) -> list[_Place]:
    """Return the groups of native libraries that this assembly's P/Invokes can bind to."""
    return [p for p in places if _belong_together(context, owner, p.package) and _runs_on(owner, assembly, p)]


def _belong_together(context: Context, wrapper: Package, natives: Package) -> bool:
    """Return whether the .NET assemblies in `wrapper` are meant to call the native libraries in `natives`.

    NuGet packages are matched by a dependency between them or else by version, and bare binaries by folder.
    """
    first, second = wrapper.artifact, natives.artifact
    if first is second or first.kind == second.kind == "binary":
        return first is second or first.file.absolute().parent in second.file.absolute().parents
    if not (first.kind == second.kind == "nuget" and first.metadata and second.metadata):
        return first.kind == second.kind == "nuget"
    # A folder can hold several releases, and a library is checked only against the wrapper of its own release.
    for package, other in ((first.metadata, second.metadata), (second.metadata, first.metadata)):
        for name, allowed in package.dependencies:
            if name.lower() == other.name.lower():
                return other.version == restored_nuget_version(allowed, _versions_of(context, name))
    return normalize_nuget(first.metadata.version) == normalize_nuget(second.metadata.version)


def _versions_of(context: Context, name: str) -> list[str]:
    described = (package.artifact.metadata for package in context.packages if package.artifact.kind == "nuget")
    return [metadata.version for metadata in described if metadata and metadata.name.lower() == name.lower()]


def _check_pinvokes(owner: str, pinvokes: tuple[PInvoke, ...], places: list[_Place]) -> Iterator[Finding]:
    """Yield a finding for each P/Invoke of the assembly `owner` whose entry point or library a platform lacks."""
    by_module: dict[str, list[PInvoke]] = defaultdict(list)
    for call in pinvokes:
        by_module[call.module].append(call)
    for module, calls in by_module.items():
        matches = [(place, [library for library in place.libraries if answers_to(library, module)]) for place in places]
        served = [place for place, libraries in matches if libraries]
        for place, libraries in matches:
            for library in libraries:
                yield from _missing_calls(place, library, calls)
            if libraries or not place.runtime_id or not _is_needed_on_platform(module, by_module, place):
                continue
            misnamed = [
                library for library in place.libraries if all(_exports_entry_point(library, call) for call in calls)
            ]
            only_hope = bool(misnamed) and not any(other.runtime_id == place.runtime_id for other in served)
            if only_hope or any(other.package is place.package for other in served):
                # Where no runtime id has the name, the wrapper may well map it with a resolver of its own.
                yield _absent_library("error" if served else "warning", place, owner, calls, misnamed)


def _runs_on(owner: Package, assembly: Binary, place: _Place) -> bool:
    """Return whether an assembly can run on the platform of a group of native libraries.

    An assembly under runtimes/, or one built for a framework such as net8.0-android, runs only on that platform.
    """
    there = runtime_target(place.runtime_id) if place.runtime_id else None
    if there is None:
        return True
    if framework := re.match(r"lib/(?:net[\d.]+-|mono|xamarin\.?)(android|ios|maccatalyst|windows)", assembly.path):
        return there.os == {"maccatalyst": "ios"}.get(framework[1], framework[1])
    own = owner.target(assembly)
    return own is None or (own.os == there.os and (not own.arches or not there.arches or own.arches == there.arches))


def _is_needed_on_platform(module: str, by_module: dict[str, list[PInvoke]], place: _Place) -> bool:
    """Return whether the package has to ship the imported library `module` for the platform of `place`.

    The library is not needed if it is the system's, or if the wrapper imports any of the same functions from another
    library that the platform has.
    """
    if any(is_system_library(place.libraries[0].format, name) for name in (module, f"{module}.so", f"lib{module}.so")):
        return False
    wanted = {call.entry_point for call in by_module[module]}
    others = (calls for other, calls in by_module.items() if any(answers_to(lib, other) for lib in place.libraries))
    return not any(call.entry_point in wanted for calls in others for call in calls)


def _absent_library(
    severity: Severity, place: _Place, owner: str, calls: list[PInvoke], misnamed: list[Binary]
) -> Finding:
    """Return the finding that a runtime id has no library with the name that the P/Invokes import.

    `misnamed` holds the libraries that export those entry points under another file name.
    """
    module = calls[0].module
    message = f'{owner} imports from "{module}", but {place.runtime_id} has no library that answers to that name.'
    detail = f"{calls[0].method} calls {calls[0].entry_point} in it."
    detail += "".join(f" {library.name} has these entry points." for library in misnamed[:1])
    fix = FIXES["absent library"]
    folder = f"runtimes/{place.runtime_id}/native"
    return place.package.finding(severity, place.libraries[0], message, fix, detail, symbol=module, path=folder)


def _missing_calls(place: _Place, library: Binary, calls: list[PInvoke]) -> Iterator[Finding]:
    """Yield an error for each P/Invoke whose entry point cannot be found through this library."""
    # dlsym also searches a library's dependencies, and GetProcAddress does not.
    searched = [library] if library.format == "pe" else place.package.loader.closure(library)
    for call in calls:
        if not any(_exports_entry_point(candidate, call) for candidate in searched):
            where = place.runtime_id or place.package.platform(library) or library.arch
            message = "This library lacks an entry point that the .NET wrapper calls."
            detail = f"{call.method} needs {readable(call.entry_point)} on {where}."
            fix = _fix(library) + _NEVER_CALLED
            yield place.package.finding("error", library, message, fix, detail, symbol=call.entry_point)


def _exports_entry_point(library: Binary, call: PInvoke) -> bool:
    """Return whether a library exports a P/Invoke's entry point, allowing for Windows' A, W and stdcall spellings."""
    exports = library.linkage.exports
    names = [call.entry_point]
    if library.format == "pe" and not call.exact_spelling:
        names.append(call.entry_point + ("W" if call.unicode else "A"))
    if any(name in exports for name in names):
        return True
    return (library.format, library.arch) == ("pe", "x86") and any(exports.starting_with(f"_{n}@") for n in names)


def _fix(library: Binary) -> str:
    return FIXES["Windows" if library.format == "pe" else "Linux and macOS"]


def _check_required_exports(context: Context, place: _Place) -> Iterator[Finding]:
    """Yield an error for each symbol or library that the pipeline lists under "exports" and that `place` lacks."""
    if context.release is None:
        return
    package = place.package
    for entry in context.release.settings.exports:
        platform = package.platform(place.libraries[0])
        if not entry.applies_to(package.variant, platform):
            continue
        libraries = [b for b in place.libraries if fnmatchcase(b.name, entry.library) or answers_to(b, entry.library)]
        if not libraries and package.artifact.kind == "wheel":
            message = f'The pipeline requires exports of "{entry.library}", but this package has no such library.'
            fix = "ship the library, or narrow the entry with variant or platform"
            yield package.finding("error", None, message, fix, symbol=entry.library)
        for library in libraries:
            for symbol in entry.symbols:
                if symbol not in library.linkage.exports:
                    message = "This library lacks an export that the pipeline requires."
                    detail = f"{symbol} on {place.runtime_id or platform}."
                    yield package.finding("error", library, message, _fix(library), detail, symbol=symbol)


RULE = Rule(
    "a P/Invoke entry point, or an export that the pipeline requires, is absent from a shipped library",
    """.NET binds an entry point on its first call, so a missing export shows up only when a user reaches that method,
    on that system. shipway reads every DllImport and LibraryImport from the metadata, and checks it against the
    library for each runtime id, also where the two are in different packages of one version. Libraries that the set
    does not ship are not checked. A waiver has to name symbols.""",
    FIXES,
    check,
)
