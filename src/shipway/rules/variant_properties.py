import re
from collections.abc import Iterator

from packaging.version import Version

from shipway.inspect.facts import Metadata
from shipway.pipeline import baselines
from shipway.pipeline.accelerators.cuda import CUDA
from shipway.pipeline.wheel_variants import MEMBER, MachineNeeds, label_of, needs_in
from shipway.rules.rule import Context, Finding, Package, Rule

FIXES = {
    "the description": "give the wheel a variant.json that describes its label alone",
    "the properties": "declare what the wheel needs, or build it for the machines that it declares",
}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        try:
            needs = declared_needs(package.artifact.file.name, package.artifact.metadata)
        except ValueError as error:
            yield package.finding("error", None, f"Installers refuse this: {error}.", FIXES["the description"])
            continue
        for lack in () if needs is None else lacks(package, needs):
            message = "Installers would give this variant to machines that cannot run it."
            yield package.finding("error", None, message, FIXES["the properties"], f"It {lack}.")


def declared_needs(file_name: str, metadata: Metadata | None) -> MachineNeeds | None:
    """Return what a labelled wheel declares, or None for any other file. Raise ValueError if installers refuse it."""
    return needs_in(metadata.files[MEMBER], label) if metadata and (label := label_of(file_name)) else None


def declared_levels(file_name: str, metadata: Metadata | None) -> tuple[str, ...]:
    try:
        needs = declared_needs(file_name, metadata)
    except ValueError:
        return ()
    return (needs.level,) if needs and needs.level else ()


def lacks(package: Package, machine: MachineNeeds) -> Iterator[str]:
    """Yield each reason why a wheel's code cannot run on a machine that offers only this."""
    from shipway.rules.gpu_coverage import runs_on, toolkit_majors
    from shipway.rules.offers import offers_of

    offers = list(offers_of(package))
    allowed = machine.level or "x86-64-v2"
    for level in (level for offer in offers for level in offer.cpu_levels() if baselines.arch_of(level) == "x86_64"):
        if not baselines.features(level) <= baselines.features(allowed):
            yield f"needs {level}, and not just {allowed}"
    own = (binary for binary in package.artifact.binaries if not CUDA.owns(binary.name))
    needed = min((major for binary in own for major in toolkit_majors(binary, CUDA)), default=0)
    if machine.cuda and Version(machine.cuda).major < needed:
        yield f"needs a driver for CUDA {needed}, and not just {machine.cuda}"
    targets = {target for offer in offers for target in offer.device_targets()}
    for architecture in machine.architectures:
        gpu = int(re.sub(r"\D.*", "", architecture) or 0)
        if not any(runs_on(target, gpu) and (target.ptx or "virtual" not in architecture) for target in targets):
            yield f"has no code for the GPU architecture {architecture}"


RULE = Rule(
    "a variant wheel's declared properties disagree with its bytes",
    """An installer chooses among wheel variants by their variant.json alone. A wheel fails if it names a GPU
    architecture that it has no code for, a CUDA version below the major version that it was built with, or a processor
    level below that of its instructions. Other properties are not checked.""",
    FIXES,
    check,
)
