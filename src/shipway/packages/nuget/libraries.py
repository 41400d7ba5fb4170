"""Which of a build's libraries a NuGet package gets, under which names, and where a project's own layout has them."""

import re
import zipfile
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.facts import Artifact, Binary
from shipway.inspect.loaders import Loader, answers_to, base_name
from shipway.packages.binaries import relocate
from shipway.pipeline.model.dotnet import Dotnet

_USUAL_NAMES = {"elf": "lib{}.so", "macho": "lib{}.dylib", "pe": "{}.dll"}


def stem(name: str) -> str:
    """Return a library's bare name, without its folder, "lib" prefix, repair tool's hash, version and extension."""
    plain = re.sub(r"(-[0-9a-f]{8,32})?((\.\d+)*\.dylib|\.so(\.\d+)*|\.dll)$", "", base_name(name), flags=re.IGNORECASE)
    return plain.removeprefix("lib")


def _is_library_for(binary: Binary, module: str) -> bool:
    """Return whether `binary` is the library that a P/Invoke of `module` refers to, even if spelled differently."""
    own, wanted = stem(binary.name), stem(module)
    same = own.lower() == wanted.lower() if binary.format == "pe" else own == wanted
    return answers_to(binary, module) or (same and binary.kind == "library" and not binary.linkage.modules)


def matches(binary: Binary, pattern: str) -> bool:
    """Return whether a `dotnet.natives` pattern selects a binary, as a glob on its name or path or as its bare name."""
    return fnmatchcase(binary.name, pattern) or fnmatchcase(binary.path, pattern) or _is_library_for(binary, pattern)


def libraries_of(built: Artifact, patterns: Collection[str], imported: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the file name and bytes of each library in `built` that goes into the NuGet package, and of its PDB.

    These are the libraries that the .NET wrapper imports (`imported`) or the pipeline names (`patterns`), and those
    that they need. Each is yielded once, changed to find the others in its own folder.
    """
    loader = Loader(built)
    roots = [binary for binary in loader.binaries if any(_is_library_for(binary, module) for module in imported)]
    named = [binary for binary in loader.binaries if any(matches(binary, pattern) for pattern in patterns)]
    # Only Python can load an extension module, so one is packed only if nothing else is selected.
    roots += [binary for binary in named if not binary.linkage.modules]
    roots = roots or named or ([] if patterns else loader.binaries)
    if not roots:
        present = ", ".join(binary.path for binary in loader.binaries) or "none"
        raise BuildError(f'"dotnet.natives" matches no library in {built.name}. Its libraries are: {present}')
    copies: dict[str, list[Binary]] = {}
    for library in (library for root in roots for library in loader.closure(root)):
        copies.setdefault(base_name(library.linkage.own_name or library.name), []).append(library)
    names = {binary.name: _name_for(group, imported) for group in copies.values() for binary in group}
    chosen: dict[str, Binary] = {}
    for group in copies.values():
        name = names[group[0].name]
        if (
            name in chosen
            or len({(binary.size, binary.symbols.build_id) for binary in group if binary.arch == group[0].arch}) > 1
        ):
            raise BuildError(f"{built.name} has two libraries named {name}. Narrow dotnet.natives")
        chosen[name] = group[0]
    with zipfile.ZipFile(built.file) as archive:
        for name, binary in chosen.items():
            yield name, relocate.flatten(archive.read(binary.path), binary, names)
        build_ids = {binary.symbols.build_id for binary in chosen.values()}
        for symbols in built.symbol_files:
            if symbols.build_id in build_ids and symbols.path.endswith(".pdb"):
                yield PurePosixPath(symbols.path).name, archive.read(symbols.path)


def _name_for(copies: list[Binary], imported: Collection[str]) -> str:
    """Return the file name that a library gets in the package: one that .NET finds for an import, or else its own.

    `copies` are the files of that one library, and `imported` are the library names in the wrapper's P/Invokes.
    """
    for module in imported:
        if answering := next((binary for binary in copies if answers_to(binary, module)), None):
            return answering.name
        # A name with another system's suffix is for that system.
        if "." not in module and _is_library_for(copies[0], module):
            return _USUAL_NAMES[copies[0].format].format(module if copies[0].format == "pe" else stem(module))
    own = base_name(copies[0].linkage.own_name or "")
    return next((binary.name for binary in copies if binary.name == own), copies[0].name)


def place_libraries(job: Job, dotnet: Dotnet) -> list[bytes]:
    """Write the libraries that earlier cells have built into the staged project, and return their contents."""
    sources = {cell.id: (cell, file) for cell, file in job.inputs if cell.compiles and dotnet.place}
    placed: dict[str, bytes] = {}
    for (cell, _), built in zip(sources.values(), inspect_files([file for _, file in sources.values()]), strict=True):
        # A project expects libfoo.so, also where the build has made libfoo.so.1.
        own = [stem(binary.name) for binary in built.binaries if binary.path.startswith("native/")]
        libraries = dict(
            libraries_of(built, dotnet.natives, [name for name in dotnet.natives or own if "*" not in name])
        )
        for entry in (entry for entry in dotnet.place if entry.applies_to(cell.variant, cell.platform)):
            for name, content in libraries.items():
                path = f"{entry.to.replace('{runtime}', cell.target.runtime_id)}/{name}"
                if placed.setdefault(path, content) != content:
                    raise BuildError(
                        f'two builds would both be placed at {path}. Under "dotnet.place", write {{runtime}} in the '
                        "folder, or give each variant or platform an entry of its own"
                    )
    for path, content in placed.items():
        job.log.write(f"== placing {path}")
        (job.project / path).parent.mkdir(parents=True, exist_ok=True)
        (job.project / path).unlink(missing_ok=True)
        (job.project / path).write_bytes(content)
    return list(placed.values())
