"""What a repository says about its .NET wrapper, and about where that gets its native libraries."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from shipway.builders import msbuild
from shipway.builders.msbuild import Evaluation
from shipway.child_environment import Role, child_environment
from shipway.errors import BuildError
from shipway.host import dotnet_sdk
from shipway.host.processes import Log
from shipway.packages.nuget.libraries import stem
from shipway.pipeline.accelerators import is_accelerators_import
from shipway.pipeline.dotnet import PROJECT_SUFFIXES, package_id, stated_version
from shipway.pipeline.fields import RUNTIME_ID
from shipway.pipeline.msbuild import PlainProject
from shipway.pipeline.platforms import platforms_for
from shipway.pipeline.project import lookup, read_toml
from shipway.rules.system_libraries import is_system_import

_IMPORT = re.compile(rb"""(?:DllImport|LibraryImport)\s*\(\s*(?:dllName:\s*)?(?:@?"([^"]+)"|(?:\w+\.)*(\w+))""")
_CONSTANT = re.compile(rb"""\bstring\s+(\w+)\s*=\s*@?"([^"]+)\"""")
_LOADS = re.compile(rb"\b(dlopen|LoadLibrary\w*|NativeLibrary\.(Try)?Load)\s*\(")
_SHARED_LIBRARY = re.compile(r".+\.(dll|dylib|so(\.\d+)*)")
_PROPERTIES = ("PackageId", "PackageVersion", "IsPackable", "IsTestProject", "OutputType", "NuspecFile")
_ITEMS = ("Compile", "ProjectReference", "PackageReference", "None", "Content")


class DotnetClues:
    def __init__(self, folder: Path, files: list[str], tests: list[str]) -> None:
        """Take the names of the product's own `files`, and of its `tests`, examples and the like."""
        self._folder = folder
        self._files = files
        self._tests = tests

    @cached_property
    def _evaluated(self) -> dict[str, Evaluation]:
        return evaluate_all(self._folder, self._project_files) if self._project_files else {}

    @cached_property
    def _project_files(self) -> tuple[str, ...]:
        """Return the project files, or none if no code calls a native library, so that no SDK is needed then."""
        code = ((self._folder / name).read_bytes() for name in self._files if name.endswith((".cs", ".fs")))
        calls = any(_IMPORT.search(text) or _LOADS.search(text) for text in code)
        return tuple(name for name in self._files if calls and name.endswith(PROJECT_SUFFIXES))

    @cached_property
    def _packable(self) -> dict[str, Evaluation]:
        products = (name for name in self._evaluated if not re.match(r"Test[A-Z]", PurePosixPath(name).name))
        return {name: self._evaluated[name] for name in products if is_packable(self._evaluated[name])}

    @property
    def unread(self) -> list[str]:
        """Return the project files that MSBuild cannot evaluate here, as when their SDK has to be downloaded."""
        return [name for name in self._project_files if name not in self._evaluated]

    @cached_property
    def wrapper(self) -> str | None:
        """Return the packable project that calls native code, or None. Of several, one that needs no other is taken."""
        imports = {name: self._imports_of(name).total() for name in self._packable}
        # Some wrappers load their library themselves, and look each function up.
        calling = [name for name in imports if imports[name]] or [n for n in imports if _LOADS.search(self._text_of(n))]
        files = {(self._folder / name).resolve() for name in calling}
        return max(calling, key=lambda n: (files.isdisjoint(self._packable[n].references), imports[n]), default=None)

    @cached_property
    def libraries(self) -> list[str]:
        return sorted({library for name in self._packable for library in self._imports_of(name)})

    @property
    def has_own_loader(self) -> bool:
        return any(_LOADS.search(self._text_of(name)) for name in self._packable)

    @property
    def states_a_version(self) -> bool:
        return stated_version(self._plain(str(self.wrapper))) != ""

    @property
    def name(self) -> str:
        return self._packable[str(self.wrapper)].properties["PackageId"]

    @property
    def states_its_name(self) -> bool:
        """Return whether a plan can read the wrapper's id from its files."""
        return self.name == package_id(self._plain(str(self.wrapper)))

    @cached_property
    def unrelated(self) -> list[str]:
        """Return the packable projects that have no tie to another project, nor to any native library."""
        needed = {file for project in self._packable.values() for file in project.references}
        alone = (n for n, p in self._packable.items() if not (p.references or (self._folder / n).resolve() in needed))
        return [n for n in alone if n != self.wrapper and not (self._imports_of(n) or self._packs_libraries(n))]

    def other_projects(self) -> Iterator[str | dict[str, str]]:
        """Yield the entry for each further packable project, with its id and version where a plan cannot read them."""
        shared = ("1.0.0", self._packable[str(self.wrapper)].properties["PackageVersion"])
        for name in (name for name in self._packable if name not in (self.wrapper, *self.unrelated)):
            own_id, version = (self._packable[name].properties[key] for key in ("PackageId", "PackageVersion"))
            stated = {"name": own_id} if own_id != package_id(self._plain(name)) else {}
            stated |= {"version": version} if version not in (*shared, stated_version(self._plain(name))) else {}
            yield {"project": name, **stated} if stated else name

    def packs_its_libraries(self) -> bool:
        return any(map(self._packs_libraries, self._packable))

    def _packs_libraries(self, name: str) -> bool:
        """Return whether a project packs native libraries by itself, or packs from a nuspec file of its own."""
        project = self._packable[name]
        names_one = any(_SHARED_LIBRARY.fullmatch(file.name) for file in packed_files(project))
        # MSBuild lists no item for a pattern that matches no file yet.
        return names_one or bool(project.properties["NuspecFile"]) or self._plain(name).packs_libraries()

    def places(self) -> list[str | dict[str, str]]:
        """Return the entries of `dotnet.place` for the libraries that the projects pack and the repository lacks."""
        folders: dict[str, list[str]] = {}
        for file, place in (entry for project in self._packable.values() for entry in packed_files(project).items()):
            if _SHARED_LIBRARY.fullmatch(file.name) and not file.exists() and file.is_relative_to(self._folder):
                folder = file.parent.relative_to(self._folder).as_posix()
                runtime_id = next((part for part in place.split("/") if re.fullmatch(RUNTIME_ID, part)), "?")
                folders.setdefault(folder.replace(runtime_id, "{runtime}"), []).append(runtime_id)
        if len(folders) == 1:
            return [*folders]
        pairs = ((p.name, folder) for folder, ids in folders.items() for name in ids for p in platforms_for(name))
        return [{"platform": platform, "to": folder} for platform, folder in dict.fromkeys(pairs)]

    def package_with_its_libraries(self) -> str | None:
        """Return the id of a NuGet package that the wrapper refers to and that is named like a library it imports."""
        packages = self._packable[str(self.wrapper)].packages
        return next((name for name in packages if stem(name) in map(str.lower, self.libraries)), None)

    def smoke_test(self) -> str | None:
        """Return a test project that refers to the wrapper, or else a C# program that is named for smoke tests."""
        wrapper = PurePosixPath(str(self.wrapper)).name.encode()
        texts = {name: (self._folder / name).read_bytes() for name in self._tests if name.endswith(PROJECT_SUFFIXES)}
        projects = (name for name, text in texts.items() if wrapper in text and b"Test.Sdk" in text)
        programs = (name for name in self._files if name.endswith(".cs") and "smoke" in name.lower())
        return next(projects, next(programs, None))

    def committed(self) -> dict[str, list[str]]:
        """Find the wrapper's prebuilt native libraries in the repository, in folders named after runtime ids.

        Return a mapping from a glob such as native/{runtime}/* to the runtime ids that it serves.
        """
        patterns: dict[str, list[str]] = {}
        taken = set()
        for file in map(PurePosixPath, self._files):
            runtime_id = next((part for part in reversed(file.parts[:-1]) if re.fullmatch(RUNTIME_ID, part)), None)
            is_imported = stem(file.name) in self.libraries and _SHARED_LIBRARY.fullmatch(file.name)
            if runtime_id and runtime_id not in taken and is_imported:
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
        return min(crates, key=lambda folder: crates[folder] not in self.libraries, default=None)

    def _plain(self, name: str) -> PlainProject:
        return PlainProject(self._folder / name, {"Configuration": "Release"})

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
        project_file = self._folder / project
        compiled = [Path(item["FullPath"]) for item in self._evaluated[project].items["Compile"]]
        # A project for several frameworks lists its files only in the build for each.
        files = compiled or [self._folder / name for name in self._files if name.endswith(".cs")]
        own = (file for file in files if compiled or file.is_relative_to(project_file.parent))
        return b"\n".join(file.read_bytes() for file in own if file.is_file())


@cache
def evaluate_all(folder: Path, names: tuple[str, ...]) -> dict[str, msbuild.Evaluation]:
    """Return MSBuild's answer for each of these project files that it can evaluate. Nothing is restored or built."""
    if not dotnet_sdk.can_get_dotnet():
        return {}
    program = dotnet_sdk.dotnet(Log())
    environment = dotnet_sdk.dotnet_environment(program, child_environment(Role.BUILD))

    def evaluate(name: str) -> msbuild.Evaluation | None:
        command = [program, "msbuild", str(folder / name), "-p:Configuration=Release"]
        try:
            # Outside the repository no global.json applies, and any SDK can answer these questions.
            outside = Path(tempfile.gettempdir())
            return msbuild.evaluate(lambda words: Log().run(command + words, outside, environment), _PROPERTIES, _ITEMS)
        except BuildError:
            return None

    with ThreadPoolExecutor(4) as pool:
        return {name: answer for name, answer in zip(names, pool.map(evaluate, names), strict=True) if answer}


def is_packable(project: msbuild.Evaluation) -> bool:
    """Return whether a project makes a package that others refer to, as opposed to a program or a test."""
    is_a_program = project.properties["OutputType"].lower().endswith("exe")
    return project.properties["IsPackable"].lower() == "true" and not (is_a_program or project.is_test)


def packed_files(project: msbuild.Evaluation) -> dict[Path, str]:
    """Map each further file that a project packs, whether or not it exists yet, to its place in the package."""
    by_default = {"None": "false", "Content": "true"}
    packed = (
        i for kind, usual in by_default.items() for i in project.items[kind] if i.get("Pack", usual).lower() == "true"
    )
    return {Path(item["FullPath"]).resolve(): item.get("PackagePath", "").replace("\\", "/") for item in packed}
