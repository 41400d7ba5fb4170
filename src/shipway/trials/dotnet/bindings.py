"""Turn the results of binding a NuGet package's P/Invokes on one platform into problems."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from shipway.errors import MissingToolError
from shipway.machines.machine import Machine
from shipway.machines.surroundings import is_external
from shipway.packages.nuget.libraries import stem
from shipway.pipeline.accelerators import is_accelerators_import
from shipway.pipeline.model.section import matches
from shipway.pipeline.platforms import Platform, platforms_for
from shipway.rules.system_libraries import is_system_import
from shipway.rules.trial_results import Observation
from shipway.trials.subject import Subject

_SHIP_IT = 'pack the library under that name, or list it under "external" in the pipeline if users install it'
_NAME_IT = 'say which library the name stands for, under "dotnet.imports" in the pipeline'
_BUNDLE = 'pack the library that it needs beside it, or list that under "external" in the pipeline'
_EXPORT = 'export it as extern "C", correct the EntryPoint, or waive the symbol if this build never calls it'
_OLDER_SYSTEM = "build it on an older system, such as a manylinux image"
_HAS_A_RESOLVER = re.compile(rb"SetDllImportResolver|ResolvingUnmanagedDll")
_PRELOADS = re.compile(rb"(LoadLibrary\w*|dlopen|NativeLibrary)\0")
_LOADS = re.compile(r"LoadLibrary\w*|dlopen")
_LACKING = re.compile(
    r"(?m)^(?:Library not loaded: \S*?)?([^\s/:]+)(?:: cannot open shared|$(?<=dylib))|Library (\S+) "
)


@dataclass(frozen=True)
class Binding:
    """One P/Invoke, as templates/Binding.cs reports it."""

    assembly: str
    method: str
    module: str
    entry_point: str
    error: str | None
    """The name of the exception that binding raised, or None if it succeeded."""
    words: str | None
    """The message of that exception."""


@dataclass(frozen=True)
class Judge:
    """The judge of a NuGet package's P/Invoke bindings on one platform, which decides what is a problem."""

    restored: Path
    """The consumer's output folder, which holds all that the packages ship."""
    platform: Platform
    machine: Machine
    subject: Subject
    output: str
    """The program's output, which is the only place where wine names a DLL that it lacks."""

    @property
    def _imports(self) -> dict[str, str]:
        """Return the library that each imported name stands for, where the pipeline says."""
        dotnet = self.subject.release.settings.dotnet if self.subject.release else None
        return dotnet.imports if dotnet else {}

    @cached_property
    def _libraries(self) -> list[Path]:
        return list(filter(_is_library, self.restored.rglob("*")))

    def problems(self, bindings: Sequence[Binding]) -> Iterator[Observation]:
        """Yield the problems that the results of binding P/Invokes show, except those that are waived.

        Imports from a library that the system or the user provides are ignored, unless a package ships that library.
        """
        groups: dict[tuple[str, str], list[Binding]] = {}
        for binding in bindings:
            groups.setdefault((binding.assembly, binding.module), []).append(binding)
        bound = {binding.entry_point for binding in bindings if binding.error is None}
        for (_, module), own in groups.items():
            meant = self._imports.get(module, module)
            named = [file for file in self._libraries if _has_library_name(file, meant)]
            if named or not self._is_on_users_machines(meant):
                problems = self._library_problems(module, own, named, bound)
                yield from (problem for problem in problems if not self._is_waived(problem))

    def unproved_loaders(self, idle: Sequence[str], bindings: Sequence[Binding]) -> Iterator[Observation]:
        """Yield a problem for each assembly with a loader of its own that neither binding nor a smoke test runs.

        `idle` are the assemblies whose static constructors have installed no resolver and loaded no library.
        """
        release = self.subject.release
        tests = release.settings.smoke if release else ()
        is_tested = any(test.dotnet and matches(test.platform, self.platform.name) for test in tests)
        for name in () if is_tested or (self.subject.external and not self._libraries) else idle:
            code = (self.restored / f"{name}.dll").read_bytes()
            asks_the_system = any(b.assembly == name and _LOADS.fullmatch(b.entry_point) for b in bindings)
            if asks_the_system or (b"NativeLibrary\0" in code and b"Load\0" in code):
                yield Observation(
                    "error" if release and not release.is_implied else "warning",
                    f"{name}.dll loads libraries with code of its own, which has not run. A smoke test is needed.",
                    'name a C# program that calls the wrapper in the pipeline, as in "smoke: [{dotnet: Smoke.cs}]"',
                    "Binding its P/Invokes does not show that its loader finds them.",
                    symbol=name,
                )

    def _library_problems(
        self, module: str, own: list[Binding], named: list[Path], bound: set[str]
    ) -> Iterator[Observation]:
        """Yield the problems with the P/Invokes into one library: it is missing, does not load, or lacks a function.

        `own` are the bindings to `module`, and `named` are the shipped files with its name. `bound` are the entry
        points that were bound in any library.
        """
        absent = next((binding for binding in own if binding.error == "DllNotFoundException"), None)
        owner = f"{own[0].assembly}.dll"
        assembly = (self.restored / owner).read_bytes()
        # A resolver can map the name to any library. Other code can only load one of that name beforehand.
        maps_names = _HAS_A_RESOLVER.search(assembly) and self._ships_any_library()
        here = [file for file in named if self._is_searched(file)]
        count = f"{len(own)} P/Invoke{'s' * (len(own) > 1)}, such as {own[0].method}"
        if absent and here and module not in self._imports:
            yield self._not_loaded(module, here[0], str(absent.words))
        elif not named and not maps_names:
            message = f'{owner} imports from "{module}", which no package ships.'
            borrowed = "" if absent else " They were bound to a library that only this machine has."
            yield Observation("error", message, _SHIP_IT, f"It has {count}.{borrowed}", symbol=module)
        elif absent and (maps_names or _PRELOADS.search(assembly)):
            message = f'{owner} loads "{module}" with code of its own, so its imports were not bound.'
            yield Observation("note" if named else "warning", message, _NAME_IT, f"It has {count}.", symbol=module)
        # A wrapper can declare the same functions once for each system's name of the library.
        elif absent and not bound.issuperset(binding.entry_point for binding in own):
            message = f'On {self.platform.runtime_id}, .NET finds no library for "{module}", which {owner} imports.'
            elsewhere = named[0].relative_to(self.restored).as_posix()
            detail = f"It has {count}. The packages have {elsewhere}."
            yield Observation("warning" if bound else "error", message, _SHIP_IT, detail, symbol=module)
        for binding in (binding for binding in own if binding.error not in (None, "DllNotFoundException")):
            if binding.error == "EntryPointNotFoundException":
                message = f'On {self.platform.runtime_id}, "{module}" lacks an entry point that the wrapper imports.'
                detail = f"{binding.method} needs {binding.entry_point}."
                yield Observation("error", message, _EXPORT, detail, symbol=binding.entry_point)
            else:
                message = "A P/Invoke cannot be bound."
                detail = f"{binding.method}: {binding.words}"
                yield Observation("warning", message, "correct its signature", detail, symbol=binding.entry_point)

    def _not_loaded(self, module: str, library: Path, words: str) -> Observation:
        """Return the error for a shipped library that does not load, with the cause taken from .NET's message `words`.

        Raise MissingToolError if the cause is something that wine or this machine lacks.
        """
        if shortcoming := self.machine.shortcoming(self.output):
            raise MissingToolError(shortcoming)
        # .NET lists every name and folder that it tried, and all but one of those are simply absent.
        lines = [line for line in f"{words}\n{self.output}".splitlines() if not _is_failed_lookup(line, module)]
        lacking = next((found[1] or found[2] for line in lines if (found := _LACKING.search(line))), None)
        path = library.relative_to(self.restored).as_posix()
        if lacking and self._is_installed_by_users(lacking):
            raise MissingToolError(f"{library.name} needs {lacking}, which users install and this machine lacks")
        detail = "\n".join(dict.fromkeys(filter(None, lines[1:] or lines))).replace(f"{self.restored}{os.sep}", "")
        fix = _OLDER_SYSTEM if re.search(r"version .(GLIBC|GLIBCXX|CXXABI)_", detail) else _BUNDLE
        return Observation(
            "error", f"On {self.machine.title}, {library.name} does not load.", fix, detail, path, lacking
        )

    def _is_searched(self, library: Path) -> bool:
        """Return whether .NET looks in the library's folder on this platform."""
        match library.parent.relative_to(self.restored).parts:
            case ("runtimes", runtime_id, "native"):
                return self.platform in platforms_for(runtime_id)
            case folders:
                return not folders

    def _ships_any_library(self) -> bool:
        return not set(self._libraries).isdisjoint(self.restored.glob("runtimes/*/native/**/*"))

    def _is_on_users_machines(self, module: str) -> bool:
        """Return whether an imported library is part of the system, or is one that users install themselves."""
        return is_system_import(module) or self._is_installed_by_users(module)

    def _is_installed_by_users(self, module: str) -> bool:
        spellings = (module, f"{module}.dll", f"{module}.so", f"lib{module}.so", f"lib{module}.dylib")
        return is_accelerators_import(module) or any(is_external(name, self.subject.external) for name in spellings)

    def _is_waived(self, problem: Observation) -> bool:
        waivers = self.subject.release.settings.waivers if self.subject.release else ()
        patterns = (symbol for waiver in waivers if waiver.rule == "native-exports" for symbol in waiver.symbol or ())
        return any(fnmatchcase(problem.symbol or "", pattern) for pattern in patterns)


def _is_library(file: Path) -> bool:
    # The assemblies lie at the top, and one can have its library's name.
    is_an_assembly = file.suffix == ".dll" and file.is_file() and b"BSJB" in file.read_bytes()
    return bool(re.search(r"\.(dll|dylib|a|so(\.\d+)*)$", file.name, re.IGNORECASE)) and not is_an_assembly


def _has_library_name(file: Path, module: str) -> bool:
    """Return whether a library file has the name that a P/Invoke imports, ignoring prefix, suffix, version and case."""
    return stem(file.name.removesuffix(".a")).lower() == stem(module).lower()


def _is_failed_lookup(line: str, module: str) -> bool:
    """Return whether a line of .NET's load error only says that one file name tried for `module` does not exist."""
    tried, _, cause = line.partition(": cannot open shared")
    return bool(cause) and stem(tried.removesuffix(".so")) == stem(module)
