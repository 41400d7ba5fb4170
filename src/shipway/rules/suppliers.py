"""Which of a wheel's declared dependencies supplies a library. The gate reads no index, so it goes by their names."""

import posixpath
import re
from collections.abc import Collection, Sequence

from shipway.inspect.facts import Binary
from shipway.pipeline.accelerators import ACCELERATORS, accelerator_of
from shipway.pipeline.project import requirement_name
from shipway.pipeline.suppliers import SUPPLIERS
from shipway.rules.rule import Package


def known_owner(library: str) -> str | None:
    """Return the package that alone brings this library, or None. No dependency on it has to be declared."""
    return next((name for name, known in SUPPLIERS.items() if re.fullmatch(known.own_libraries, _stem(library))), None)


def is_supplied(library: str, binary: Binary, package: Package, others: Sequence[Package]) -> bool:
    """Return whether one of a wheel's dependencies appears to supply a library that `binary` needs.

    `others` holds the packages that are checked together with the wheel.
    """
    metadata = package.artifact.metadata
    if metadata is None or package.artifact.kind != "wheel":
        return False
    # An extension module has to import without extras. A plain library can be a plug-in for those who ask for it.
    is_plug_in = not any(user.linkage.modules for user in (binary, *package.loader.dependents(binary)))
    requires = [text for text in metadata.requires if is_plug_in or "extra" not in text.partition(";")[2]]
    names = {requirement_name(text) for text in requires} - {requirement_name(metadata.name)}
    if any(accelerator.runtime_from_wheels(library, requires) for accelerator in ACCELERATORS.values()):
        return True
    has_gpu_runtime = any(SUPPLIERS[name].loads_gpu_runtime for name in names & SUPPLIERS.keys())
    if (accelerator_of(library) and has_gpu_runtime) or _was_built_against_its_supplier(binary, package):
        return True
    siblings = (o for o in others if o.artifact.metadata and requirement_name(o.artifact.metadata.name) in names)
    if any(other.name.lower() == library.lower() for sibling in siblings for other in sibling.artifact.binaries):
        return True
    return supplier_of(library, binary, names) is not None


def supplier_of(library: str, binary: Binary, projects: Collection[str]) -> str | None:
    """Return the project that a library is named after or, failing that, the one that the binary's rpath leads into."""
    named = (name for name in sorted(projects) if _is_named_after(library, name))
    on_the_path = (name for name in sorted(projects) if name in map(requirement_name, _folders_searched(binary)))
    return next(named, None) or next(on_the_path, None)


def _was_built_against_its_supplier(binary: Binary, package: Package) -> bool:
    """Return whether a binary's unbundled libraries can be assumed to come from a "build-against" dependency.

    shipway leaves only such a dependency's libraries unbundled, and on Linux it adds a search path to them.
    """
    if not (package.settings and package.settings.build_against):
        return False
    own = {path.partition("/")[0] for path in package.artifact.members}
    return binary.format != "elf" or not own.issuperset(_folders_searched(binary))


def _stem(library: str) -> str:
    return re.sub(r"^lib|(-[0-9a-f]{8,32})?\..*", "", library.lower())


def _is_named_after(library: str, project: str) -> bool:
    """Return whether a library's name suggests that it comes with this Python project.

    For example, libmkl_rt comes with mkl, and libtvm_ffi with apache-tvm-ffi. libzmq does not come with pyzmq.
    """
    stem = _stem(library)
    if (known := SUPPLIERS.get(project)) and re.fullmatch(f"{known.libraries}|{known.own_libraries}", stem):
        return True
    words = re.split(r"[-_]", stem)
    return words[0] == project.partition("-")[0] or (len(words) > 1 and f"-{'-'.join(words)}-" in f"-{project}-")


def _folders_searched(binary: Binary) -> list[str]:
    """Return the folders of site-packages into which the binary's relative search paths lead."""
    here = posixpath.dirname(re.sub(r"^[^/]+\.data/(plat|pure)lib/", "", binary.path))
    relative = (re.fullmatch(r"(?:\$\{?ORIGIN\}?|@loader_path)/(.+)", path) for path in binary.linkage.search_paths)
    return [posixpath.normpath(posixpath.join(here, found[1])).partition("/")[0] for found in relative if found]


def required_projects(package: Package) -> set[str]:
    """Return the projects that are installed with a package. Those of an extra are left out."""
    if not (metadata := package.artifact.metadata):
        return set()
    always = (text for text in metadata.requires if "extra" not in text.partition(";")[2])
    return {*map(requirement_name, always), *(name.lower() for name, _ in metadata.dependencies)}
