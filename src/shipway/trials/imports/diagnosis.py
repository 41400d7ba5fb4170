"""Why an import failed, whose fault that is, and how much it matters."""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from shipway.host.processes import Ending
from shipway.machines.machine import Machine
from shipway.machines.surroundings import is_external
from shipway.pipeline import baselines
from shipway.pipeline.accelerators import accelerator_of, is_gpu_driver, says_there_is_no_gpu
from shipway.pipeline.platforms import host_platform
from shipway.rules.system_libraries import is_system_library
from shipway.rules.trial import FIXES
from shipway.trials.imports.contents import Contents, ImportStep
from shipway.trials.imports.probing import Attempt, Raised

_LACKING_LIBRARY = re.compile(
    r"(\S+): cannot open shared object file|Library not loaded: (\S+)|Could not find module '([^']+)'"
    r"|Error loading shared library (\S+):"
)
# The loader names the file whose needs it could not meet.
_UNBOUND = re.compile(r"version `[^']+' not found \(required by ([^)]+)\)|(/\S+): undefined symbol")
# The words by which a module's name, or an error, tells the system that it is for.
_SYSTEMS = {
    "windows": r"(?<![a-z])(win(dows|32|64|api|console|reg)?|nt|msvc\w*)(?![a-z])|windows|win32",
    "macos": r"(?<![a-z])mac(?![a-z])|osx|macos|darwin|cocoa",
    "linux": r"linux",
    "linux macos": r"posix|unix",
    "others": r"bsd|sunos|solaris|(?<![a-z])(aix|ios)(?![a-z])|android|emscripten|pyodide|cygwin",
}
MIXES_MACHINES = "needs a system library that the emulated machine lacks"
_GPU = re.compile(r"(?<![a-z])(cuda|gpu|rocm|hip|xpu|nvidia)", re.IGNORECASE)


@dataclass(frozen=True)
class Cause:
    """The diagnosis of one failed import: how serious it is, what was said, and how to fix it."""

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


def excused(cause: Cause, excuse: str) -> Cause:
    """Return `cause` lowered to a note, with `excuse` as the reason why the package is not at fault."""
    return replace(cause, severity="note", excuse=excuse, fix="none is needed, unless all users should have it")


def fix_for_death(ending: Ending) -> str:
    """Return the advice for a process that crashed, hung or exited, chosen by how it ended."""
    if re.search(r"SIGILL|illegal instruction", ending.how):
        return FIXES["an illegal instruction"]
    return FIXES["a side effect" if ending.stopped or 0 <= ending.status < 256 else "another fault"]


@dataclass(frozen=True)
class Diagnosis:
    """The rules that decide why an import of one wheel failed, and whether the wheel is at fault."""

    contents: Contents
    machine: Machine
    external: Sequence[str]
    imported_at_once: Collection[str]
    """The modules that the import of the top-level packages reaches."""
    worked_before: bool = False
    """Whether the imports succeeded in the clean trial, in which case nothing that they lack is optional."""

    def of(self, attempt: Attempt) -> Cause:
        """Return the cause of a failed import, with its severity and its fix."""
        step = attempt.step
        cause = self._cause_of_death(attempt, attempt.death) if attempt.death else self._cause_of_exception(attempt)
        if self.worked_before:
            cause = replace(cause, severity="error", excuse=None)
        if cause.severity != "note" and (lack := self.machine.shortcoming(attempt.output)):
            return excused(replace(cause, words=lack), "needs more of Windows than wine has")
        return replace(cause, severity="warning") if step.is_sample and cause.severity == "error" else cause

    def is_plug_in(self, step: ImportStep) -> bool:
        """Return whether a module is optional: the package imports it only on demand, and only inside `try`."""
        return not step.is_top and step.module not in self.imported_at_once and self.contents.is_optional(step.module)

    def _cause_of_death(self, attempt: Attempt, ending: Ending) -> Cause:
        """Return the cause of an import during which Python crashed, hung or exited."""
        places = re.findall(r'File "(.+)", line (\d+)', attempt.output.rpartition("most recent call first")[2])
        own = [f"{path}:{line}" for file, line in places if (path := self.contents.member_at(file))]
        cause = Cause("error", f"Python {ending.how}", fix_for_death(ending), place=next(iter(own), None))
        if "SIGILL" in ending.how and not attempt.step.is_top and baselines.names_a_cpu(attempt.step.module):
            return excused(cause, "is for a newer processor, as its name says")
        return cause

    def _cause_of_exception(self, attempt: Attempt) -> Cause:
        """Return the cause of an import that raised an exception.

        The cause is only a note if the module is not meant to work here, such as one for a GPU or another system.
        """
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
        if any(says_there_is_no_gpu(raised.text) for raised in attempt.raised):
            return excused(cause, "wants a GPU")
        if not step.is_top and re.search(rf"partially initialized module '{re.escape(step.module)}'", last.text):
            return excused(cause, "is part of a circle of imports, and cannot be the first")
        if step in self.contents.main_packages or step.is_extension or step.script:
            return cause
        if _GPU.search(f"{step.module} {last.text}"):
            return excused(cause, "wants a GPU")
        if self._names_another_system(f"{step.module} {last.text}"):
            return excused(cause, "is for another system")
        is_advice = last.kind in ("ImportError", "ModuleNotFoundError") and not last.lacking
        if not must_import and cause.fix == FIXES["another fault"]:
            cause = replace(cause, fix="mend it if users import this module, or else waive it")
        return excused(cause, "wants an optional dependency") if is_advice and not must_import else cause

    def _names_another_system(self, text: str) -> bool:
        """Return whether `text` mentions an operating system other than the one that the wheel is for."""
        place = self.contents.wheel.target or host_platform()
        others = (words for systems, words in _SYSTEMS.items() if not (place and place.os in systems.split()))
        return any(re.search(words, text, re.IGNORECASE) for words in others)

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
            return excused(cause, "needs a library that users get elsewhere, and that this machine lacks")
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
        is_one_of_several = sum(other.is_extension for other in self.contents.steps) > 1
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

        This is an error, unless the names show that it is for another system or for a GPU. In a fallback that the
        package did not need, such as one for PyPy, it is a warning.
        """
        names = f"{step.module.partition('.')[2]} {str(cause.symbol).partition('.')[2]}"
        if not step.is_top and self._names_another_system(names):
            return excused(cause, "is for another system")
        if not step.is_top and _GPU.search(names):
            return excused(cause, "wants a GPU")
        is_unused = not step.is_top and step.module not in self.imported_at_once
        severity: Literal["error", "warning"] = (
            "warning" if is_unused and self.contents.is_fallback(step.module) else "error"
        )
        return replace(cause, severity=severity, fix=FIXES["a module or file of its own"])
