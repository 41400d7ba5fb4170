"""Find the libraries that a package loaded from this machine, and that a user's machine need not have."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from shipway.pipeline.accelerators import accelerator_of, is_gpu_driver
from shipway.rules.system_libraries import is_system_library
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Problem
from shipway.trials.contents import Contents, Step
from shipway.trials.diagnosis import Diagnosis
from shipway.trials.importing import Imports
from shipway.trials.isolation import is_external
from shipway.trials.probing import Probe

_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


def borrowed_libraries(
    contents: Contents, imports: Imports, probe: Probe, external: Sequence[str]
) -> Iterator[Problem]:
    loaded_by = {Path(file): step for step, attempt in imports.attempts.items() for file in attempt.libraries}
    outside = [file for file in loaded_by if not file.is_relative_to(probe.environment.folder) and file.exists()]
    names = {file: _dynamic_entries(file, "soname") or [file.name] for file in outside}
    permitted = [file for file in outside if _is_permitted(names[file][0], external)]
    if not (suspects := [file for file in outside if file not in permitted]):
        return
    linked_by = {
        name: step
        for file, step in reversed(loaded_by.items())
        if contents.member_at(str(file)) in contents.files
        for name in _dynamic_entries(file, "needed")
    }
    # Python itself, the dependencies and the permitted libraries load others, which are not the package's concern.
    imported = dict.fromkeys(name for attempt in imports.attempts.values() for name in attempt.imported)
    others = [Step(name) for name in imported if not contents.owns(name) and not name.endswith("__main__")]
    control = probe.run(others, libraries=list(map(str, permitted)))
    explained = {Path(file) for attempt in control.attempts for file in attempt.libraries}
    suspects = [file for file in suspects if names[file][0] in linked_by or file not in explained]
    indirect = {name for file in suspects for name in _dynamic_entries(file, "needed")} - set(linked_by)
    diagnosis = Diagnosis(contents, external, imports.imported_at_once)
    for file in (file for file in suspects if names[file][0] not in indirect):
        name = names[file][0]
        step = linked_by.get(name, loaded_by[file])
        message = f"`{step}` loads {name} from this machine, which users need not have."
        severity: Literal["error", "warning", "note"] = "error"
        if accelerator_of(name) and not step.is_top:
            severity, message = "note", f"{message} It is a GPU's runtime, which only this module wants."
        elif name in linked_by:
            severity = "warning" if diagnosis.is_plug_in(step) or step.is_sample else "error"
        elif _does_without(file, name, step, probe):
            severity = "note" if str(file).startswith(_SYSTEM_FOLDERS) else "warning"
            message += " The import also works without it."
        elif not (step.is_top or step.is_extension) and str(file).startswith(_SYSTEM_FOLDERS):
            severity = "warning"
        yield Problem(severity, message, FIXES["a library"], f"It is {file}.", step.path, name)


def _is_permitted(name: str, external: Sequence[str]) -> bool:
    # Python's own extensions are not named like libraries.
    is_of_python = ".cpython-" in name or name.startswith(("libpython", "libpypy"))
    return is_of_python or is_system_library("elf", name) or is_gpu_driver(name) or is_external(name, external)


def _does_without(file: Path, name: str, step: Step, probe: Probe) -> bool:
    """Whether an import that opens a library through ctypes also works when it cannot."""
    attempts = probe.run([step], refused={name.partition(".so")[0], file.name.partition(".so")[0]}).attempts
    return not any(attempt.failed or str(file) in attempt.libraries for attempt in attempts)


def _dynamic_entries(file: Path, kind: Literal["soname", "needed"]) -> list[str]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    with suppress(ELFError, OSError), file.open("rb") as stream:
        segments = (segment for segment in ELFFile(stream).iter_segments() if isinstance(segment, DynamicSegment))
        return [getattr(tag, kind) for segment in segments for tag in segment.iter_tags(f"DT_{kind.upper()}")]
    return []
