"""The trial `neighbours`: another C++ library still works in a process with the package's own C++ runtime."""

from dataclasses import replace
from pathlib import Path

from shipway import files
from shipway.errors import MissingToolError
from shipway.host import cache, tools
from shipway.packages.wheel.tree import images_in
from shipway.pipeline.platforms import host_platform
from shipway.rules.trial_results import Observation
from shipway.trials import clean, native_code
from shipway.trials.bench import Bench, NothingToTryError, Trial
from shipway.trials.imports.contents import ImportStep
from shipway.trials.imports.importing import contents_of, import_all
from shipway.trials.imports.probing import Conditions, Probe
from shipway.trials.subject import Subject
from shipway.wording import some

_SOURCE = Path(__file__).with_name("templates") / "neighbour.cpp"
# Only libstdc++ itself defines the members of std::locale::_Impl.
_OF_THE_RUNTIME = "_ZNSt6locale5_Impl"
_FIX = "link libstdc++ dynamically, or hide its symbols with -Wl,--exclude-libs,ALL"


def _parts(subject: Subject) -> list[Subject]:
    target = subject.package.target
    return [subject] * bool(subject.package.kind == "wheel" and target and target.os == "linux" and not target.musl)


def _run(bench: Bench) -> list[Observation]:
    target = bench.subject.package.target
    if not (target and (host := host_platform()) and target.platform == host.name):
        raise NothingToTryError("only a wheel for this machine is tried beside another library")
    environment = clean.working_environment(bench)
    contents = contents_of(bench, environment)
    exporters = sorted(path for path in contents.files if ".so" in path and _exports_a_runtime(contents.site / path))
    if not exporters:
        raise NothingToTryError("it exports no C++ runtime")
    after = Conditions("when a C++ library is loaded after it", neighbour=_neighbour(bench), are_promised=False)
    before = replace(after, where="when a C++ library is loaded before it", neighbour_is_first=True)
    if Probe(bench, environment, after).run([ImportStep("os")]).attempts[0].failed:
        raise MissingToolError(f"what {tools.gnu_cxx()} builds does not work in Python {environment.python.version}")
    steps = native_code.steps_in(bench, environment)
    # A library is loaded only once in a process, so each extension that has a runtime needs a process of its own.
    runs = [(steps, before), (steps, after), *(([step], after) for step in steps if step.path in exporters)]
    found = (seen for own, conditions in runs for seen in import_all(bench, environment, own, conditions).found)
    detail = f"The C++ runtime is exported by {some(exporters, 6)}."
    blamed = (
        replace(seen, fix=_FIX, detail=f"{detail} {seen.detail or ''}".strip()) if seen.severity == "error" else seen
        for seen in found
    )
    return list(dict.fromkeys(blamed))


def _exports_a_runtime(file: Path) -> bool:
    images = images_in(file) if file.is_file() else []
    return any(name for image in images for name in image.linkage.exports.starting_with(_OF_THE_RUNTIME))


def _neighbour(bench: Bench) -> Path:
    def build(folder: Path) -> None:
        folder.mkdir()
        bench.log.run([tools.gnu_cxx(), "-shared", "-fPIC", _SOURCE, "-o", folder / "neighbour.so"])

    name = f"neighbour-{files.digest([files.sha256(_SOURCE), files.sha256(Path(tools.gnu_cxx()))])[:8]}"
    return cache.prepared(name, bench.log, build) / "neighbour.so"


TRIAL = Trial(_run, _parts)
