"""Count how many of the wheels that public projects have published are in the plan that `init` writes for them."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.utils import parse_wheel_filename

import downloads
import shipway
from shipway.host.user_indexes import UserIndexes
from shipway.inspect.previous import known_by_name
from shipway.internals.cibuildwheel import identifiers
from shipway.rules.gate import with_variant
from shipway.rules.release_complete import fills

PROJECTS = (
    *("xxhash==4.1.0", "simplejson==4.3.0", "pybase64==1.6.0", "tomli==2.5.0", "iminuit==2.33.0"),
    *("cydifflib==1.2.0", "siphash24==1.9", "gsw==3.6.23", "nh3==0.3.8", "watchfiles==1.3.0"),
)
SYSTEMS = ("linux", "windows", "macos", "android", "ios", "pyodide")


def can_be_built(file: str) -> bool:
    """Whether the installed cibuildwheel has an identifier for the wheel. A pure wheel counts too."""
    known = [identifier.partition("-") for system in SYSTEMS for identifier in identifiers(system)]
    for tag in parse_wheel_filename(file)[3]:
        python = tag.abi if tag.abi.startswith("cp") else tag.interpreter.replace("graalpy", "gp")
        for own, _, place in known:
            family, _, arch = place.partition("_")
            same_place = tag.platform.replace("pyemscripten", "pyodide").startswith(family)
            same_python = tag.abi in ("abi3", "none") or own.partition("_")[0] == python
            if tag.platform == "any" or (same_place and tag.platform.endswith(arch) and same_python):
                return True
    return False


def planned(requirement: str, wheels: list[str], *options: str) -> set[str]:
    """The wheels that fill a cell, as the gate would judge them. `plan --compare` has no part in this."""
    name, _, version = requirement.partition("==")
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(downloads.sdist(requirement), Path(scratch, name))
        subprocess.run([sys.executable, "-m", "shipway", "init", folder, *options], check=True, capture_output=True)
        plan = shipway.plan(folder / "pipelines" / "release.yml")
    packages = {file: with_variant(known_by_name(file, name, version), plan.release) for file in wheels}
    return {file for file, package in packages.items() if any(fills(package, cell, plan) for cell in plan.cells)}


def main() -> None:
    print("project | published | cibuildwheel can build | planned | with --no-index | not planned")
    for requirement in sys.argv[1:] or PROJECTS:
        name, _, version = requirement.partition("==")
        every = {f.name for f in UserIndexes().published(name) if f.version == version and f.name.endswith(".whl")}
        wheels = sorted(filter(can_be_built, every))
        held = planned(requirement, wheels)
        counts = (len(every), len(wheels), len(held), len(planned(requirement, wheels, "--no-index")))
        print(requirement, *counts, " ".join(w.split("-", 2)[2] for w in wheels if w not in held), sep=" | ")


if __name__ == "__main__":
    main()
