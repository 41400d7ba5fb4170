from collections.abc import Iterator
from dataclasses import replace

from shipway.rules import wheel_format
from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "RECORD": "pack the wheel with `wheel pack` after any edit, which writes RECORD again",
    "tags": "change a wheel's tags with `wheel tags`, and never by renaming the file",
    "name": "give the file the name that its builder gave it, or correct the project's metadata and build again",
    "layout": "correct what the project packs, and build again",
    "metadata": "correct the project's metadata, and build again",
}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        artifact = package.artifact
        if artifact.kind != "wheel" or any(problem.path is None for problem in artifact.problems):
            continue
        for fault in wheel_format.faults(artifact):
            finding = package.finding(fault.severity, None, fault.message, FIXES[fault.case], fault.detail)
            yield replace(finding, path=fault.path, symbol=fault.case)


RULE = Rule(
    "an installer or an index would refuse or misread the package",
    """A wheel that is edited or renamed after it was built often installs with one tool and not with another. RECORD
    has to list every member, with its hash and size. The file's name, the .dist-info folder, METADATA and WHEEL have
    to agree, requirements have to parse, and no path may leave the package. Tags that differ from WHEEL's only in the
    oldest system or Python are a warning, as installers go by the name.""",
    FIXES,
    check,
)
