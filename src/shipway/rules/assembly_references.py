import posixpath
import re
from collections.abc import Iterator

from shipway.inspect.facts import Binary
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.system_libraries import table

FIXES = {
    "a project reference": 'remove PrivateAssets="all", so that it becomes a dependency, or pack its assembly too',
    "a package or a file": "refer to it by a PackageReference whose assets are not private",
}
_CONSUMED = r"(?i)(?:runtimes/[^/]+/)?lib/(?:([^/]+)/)?[^/]+"
# These assemblies come with .NET Framework, .NET Standard, ASP.NET Core, or the desktop and mobile workloads.
_OF_SOME_FRAMEWORK = (
    r"(?i)(System|Microsoft\.(AspNetCore|Extensions|Net\.Http|JSInterop|Win32|Build|VisualBasic|VisualC|JScript|Windows"
    r"|iOS|macOS|MacCatalyst|tvOS)|Windows\w*|WinRT|Presentation\w+|UIAutomation\w+|ReachFramework|Accessibility"
    r"|CustomMarshalers|Mono|Java\.Interop|_Microsoft\.Android|Xamarin|Tizen|OpenTK-1)(\..*)?"
)


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each assembly reference that no framework, NuGet package or dependency satisfies."""
    private = (
        {name.lower() for name in context.release.dotnet.private}
        if context.release and context.release.dotnet
        else set()
    )
    for package in (package for package in context.packages if package.artifact.kind == "nuget"):
        brought, unseen = _from_dependencies(context, package)
        reported = set()
        for assembly in filter(_is_consumed, package.artifact.binaries):
            for name in _external_references(package, assembly):
                lower = name.lower()
                if lower in brought or (lower, assembly.name) in reported:
                    continue
                # Most assemblies are named after their package, or after a part of its id.
                if lower not in private and any(_share_first_word(lower, other) for other in unseen):
                    continue
                reported.add((lower, assembly.name))
                severity: Severity = "warning" if unseen and lower not in private else "error"
                message = f"This needs {name}, which neither the framework, the package nor a dependency has."
                detail = (
                    f"Only {', '.join(sorted(unseen))}, not checked here, could bring it."
                    if severity == "warning"
                    else None
                )
                fix = FIXES["a project reference" if lower in private else "a package or a file"]
                yield package.finding(severity, assembly, message, fix, detail, symbol=name)


def _is_consumed(binary: Binary) -> bool:
    """Return whether a binary is a .NET assembly with code in a lib/ folder, which consumers of the package load."""
    return bool(binary.managed and binary.managed.runs_code and re.fullmatch(_CONSUMED, binary.path))


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].lower()


def _framework(path: str) -> str | None:
    """Return the target framework of a path under lib/, "" if it names none, or None for any other path."""
    found = re.fullmatch(_CONSUMED, path)
    return (found[1] or "").lower() if found else None


def _external_references(package: Package, assembly: Binary) -> Iterator[str]:
    """Yield the names of the assemblies that `assembly` refers to and that its framework and package both lack."""
    framework = _framework(assembly.path) or ""
    metadata = package.artifact.metadata
    beside = {
        _stem(binary.path)
        for binary in package.artifact.binaries
        if binary.managed and _framework(binary.path) in (framework, None)
    }
    is_plain = re.fullmatch(r"net([5-9]|\d\d)\.\d+", framework) and not (
        metadata and "frameworkreferences" in metadata.core
    )
    for name in assembly.managed.references if assembly.managed else ():
        in_framework = name in table("framework_assemblies") or (
            not is_plain and re.fullmatch(_OF_SOME_FRAMEWORK, name)
        )
        if not in_framework and name.lower() not in beside:
            yield name


def _from_dependencies(context: Context, package: Package) -> tuple[set[str], set[str]]:
    """Return the assembly names that a package's dependencies supply, and the ids of the dependencies that are absent.

    Dependencies are followed transitively, among the packages that are checked together.
    """
    reached = [package]
    brought = set()
    unseen = set()
    for current in reached:
        found = context.dependencies_of(current)
        here = {other.artifact.metadata.name.lower() for other in found if other.artifact.metadata}
        declared = current.artifact.metadata.dependencies if current.artifact.metadata else ()
        unseen |= {name.lower() for name, _ in declared} - here
        for other in found:
            if not any(other is known for known in reached):
                reached.append(other)
                brought |= {_stem(binary.path) for binary in other.artifact.binaries if binary.managed}
    return brought, unseen


def _share_first_word(assembly: str, package_id: str) -> bool:
    return assembly.partition(".")[0] == package_id.partition(".")[0]


RULE = Rule(
    "an assembly needs another that neither the framework, the package nor a declared dependency has",
    """Such a package restores and compiles, and throws FileNotFoundException when a user first reaches the code that
    needs the absent assembly. A private project reference is the usual cause. Assemblies under lib/ are checked against
    the package and the dependencies that are checked with it. A dependency that is not at hand is taken to bring what
    shares the first word of its id, and makes any other finding a warning, unless the pipeline shows that the assembly
    is a private reference's.""",
    FIXES,
    check,
)
