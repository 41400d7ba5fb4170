"""What a repository's files say about its .NET wrapper, and about where that gets its native libraries."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from shipway.packages.nuget.libraries import stem
from shipway.pipeline.accelerators import is_accelerators_import
from shipway.pipeline.dotnet import PROJECT_SUFFIXES, packs_libraries, references, stated_version
from shipway.pipeline.fields import RUNTIME_ID
from shipway.pipeline.msbuild import Evaluation
from shipway.pipeline.project_files import lookup, read_toml
from shipway.rules.system_libraries import is_system_import

_IMPORT = re.compile(rb"""(?:DllImport|LibraryImport)\s*\(\s*(?:dllName:\s*)?(?:@?"([^"]+)"|(?:\w+\.)*(\w+))""")
_CONSTANT = re.compile(rb"""\bstring\s+(\w+)\s*=\s*@?"([^"]+)\"""")
_LOOKS_UP = re.compile(rb"\b(dlsym|GetProcAddress|(Try)?GetExport)\s*\(")
_IS_NO_LIBRARY = re.compile(rb"<OutputType>\s*(Win)?Exe|Test\.Sdk|<IsPackable>\s*false|Sdk\.Web")
_SHARED_LIBRARY = re.compile(r".+\.(dll|dylib|so(\.\d+)*)")


@dataclass(frozen=True)
class Wrapper:
    """A .NET library project that calls native code, with the native libraries that it imports."""

    project: str
    libraries: list[str]
    users: list[str]
    """The .NET library projects that refer to the wrapper, directly or not."""
    other_wrappers: list[str]
    """The .NET library projects that call native code too, and that would not be packed."""


class DotnetClues:
    """Guesses about a repository's .NET wrapper and its native libraries, made from its project and source files."""

    def __init__(self, folder: Path, files: list[str]) -> None:
        self._folder = folder
        self._files = files
        self._projects = [name for name in files if name.endswith(PROJECT_SUFFIXES)]
        self._libraries = [name for name in self._projects if not _IS_NO_LIBRARY.search((folder / name).read_bytes())]

    @cached_property
    def wrapper(self) -> Wrapper | None:
        """Return the .NET library project with the most P/Invokes, or None if no project calls native code."""
        imports = {name: found for name in self._libraries if (found := self._imports_of(name))}
        # Some wrappers load their library themselves, and look each function up.
        imports = imports or {name: Counter() for name in self._libraries if _LOOKS_UP.search(self._text_of(name))}
        if not imports:
            return None
        name = max(imports, key=lambda name: imports[name].total())
        products = (other for other in self._libraries if not re.match(r"Test[A-Z]", PurePosixPath(other).name))
        users = [other for other in products if other != name and name in self._closure(other)]
        packed = {project for user in (name, *users) for project in self._closure(user)}
        return Wrapper(name, sorted(imports[name]), users, [other for other in imports if other not in packed])

    @property
    def states_a_version(self) -> bool:
        return self.wrapper is not None and stated_version(self._evaluated(self.wrapper.project)) != ""

    def packs_its_libraries(self) -> bool:
        """Return whether one of the projects to be packed already puts native libraries under runtimes/."""
        names = (self.wrapper.project, *self.wrapper.users) if self.wrapper else ()
        return any(packs_libraries(self._evaluated(project)) for name in names for project in self._closure(name))

    def package_with_its_libraries(self) -> str | None:
        """Return the id of a NuGet package that the wrapper refers to and that is named like a library it imports."""
        if self.wrapper is None:
            return None
        packages = (item.include for item in self._evaluated(self.wrapper.project).items("PackageReference"))
        return next((name for name in packages if stem(name.lower()) in map(str.lower, self.wrapper.libraries)), None)

    def committed(self) -> dict[str, list[str]]:
        """Find the wrapper's prebuilt native libraries in the repository, in folders named after runtime ids.

        Return a mapping from a glob such as native/{runtime}/* to the runtime ids that it serves.
        """
        patterns: dict[str, list[str]] = {}
        taken = set()
        for file in map(PurePosixPath, self._files):
            runtime_id = next((part for part in reversed(file.parts[:-1]) if re.fullmatch(RUNTIME_ID, part)), None)
            is_imported = self.wrapper and stem(file.name) in self.wrapper.libraries
            if runtime_id and runtime_id not in taken and is_imported and _SHARED_LIBRARY.fullmatch(file.name):
                taken.add(runtime_id)
                parts = ("{runtime}" if part == runtime_id else part for part in file.parent.parts)
                patterns.setdefault("/".join([*parts, "*"]), []).append(runtime_id)
        return patterns

    def cargo_folder(self) -> str | None:
        """Return the folder of a Rust crate that builds a shared library, preferring one that the wrapper imports."""
        crates = {}
        for name in (name for name in self._files if PurePosixPath(name).name == "Cargo.toml"):
            manifest = read_toml(self._folder / name)
            if "cdylib" in str(lookup(manifest, "lib", "crate-type")):
                library = lookup(manifest, "lib", "name") or lookup(manifest, "package", "name")
                crates[PurePosixPath(name).parent.as_posix()] = str(library).replace("-", "_")
        imported = self.wrapper.libraries if self.wrapper else []
        return min(crates, key=lambda folder: crates[folder] not in imported, default=None)

    def _evaluated(self, name: str) -> Evaluation:
        return Evaluation(self._folder / name, {"Configuration": "Release"})

    def _closure(self, name: str) -> list[str]:
        """Return a project, and all the repository's projects that it refers to, directly or not."""
        found = [name]
        for known in found:
            found += [other for other in self._references[known] if other not in found]
        return found

    @cached_property
    def _references(self) -> dict[str, list[str]]:
        """Map each project file to the repository's projects that it refers to directly."""
        names = {(self._folder / name).resolve(): name for name in self._projects}
        return {
            name: [names[file] for file, _ in references(self._evaluated(name)) if file in names]
            for name in self._projects
        }

    def _imports_of(self, project: str) -> Counter[str]:
        """Count a project's P/Invokes by library, without those of the system and of a GPU's runtime."""
        code = self._text_of(project)
        constants: dict[bytes, list[bytes]] = {}
        for name, value in _CONSTANT.findall(code):
            # Under #if, one constant has a value for each system.
            constants.setdefault(name, []).append(value)
        named = ([literal] if literal else constants.get(constant, []) for literal, constant in _IMPORT.findall(code))
        modules = Counter(module.decode(errors="replace") for values in named for module in values)
        own: Counter[str] = Counter()
        for module, count in modules.items():
            if not (is_system_import(module) or is_accelerators_import(module)):
                own[stem(module)] += count
        return own

    def _text_of(self, project: str) -> bytes:
        """Return the joined contents of a project's C# and F# source files."""
        return b"\n".join((self._folder / name).read_bytes() for name in self._code_of(project))

    def _code_of(self, project: str) -> Iterator[str]:
        """Yield the paths of a project's C# and F# source files.

        A file belongs to the project if a Compile item names it, or if the nearest project folder above it is this
        project's.
        """
        folders = {PurePosixPath(name).parent for name in self._projects}
        evaluated = self._evaluated(project)
        linked = [str(evaluated.path(item.include)) for item in evaluated.items("Compile")]
        for name in (name for name in self._files if name.endswith((".cs", ".fs"))):
            nearest = next(filter(folders.__contains__, PurePosixPath(name).parents), None)
            is_linked = any(fnmatchcase(str(self._folder / name), pattern) for pattern in linked)
            if is_linked or nearest == PurePosixPath(project).parent:
                yield name
