from collections.abc import Iterator
from fnmatch import fnmatchcase

from shipway.inspect.loaders import Link, Loader, base_name
from shipway.pipeline.accelerators import accelerator_of
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.system_libraries import is_system_library, is_visual_cpp_runtime

FIXES = {
    "not in the package": "bundle it with auditwheel, delocate or delvewheel, link it statically, "
    'or list it under "external" in the pipeline',
    "not reachable": "give the binary a search path relative to itself: $ORIGIN on Linux and @loader_path on macOS "
    "(CMake's INSTALL_RPATH). On Windows, put the two side by side",
}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        if package.artifact.kind == "binary":
            # A bare binary has no package in which to look.
            continue
        for link in _unmet(Loader(package.artifact)):
            name = base_name(link.need.name)
            if is_system_library(link.binary.format, link.need.name) or _is_provided(context, package, link, name):
                continue
            severity: Severity = "error" if context.release and not is_visual_cpp_runtime(name) else "warning"
            if link.elsewhere:
                message = f"This needs {link.need.name}, which is in the package but not where the loader looks."
                fix, detail = FIXES["not reachable"], f"It lies at {link.elsewhere}."
                yield package.finding(severity, link.binary, message, fix, detail, symbol=name)
            else:
                message = f"This needs {link.need.name}, which is neither in the package nor part of the system."
                yield package.finding(severity, link.binary, message, FIXES["not in the package"], symbol=name)


def _unmet(loader: Loader) -> list[Link]:
    """A library that others load is judged as they load it, since it inherits their search paths."""
    walks = [(root, list(loader.links(root))) for root in loader.binaries]
    reached_from = {id(root): {id(link.found) for link in links} for root, links in walks}
    unmet: dict[tuple[str, str], Link] = {}
    for root, links in walks:
        mine = reached_from[id(root)]
        loaded_by_another = any(
            id(root) in theirs and other not in mine for other, theirs in reached_from.items() if other != id(root)
        )
        if not loaded_by_another or root.linkage.exports.starting_with("PyInit_"):
            unmet |= {(k.binary.path, k.need.name): k for k in links if not k.found and not k.need.optional}
    return [unmet[key] for key in sorted(unmet)]


def _is_provided(context: Context, package: Package, link: Link, name: str) -> bool:
    if context.release is None:
        return False
    accelerator = accelerator_of(name)
    if accelerator and package.settings and package.settings.accelerator == accelerator.name and not link.elsewhere:
        return True
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in context.release.settings.external)


RULE = Rule(
    "a needed library is not the system's, not declared external, and not reachable in the package",
    """The build machine has the library, so the tests pass there. shipway follows RPATH, RUNPATH, @rpath and
    @loader_path as each loader would. In a wheel a DLL may lie anywhere, since Python code can add its folder. A
    variant's own GPU runtime counts as external, and weak or delay-loaded libraries are not needed. Without a pipeline
    this is a warning, because another package may supply the library. So is the Visual C++ redistributable.""",
    FIXES,
    check,
)
