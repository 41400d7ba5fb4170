"""The trial `nothing-borrowed`: a package loads no library of this machine that a user's machine need not have."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from shipway.machines.surroundings import is_external
from shipway.packages.wheel.tree import images_in
from shipway.pipeline.accelerators import accelerator_of, is_gpu_driver
from shipway.rules.rule import Severity
from shipway.rules.system_libraries import is_system_library
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.trials import clean
from shipway.trials.bench import Bench, NothingToTryError, Trial, remembered, state_of
from shipway.trials.imports.contents import Contents, ImportStep
from shipway.trials.imports.diagnosis import Diagnosis
from shipway.trials.imports.importing import Imports, contents_of
from shipway.trials.imports.probing import Probe

_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


def _run(bench: Bench) -> list[Observation]:
    only_linux = NothingToTryError("the loaded libraries can be listed only on Linux, outside a container")
    if (target := bench.subject.package.target) and target.os != "linux":
        raise only_linux
    if not bench.usual_machine().shows_libraries:
        raise only_linux
    environment = clean.working_environment(bench)
    contents = contents_of(bench, environment)
    return remembered(
        bench,
        ["nothing-borrowed", state_of(environment)],
        lambda: _borrowed_libraries(contents, clean.imports(bench), Probe(bench, environment), bench.subject.external),
    )


def _borrowed_libraries(
    contents: Contents, imports: Imports, probe: Probe, external: Sequence[str]
) -> Iterator[Observation]:
    """Yield a problem for each library that importing the wheel loaded from this machine, and that users may lack.

    System libraries, GPU drivers, `external` libraries and those that only dependencies load are not reported.
    """
    loaded_by = {Path(file): step for step, attempt in imports.attempts.items() for file in attempt.libraries}
    outside = (file for file in loaded_by if not file.is_relative_to(probe.environment.folder) and file.exists())
    names = {file: next((i.linkage.own_name for i in images_in(file)), None) or file.name for file in outside}
    permitted = [file for file, name in names.items() if _is_permitted(name, external)]
    if not (suspects := [file for file in names if file not in permitted]):
        return
    linked_by = {
        _stem(name): step
        for file, step in reversed(loaded_by.items())
        if contents.member_at(str(file)) in contents.files
        for name in _needed(file)
    }
    explained = _loaded_by_others(contents, imports, probe, permitted)
    suspects = [file for file in suspects if _stem(names[file]) in linked_by or file not in explained]
    indirect = {_stem(name) for file in suspects for name in _needed(file)} - set(linked_by)
    diagnosis = Diagnosis(contents, probe.environment.machine, external, imports.imported_at_once)
    for file in (file for file in suspects if _stem(names[file]) not in indirect):
        name = names[file]
        step = linked_by.get(_stem(name), loaded_by[file])
        if accelerator_of(name) and not step.is_top:
            yield _problem("note", step, name, file)
        elif _stem(name) in linked_by:
            yield _problem("warning" if diagnosis.is_plug_in(step) else "error", step, name, file)
        else:
            yield _problem(_severity_of_opening(file, name, step, probe), step, name, file)


def _problem(severity: Severity, step: ImportStep, name: str, file: Path) -> Observation:
    message = "It loads a library of this machine, which users need not have."
    message += "" if severity == "error" else " The main package imports without it."
    fix = "none is needed, unless all users should have it" if severity == "note" else FIXES["a library"]
    return Observation(severity, message, fix, f"`{step}` loads {name}, from {file.parent}.", step.path, name)


def _stem(library: str) -> str:
    """Return a library's name without its folder, ".so" and version.

    A binary can ask for a library by its path, or by any of the links to it, and all of those have one stem.
    """
    return Path(library).name.partition(".so")[0]


def _loaded_by_others(contents: Contents, imports: Imports, probe: Probe, permitted: list[Path]) -> set[Path]:
    """Return the libraries that Python, the dependencies and the `permitted` libraries load without the package."""
    imported = dict.fromkeys(name for attempt in imports.attempts.values() for name in attempt.imported)
    others = [ImportStep(name) for name in imported if not contents.owns(name) and not name.endswith("__main__")]
    attempts = probe.run(others, libraries=list(map(str, permitted))).attempts
    # Where a dependency imports the package in turn, a library may be the package's after all.
    alone = (attempt for attempt in attempts if not any(map(contents.owns, attempt.imported)))
    return {Path(file) for attempt in alone for file in attempt.libraries}


def _is_permitted(name: str, external: Sequence[str]) -> bool:
    """Return whether a wheel may load a library from the machine: Python's, the system's, a driver or `external`."""
    # Python's own extensions are not named like libraries.
    is_of_python = ".cpython-" in name or name.startswith(("libpython", "libpypy"))
    return is_of_python or is_system_library("elf", name) or is_gpu_driver(name) or is_external(name, external)


def _severity_of_opening(file: Path, name: str, step: ImportStep, probe: Probe) -> Severity:
    """Return how serious it is that an import opens a library of this machine at run time.

    The import is repeated with the library blocked, to see whether it works without it.
    """
    is_of_the_system = str(file).startswith(_SYSTEM_FOLDERS)
    attempts = probe.run([step], refused={name, file.name}).attempts
    if not any(attempt.failed or str(file) in attempt.libraries for attempt in attempts):
        return "note" if is_of_the_system else "warning"
    return "warning" if is_of_the_system and not (step.is_top or step.is_extension) else "error"


def _needed(file: Path) -> list[str]:
    return [need.name for image in images_in(file) for need in image.linkage.needs]


TRIAL = Trial(_run)
