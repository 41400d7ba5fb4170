import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from shipway.inspect.loaders import Link, Loader, base_name
from shipway.pipeline.accelerators import ACCELERATORS, accelerator_of, is_gpu_driver
from shipway.rules.python_tags import python_tags
from shipway.rules.rule import FOR_NUGET, Context, Finding, Package, Rule, Severity
from shipway.rules.suppliers import is_supplied, known_owner, required_projects
from shipway.rules.system_libraries import (
    is_absent_from_slim_images,
    is_freebsd_library,
    is_mingw_runtime,
    is_system_library,
    is_visual_cpp_runtime,
)

FIXES = {
    "not in the package": "bundle it with auditwheel, delocate or delvewheel, link it statically, "
    'or list it under "external" in the pipeline',
    "not in the package" + FOR_NUGET: "pack it under runtimes/RID/native, link it statically, or list it under "
    '"external" in the pipeline',
    "not reachable": "give the binary a search path relative to itself: $ORIGIN on Linux and @loader_path on macOS "
    "(CMake's INSTALL_RPATH). On Windows, put the two side by side",
    "slim images": 'link it statically, or tell your users to install it and list it under "external"',
    "MinGW's runtime": "link with -static, or with -static-libgcc and -static-libstdc++, or bundle it with delvewheel",
    "MinGW's runtime" + FOR_NUGET: "link with -static, or pack it under runtimes/RID/native",
    "a link's text": "pack the library itself under this name. Packages hold no symbolic links",
    "a GPU's runtime": "require the wheels that have it, if only under an extra, or tell your users to install it",
    "Visual C++": "link the runtime statically (/MT), bundle it with delvewheel or beside the library, or tell your "
    "users to install Microsoft's redistributable",
    "Visual C++" + FOR_NUGET: "link the runtime statically (/MT), pack it under runtimes/RID/native, or tell your "
    "users to install Microsoft's redistributable",
}
_SYSTEM_FOLDER = r"(/usr(/local)?)?/lib(32|64)?(/[\w-]+-linux-\w+|/swift)?/?|/System/.*"


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each needed library that neither the package, the system nor a dependency provides."""
    for package in context.packages:
        if package.artifact.kind == "binary":
            # A bare binary has no package in which to look.
            continue
        other_paths = set(package.artifact.members) - {binary.path for binary in package.artifact.binaries}
        other_members = {path.rpartition("/")[2] for path in other_paths}
        for link in _unmet_links(package.loader):
            name = base_name(link.need.name)
            if not (_comes_with_the_system(package, link, name) or _is_provided(context, package, link, name)):
                yield _finding(context, package, link, name, other_members)
            elif is_absent_from_slim_images(name) and not _is_provided(context, package, link, name):
                message = "This needs a library that manylinux allows, but that slim images and servers lack."
                fix, detail = FIXES["slim images"], f"Libraries: {name}."
                yield package.finding("warning", link.binary, message, fix, detail, symbol=name, merges=True)


def _comes_with_the_system(package: Package, link: Link, name: str) -> bool:
    target = package.target(link.binary)
    kind = package.artifact.kind
    if is_visual_cpp_runtime(name):
        # Python brings a part of this runtime, and .NET brings none.
        is_of_python_2 = name.lower().endswith("90.dll") and any(
            tag == "cp27" for tag, _ in python_tags(package.artifact)
        )
        if kind == "nuget" or is_of_python_2:
            return is_of_python_2
    if (target.os if target else link.binary.os) == "freebsd" and is_freebsd_library(name):
        return True
    # An app for iOS brings its own Python.
    if target and target.os == "ios" and "/Python.framework/" in link.need.name:
        return True
    is_musl = target is not None and target.musl and kind == "wheel"
    return is_system_library(link.binary.format, link.need.name, is_musl)


def _finding(context: Context, package: Package, link: Link, name: str, other_members: set[str]) -> Finding:
    """Return the finding for a needed library that was not found, with the likeliest cause and its fix.

    `other_members` holds the file names of the package's members that are not binaries.
    """
    severity: Severity = "error" if context.release and not is_visual_cpp_runtime(name) else "warning"
    subject = link.need.name
    fix = package.advice(FIXES, "not in the package")
    detail = None
    cause = "is neither in the package nor part of the system"
    if link.binary.format != "pe" and link.need.name.startswith("/"):
        severity, cause = "error", "is a path on the build machine"
        fix = FIXES["not reachable"] if link.elsewhere else fix
    elif link.elsewhere:
        cause, fix = "is in the package but not where the loader looks", FIXES["not reachable"]
        detail = f"It lies at {link.elsewhere}."
    elif is_mingw_runtime(name):
        severity, cause, fix = "error", "is part of MinGW and not of Windows", package.advice(FIXES, "MinGW's runtime")
    elif name in other_members:
        severity, cause, fix = "error", "is in the package only as the text of a link", FIXES["a link's text"]
    elif family := _library_family(package, name):
        subject, fix = family
        detail = f"Libraries: {name}."
        cause = "no declared dependency supplies"
    elif folder := _folder_of_the_build_machine(package, link):
        severity, cause = "error", "it can find only in a folder of the build machine"
        detail = f"Search path: {folder}."
    elif _can_only_fail_on_windows(package, link):
        severity, cause = "error", f"{cause}, and no dependency could bring it"
    message = f"This needs {subject}, which {cause}."
    merges = severity == "warning" and not link.elsewhere
    return package.finding(severity, link.binary, message, fix, detail, symbol=name, merges=merges)


def _can_only_fail_on_windows(package: Package, link: Link) -> bool:
    """Return whether an extension module needs this DLL, in a wheel that brings no other package with it."""
    users = (link.binary, *package.loader.dependents(link.binary))
    is_alone = package.artifact.kind == "wheel" and not required_projects(package)
    return link.binary.format == "pe" and is_alone and any(user.linkage.modules for user in users)


def _library_family(package: Package, name: str) -> tuple[str, str] | None:
    """Return the title and the fix for the set that a library belongs to, such as CUDA's libraries, or None.

    The libraries of such a set come together, and nobody bundles them one by one.
    """
    if is_visual_cpp_runtime(name):
        return "the Visual C++ runtime", package.advice(FIXES, "Visual C++")
    if package.artifact.kind != "wheel":
        return None
    if owner := known_owner(name):
        return f"the libraries of {owner}", f"require {owner}, in the version that this was built against"
    accelerator = accelerator_of(name)
    return (f"the libraries of {accelerator.title}", FIXES["a GPU's runtime"]) if accelerator else None


def _folder_of_the_build_machine(package: Package, link: Link) -> str | None:
    """Return the first absolute rpath of the linking binary that is not a system folder, or None.

    The result is also None if the binary may be a plug-in that is never loaded.
    """
    users = (link.binary, *package.loader.dependents(link.binary))
    is_loaded = package.artifact.kind != "wheel" or any(u.linkage.modules or u.kind == "executable" for u in users)
    absolute = (path for path in link.binary.linkage.search_paths if path.startswith("/"))
    return (
        next((path for path in absolute if not re.fullmatch(_SYSTEM_FOLDER, path)), None)
        if is_loaded or len(package.loader.binaries) == 1
        else None
    )


def _unmet_links(loader: Loader) -> list[Link]:
    """Return the links to required libraries that the loader does not find inside the package.

    A library that others load is judged as they load it, since it inherits their search paths.
    """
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
    """Return whether a needed library comes from a dependency or the GPU's software, or is declared as external."""
    is_by_name = not (link.elsewhere or link.need.name.startswith("/"))
    if is_by_name and is_supplied(name, link.binary, package, context.packages):
        return True
    if context.release is None:
        return is_by_name and is_gpu_driver(name)
    settings = package.build_of(link.binary).settings
    accelerator = ACCELERATORS.get(settings.accelerator) if settings else None
    if accelerator and accelerator.owns(name) and not link.elsewhere:
        return True
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in context.release.settings.external)


RULE = Rule(
    "a needed library is not the system's, not declared external, and not reachable in the package",
    """The build machine has the library, so the tests pass there. shipway follows RPATH, RUNPATH, @rpath and
    @loader_path as each loader would. In a wheel a DLL may lie anywhere, since Python code can add its folder. A
    variant's own GPU runtime counts as external, and weak or delay-loaded libraries are not needed. A library is not
    missing if a declared dependency supplies it, as torch and NVIDIA's wheels do. The gate tells that from their names
    and from the search paths, and `shipway try` proves it. Without a pipeline this is a warning, one for each cause. A
    library that can be found only through a path on the build machine, MinGW's runtime, and a DLL that a module needs
    in a wheel with no dependencies are always errors. The Visual C++ redistributable is always a warning, and so is a
    library that manylinux allows and slim images lack, such as libexpat or libGL.""",
    FIXES,
    check,
)
