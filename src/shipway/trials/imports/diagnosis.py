"""Why an import failed, whose fault that is, and how much it matters."""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from shipway.host.processes import Ending
from shipway.machines.installable import Installable, readable
from shipway.machines.machine import Machine
from shipway.machines.surroundings import is_external
from shipway.pipeline import baselines
from shipway.pipeline.accelerators import accelerator_of, is_gpu_driver
from shipway.rules.system_libraries import is_system_library
from shipway.rules.trial import FIXES
from shipway.trials.imports.contents import Contents, ImportStep
from shipway.trials.imports.probing import Attempt, Raised

_LACKING_LIBRARY = re.compile(
    r"(\S+): cannot open shared object file|Library not loaded: (\S+)|Could not find module '([^']+)'"
    r"|Error loading shared library (\S+):|import_dll Library (\S+) .* not found"
)
# The loader names the file whose needs it could not meet.
_UNBOUND = re.compile(r"version `[^']+' not found \(required by ([^)]+)\)|(/\S+): undefined symbol")
MIXES_MACHINES = "needs a system library that the emulated machine lacks"
FOR_ANOTHER_PLATFORM = "is imported only on other platforms"
_NEEDS_MORE_THAN_WINE = "needs more of Windows than wine has"
_NEEDS_WHAT_USERS_HAVE = "needs a library that users get elsewhere, and that this machine lacks"
# These hold even for a module that used to import.
LASTING_EXCUSES = (MIXES_MACHINES, FOR_ANOTHER_PLATFORM, _NEEDS_MORE_THAN_WINE, _NEEDS_WHAT_USERS_HAVE)


@dataclass(frozen=True)
class Cause:
    severity: Literal["error", "warning", "note"]
    words: str
    """The error message of Python or the loader."""
    fix: str
    symbol: str | None = None
    """The module or library that is lacking."""
    excuse: str | None = None
    """The reason why the failure is not the package's fault, worded to complete "This module ..."."""
    place: str | None = None
    """The last line of the package's own code that ran."""
    last_output: str | None = None
    """What a process printed just before it died, such as an allocator's complaint."""
    is_regression: bool = False
    """Whether the module imports in the previous release."""

    @property
    def key(self) -> str:
        """Return a key that is equal for failures with one cause: the missing module or library, or else the message.

        Library paths are removed from the message, since the loader starts it with the file at hand.
        """
        return self.symbol or re.sub(r"\S+\.(so|pyd)[.\d]*\b", "", self.words)


def excused(cause: Cause, excuse: str) -> Cause:
    """Return `cause` lowered to a note, with `excuse` as the reason why the package is not at fault."""
    return replace(cause, severity="note", excuse=excuse, fix="none is needed, unless all users should have it")


def lacks_a_gpu_driver(output: str) -> bool:
    return any(is_gpu_driver(Path("".join(names)).name) for names in _LACKING_LIBRARY.findall(output))


def fix_for_death(ending: Ending) -> str:
    if re.search(r"SIGILL|illegal instruction", ending.how):
        return FIXES["an illegal instruction"]
    return FIXES["a side effect" if ending.stopped or 0 <= ending.status < 256 else "another fault"]


@dataclass(frozen=True)
class Diagnosis:
    contents: Contents
    machine: Machine
    external: Sequence[str]
    imported_at_once: Collection[str]
    """The modules that the import of the top-level packages reaches."""
    worked_before: bool = False
    """Whether the imports succeed elsewhere, in which case nothing that they lack is optional."""
    relatives: Sequence[Path] = ()
    """The release's wheels, for any platform and variant."""
    has_variants: bool = False

    def of(self, attempt: Attempt) -> Cause:
        cause = self._cause_of_death(attempt, attempt.death) if attempt.death else self._cause_of_exception(attempt)
        if self.worked_before and cause.excuse not in LASTING_EXCUSES:
            # A dependency that has moved to an extra is a loss, but most likely one that is meant.
            is_meant = cause.excuse and cause.symbol and self.contents.is_in_an_extra(cause.symbol)
            fix = FIXES["what used to work"] if cause.excuse else cause.fix
            cause = replace(cause, severity="warning" if is_meant else "error", excuse=None, fix=fix)
        if cause.severity != "note" and (lack := self.machine.shortcoming(attempt.output)):
            return excused(replace(cause, words=lack), _NEEDS_MORE_THAN_WINE)
        return cause

    def is_plug_in(self, step: ImportStep) -> bool:
        """Return whether a module is optional: the package imports it only on demand, and only inside `try`."""
        return self._is_unused(step) and self.contents.guards.is_only_in(step.module, ["try"])

    def _is_unused(self, step: ImportStep) -> bool:
        return not step.is_top and step.module not in self.imported_at_once

    def _cause_of_death(self, attempt: Attempt, ending: Ending) -> Cause:
        places = re.findall(r'File "(.+)", line (\d+)', attempt.output.rpartition("most recent call first")[2])
        own = [f"{path}:{line}" for file, line in places if (path := self.contents.member_at(file))]
        how = ending.how + ", as it kept reading standard input" * bool(attempt.read_input and ending.stopped)
        cause = Cause("error", f"Python {how}", fix_for_death(ending), place=next(iter(own), None))
        printed = attempt.output.rpartition("Fatal Python error")[0].strip().splitlines()[-2:]
        cause = replace(cause, last_output=" ".join(" ".join(printed).split())[-300:])
        if "SIGILL" in ending.how and not attempt.step.is_top and baselines.names_a_cpu(attempt.step.module):
            return excused(cause, "is for a newer processor, as its name says")
        return cause

    def _cause_of_exception(self, attempt: Attempt) -> Cause:
        step = attempt.step
        last = attempt.raised[0]
        must_import = step.is_top or step.is_extension or step.script is not None
        own = [f"{path}:{frame.line}" for frame in last.frames if (path := self.contents.member_at(frame.file))]
        fix = FIXES["a side effect" if last.kind == "SystemExit" or attempt.read_input else "another fault"]
        cause = Cause(
            "error" if must_import else "warning", self._error_text(last), fix, place=own[-1] if own else None
        )
        if attempt.read_input:
            return replace(cause, words=f"it reads standard input ({cause.words})")
        # A package often raises an error of its own, with advice, in place of the one that tells the cause.
        for raised in attempt.raised:
            told = replace(cause, words=self._error_text(raised))
            if found := self._missing_library_cause(step, raised, told) or self._missing_module_cause(
                step, raised, told
            ):
                return found
        if not step.is_top and re.search(rf"partially initialized module '{re.escape(step.module)}'", last.text):
            return excused(cause, "is part of a circle of imports, and cannot be the first")
        if must_import:
            return cause
        if last.kind in ("ImportError", "ModuleNotFoundError") and not last.lacking:
            # Python's own import errors name a module, so the package's code has raised this one.
            return excused(cause, "wants an optional dependency")
        is_unexplained = cause.fix == FIXES["another fault"]
        return replace(cause, fix="mend it if users import this module, or else waive it") if is_unexplained else cause

    def _error_text(self, raised: Raised) -> str:
        """Return an exception's text on one line, without the paths of this one trial."""
        site = re.escape(f"{self.contents.site.parent.name}/{self.contents.site.name}/").replace("/", r"[/\\]+")
        text = re.sub(rf"[^\s'\"(]*{site}", "", raised.text.replace(f"{self.contents.site}/", ""))
        text = " ".join(re.sub(r"/\S+/(sysroot|lib)/(?=lib)", "", text).split())
        return f"{raised.kind}: {text[:400]}".rstrip(": ")

    def _missing_library_cause(self, step: ImportStep, raised: Raised, cause: Cause) -> Cause | None:
        """Return `cause`, refined, if the exception is about a missing shared library or symbol, or else None."""
        if unbound := _UNBOUND.search(raised.text):
            is_of_the_wheel = (unbound[1] or unbound[2]).startswith(str(self.contents.site))
            # An AttributeError comes from ctypes, where the package itself has asked for a function that is not there.
            if not (is_of_the_wheel or self.machine.is_this_one or raised.kind == "AttributeError"):
                return excused(cause, MIXES_MACHINES)
            is_runtime = unbound[1] or re.search(r"undefined symbol: (_Z\w*St|__cxa|_ZdlPv|__\w+_chk)", raised.text)
            return replace(cause, severity="error", fix=FIXES["an old system library"] if is_runtime else cause.fix)
        if not (found := _LACKING_LIBRARY.search(raised.text)):
            return None
        path = next(filter(None, found.groups()))
        name = re.split(r"[/\\]", path)[-1]
        cause = replace(cause, symbol=name, fix=FIXES["a library"])
        if self.contents.member_at(path):
            return self._missing_own_file_cause(step, cause)
        if is_gpu_driver(name) or (accelerator_of(name) and not step.is_top):
            return excused(cause, "wants a GPU")
        if is_external(name, self.external) or (name == path and is_system_library("elf", name)):
            return excused(cause, _NEEDS_WHAT_USERS_HAVE)
        if name == path and (self.is_plug_in(step) if step.is_extension else cause.severity == "warning"):
            return excused(cause, "wants an optional library")
        return replace(cause, severity="error")

    def _missing_module_cause(self, step: ImportStep, raised: Raised, cause: Cause) -> Cause | None:
        """Return `cause`, refined, if the exception is about a missing module or file of the wheel, or else None.

        The missing module can be the wheel's own or another package's.
        """
        if raised.kind == "FileNotFoundError" and (path := self.contents.member_at(raised.lacking or "")):
            return self._missing_own_file_cause(step, replace(cause, symbol=path))
        if not (module := self._lacking_module(raised)):
            return None
        if self.contents.owns(module):
            return self._missing_own_file_cause(step, replace(cause, symbol=module))
        top = module.partition(".")[0]
        if (self.contents.site / top / "__init__.py").exists() and not self.contents.owns(top):
            return replace(cause, symbol=module, fix=f"require a version of {top} that has this module")
        cause = replace(cause, symbol=top, fix=FIXES["a dependency"])
        is_main = step in self.contents.main_packages
        if top in sys.stdlib_module_names and not is_main:
            return excused(cause, "is for another system or Python")
        is_chosen = self.contents.is_in_an_extra(top) or self.contents.is_plug_in(step)
        if cause.severity == "warning" or (not is_main and is_chosen) or (step.is_extension and self.is_plug_in(step)):
            return excused(cause, "wants an optional dependency")
        # The extension itself has loaded. Where it is one of several, it may well be for some users only.
        is_one_of_several = len(self.contents.extensions) > 1
        return replace(cause, severity="warning") if step.is_extension and is_one_of_several and not is_main else cause

    def _lacking_module(self, raised: Raised) -> str | None:
        """Return the name of the module that an import error shows to be missing, or None."""
        if raised.kind == "ModuleNotFoundError":
            return raised.lacking
        # This is also what `from package import module` says of a module that is not there.
        name = re.match(r"cannot import name '(\w+)'", raised.text)
        package = raised.lacking or ""
        if not name or "/__init__." not in self.contents.modules.get(package, ""):
            return None
        module = f"{package}.{name[1]}"
        from_itself = rf"from\s+(\.|{re.escape(package)})\s+import\s+(\([^)]*\)|.*)"
        rest = re.sub(from_itself, "", self.contents.source_of(package))
        may_define_it = re.search(rf"\b{name[1]}\b|import +\*|__getattr__", re.sub(r"[\"']\w+[\"']|#.*", "", rest))
        is_imported_there = name[1] in re.findall(
            r"\w+", str(re.findall(from_itself, self.contents.source_of(package)))
        )
        return module if module not in self.contents.modules and (is_imported_there or not may_define_it) else None

    def _missing_own_file_cause(self, step: ImportStep, cause: Cause) -> Cause:
        """Return the cause for a module or file that is missing from the wheel itself.

        This is an error, unless another wheel of the release or the package's own code shows that it may be meant.
        """
        guards = self.contents.guards
        lacking = str(cause.symbol)
        own = self.contents.wheel
        holders = [wheel for wheel, names in self._relatives if {step.module, lacking} <= names and not step.is_top]
        systems = {wheel.target and wheel.target.os for wheel in holders if wheel.variant == own.variant}
        if holders and not systems:
            return excused(cause, "is for another variant, whose wheel has what it lacks")
        # What the wheels for two other systems have is more likely lost than foreign.
        is_foreign = len(systems) == 1 and (own.target and own.target.os) not in systems
        is_guarded = guards.is_only_in(step.module, ["try", "except"])
        if self._is_unused(step):
            may_be_meant = is_foreign or is_guarded or guards.is_only_in(lacking, ["try"])
        else:
            # The package has fallen back on something else, which only some variants are meant to do.
            may_be_meant = is_guarded and self.has_variants and not step.is_top
        return replace(cause, severity="warning" if may_be_meant else "error", fix=FIXES["a module or file of its own"])

    @cached_property
    def _relatives(self) -> list[tuple[Installable, set[str]]]:
        """Return each of the release's wheels, with the paths of its files and the names that they have as modules."""

        def module_at(path: str) -> str:
            return path.partition(".")[0].removesuffix("/__init__").replace("/", ".")

        return [(wheel, {*wheel.members, *map(module_at, wheel.members)}) for wheel in readable(self.relatives)]
