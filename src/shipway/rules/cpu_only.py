import re
from collections.abc import Iterator

from shipway.inspect.loaders import base_name
from shipway.pipeline.accelerators import ACCELERATORS, accelerator_of
from shipway.rules.rule import Context, Finding, Rule, Severity

FIXES = {
    "binaries": "switch the GPU code off in the CPU variant's settings, and build it from a clean folder",
    "requirements": 'move it to the GPU variant\'s "dependencies", or into an extra',
}
_GPU_REQUIREMENT = re.compile(rf"({'|'.join(known.packages for known in ACCELERATORS.values())})[\w.-]*", re.IGNORECASE)


def check(context: Context) -> Iterator[Finding]:
    for whole, package in ((each, build) for each in context.packages for build in each.builds):
        if package.settings is None or package.settings.is_accelerated:
            continue
        for binary in package.artifact.binaries:
            if binary.device:
                message = "The CPU variant holds GPU device code."
                detail = (
                    f"Its targets: {', '.join(map(str, binary.device.targets))}." if binary.device.targets else None
                )
                yield package.finding("error", binary, message, FIXES["binaries"], detail)
            elif bundled := accelerator_of(binary.name):
                yield package.finding("error", binary, f"The CPU variant bundles {bundled.title}.", FIXES["binaries"])
            for need in binary.linkage.needs:
                accelerator = accelerator_of(name := base_name(need.name))
                if accelerator and not need.optional:
                    severity: Severity = "warning" if accelerator.is_part_of_the_system else "error"
                    message = f"The CPU variant needs {name}, which is part of {accelerator.title}."
                    yield package.finding(severity, binary, message, FIXES["binaries"], symbol=name)
        if package.artifact.metadata is None or any(
            part.settings and part.settings.is_accelerated for part in whole.parts
        ):
            continue
        for requirement in package.artifact.metadata.requires:
            if (found := _GPU_REQUIREMENT.match(requirement)) and not re.search(r"\bextra\s*==", requirement):
                message = f"The CPU variant requires the GPU package {found[0]}."
                yield package.finding("error", None, message, FIXES["requirements"], symbol=found[0])


RULE = Rule(
    "the CPU variant needs a GPU runtime or holds device code (pipeline only)",
    """The CPU package has to install and import on a machine with no GPU software. Leftovers from a GPU build, or a
    build that finds CUDA on its own, break that unnoticed, because the build machine has CUDA. A library that is
    delay-loaded, weak, or opened at run time is allowed.""",
    FIXES,
    check,
)
