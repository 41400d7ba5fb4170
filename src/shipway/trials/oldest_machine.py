"""The trial `oldest-machine`: a wheel's native code imports on the oldest Linux machine that its tag promises."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress

from shipway.errors import MissingToolError
from shipway.host import tools
from shipway.machines.machine import Machine
from shipway.machines.oldest import has_oldest_machine, oldest_machine
from shipway.machines.surroundings import is_external
from shipway.machines.watchdog import Watchdog
from shipway.pipeline.accelerators import is_gpu_driver
from shipway.pipeline.platforms import host_platform
from shipway.rules.system_libraries import is_system_library
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.trials import clean, native_code
from shipway.trials.bench import Bench, NothingToTryError, Trial, remembered, state_of
from shipway.trials.imports.contents import Contents
from shipway.trials.imports.importing import import_all
from shipway.trials.imports.probing import write_bytecode
from shipway.wording import some

TITLE = "musl's loader"


def bind_symbols(bench: Bench) -> Iterator[Observation]:
    """Run musl's loader on a wheel's extensions, and yield problems for the libraries and symbols that it cannot find.

    If it has no extension, its plain shared libraries are checked.
    """
    wheel = bench.subject.package
    external = bench.subject.external
    folder = bench.new_folder()
    watchdog = Watchdog(bench.subject.asked.timeout)
    arch = wheel.target.arches[0] if wheel.target else ""
    host = host_platform()
    if not (host and host.os == "linux" and host.arch == arch):
        raise MissingToolError(f"musl's loader runs only on Linux with an {arch} processor")
    if (loader := tools.which(f"/lib/ld-musl-{arch}.so.1")) is None:
        raise MissingToolError("musl's loader is missing: apt install musl")
    site = folder / "site"
    with zipfile.ZipFile(wheel.file) as archive:
        archive.extractall(site)
    contents = Contents(wheel, site)
    extensions = [step.path for step in contents.steps if step.is_extension and step.path]
    plain = [path for path in sorted(wheel.members) if re.search(r"\.so[.\d]*$", path)]
    for path in extensions or plain:
        output = watchdog.run([loader, "--list", site / path], folder, {}, bench.log).output.tail
        libraries = re.findall(r"Error loading shared library (\S+):", output)
        elsewhere = [
            n for n in libraries if is_system_library("elf", n, True) or is_gpu_driver(n) or is_external(n, external)
        ]
        if elsewhere:
            message = "This needs a library that users get elsewhere, so musl's loader could not bind it."
            yield Observation("note", message, "try it on a musl system", some(elsewhere), path, elsewhere[0])
            continue
        # The interpreter would supply Python's own symbols.
        symbols = sorted(set(re.findall(r"Error relocating .*: (?!_?Py)(\S+): symbol not found", output)))
        for name in libraries:
            message = f"musl's loader does not find the library {name}."
            yield Observation("error", message, FIXES["a library"], path=path, symbol=name, cause=message)
        if symbols and not libraries:
            message = f"musl's loader does not find the symbols {some(symbols)}."
            fix = "build in the musllinux image of the wheel's tag"
            yield Observation("error", message, fix, path=path, symbol=symbols[0], cause=message)


def _run(bench: Bench) -> list[Observation]:
    subject = bench.subject
    if (target := subject.package.target) is None:
        raise NothingToTryError("its tag promises no particular machine")
    if target.musl:
        return _with_musl(bench)
    if not has_oldest_machine(target):
        raise NothingToTryError("only an old Linux machine with x86-64 or aarch64 can be emulated")
    machine = oldest_machine(target, subject.baselines, bench.log)
    environment = native_code.install_on(bench, machine)
    steps = native_code.steps_in(bench, environment)

    def attempt() -> list[Observation]:
        if machine.conda_platform is None:
            write_bytecode(bench, environment, steps)
        return import_all(bench, environment, steps).found

    found = remembered(bench, ["oldest-machine", state_of(environment), steps], attempt)
    has_failed = any(seen.severity == "error" for seen in found)
    return found if has_failed else [*found, *clean.run_commands(bench, environment)]


def _with_musl(bench: Bench) -> list[Observation]:
    """Have musl's loader bind the wheel's symbols, unless the wheel has been imported on musl itself."""
    with suppress(MissingToolError):
        bench.usual_machine()
        raise NothingToTryError("the clean trial runs on musl")
    bench.machine = Machine(TITLE)
    return list(bind_symbols(bench))


TRIAL = Trial(_run)
