from collections.abc import Iterator
from fnmatch import fnmatchcase

from shipway.inspect.loaders import Link, Loader, base_name
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.system_libraries import is_mingw_runtime, is_system_library, is_visual_cpp_runtime

FIXES = {
    "not in the package": "bundle it with auditwheel, delocate or delvewheel, link it statically, "
    'or list it under "external" in the pipeline',
    "not reachable": "give the binary a search path relative to itself: $ORIGIN on Linux and @loader_path on macOS "
    "(CMake's INSTALL_RPATH). On Windows, put the two side by side",
    "MinGW's runtime": "link with -static, or with -static-libgcc and -static-libstdc++, or bundle it with delvewheel",
    "a link's text": "pack the library itself under this name. Packages hold no symbolic links",
}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        if package.artifact.kind == "binary":
            # A bare binary has no package in which to look.
            continue
        other_paths = set(package.artifact.members) - {binary.path for binary in package.artifact.binaries}
        other_members = {path.rpartition("/")[2] for path in other_paths}
        for link in _unmet(package.loader):
            name, target = base_name(link.need.name), package.target(link.binary)
            is_musl = target is not None and target.musl and package.artifact.kind == "wheel"
            if not (
                is_system_library(link.binary.format, link.need.name, is_musl)
                or _is_provided(context, package, link, name)
            ):
                yield _finding(context, package, link, name, other_members)


def _finding(context: Context, package: Package, link: Link, name: str, other_members: set[str]) -> Finding:
    severity: Severity = "error" if context.release and not is_visual_cpp_runtime(name) else "warning"
    fix, detail = FIXES["not in the package"], None
    if link.binary.format != "pe" and link.need.name.startswith("/"):
        severity, cause = "error", "is a path on the build machine"
        fix = FIXES["not reachable"] if link.elsewhere else fix
    elif link.elsewhere:
        cause, fix = "is in the package but not where the loader looks", FIXES["not reachable"]
        detail = f"It lies at {link.elsewhere}."
    elif is_mingw_runtime(name):
        severity, cause, fix = "error", "is part of MinGW and not of Windows", FIXES["MinGW's runtime"]
    elif name in other_members:
        severity, cause, fix = "error", "is in the package only as the text of a link", FIXES["a link's text"]
    else:
        cause = "is neither in the package nor part of the system"
    message = f"This needs {link.need.name}, which {cause}."
    return package.finding(severity, link.binary, message, fix, detail, symbol=name)


def _unmet(loader: Loader) -> list[Link]:
    """A library that others load is judged as they load it, since it inherits their search paths."""
    walks = [(root, loader.links(root)) for root in loader.binaries]
    reached_from = {id(root): {id(link.found) for link in links} for root, links in walks}
    unmet: dict[tuple[str, str], Link] = {}
    for root, links in walks:
        mine = reached_from[id(root)]
        loaded_by_another = any(
            id(root) in theirs and other not in mine for other, theirs in reached_from.items() if other != id(root)
        )
        if not loaded_by_another or root.linkage.modules:
            unmet |= {(k.binary.path, k.need.name): k for k in links if not k.found and not k.need.optional}
    return [unmet[key] for key in sorted(unmet)]


def _is_provided(context: Context, package: Package, link: Link, name: str) -> bool:
    if context.release is None:
        return False
    accelerator = ACCELERATORS.get(package.settings.accelerator) if package.settings else None
    if accelerator and accelerator.owns(name) and not link.elsewhere:
        return True
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in context.release.settings.external)


RULE = Rule(
    "a needed library is not the system's, not declared external, and not reachable in the package",
    """The build machine has the library, so the tests pass there. shipway follows RPATH, RUNPATH, @rpath and
    @loader_path as each loader would. In a wheel a DLL may lie anywhere, since Python code can add its folder. A
    variant's own GPU runtime counts as external, and weak or delay-loaded libraries are not needed. Without a pipeline
    this is a warning, because another package may supply the library. A path on the build machine, such as Homebrew's,
    and MinGW's runtime are always errors. The Visual C++ redistributable is always a warning.""",
    FIXES,
    check,
)
