"""Prove with the real uv which wheel variant each kind of machine gets from a rehearsal's index."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from tempfile import mkdtemp

from shipway import files
from shipway.errors import BuildError
from shipway.host import interpreters
from shipway.host.processes import Log
from shipway.host.uv import Uv
from shipway.pipeline import baselines, pythons, wheel_variants
from shipway.pipeline.cells import Cell
from shipway.pipeline.wheel_variants import MEMBER, MachineNeeds
from shipway.publish.uploading import refuse
from shipway.release.output import Packages
from shipway.rules.gate import Outcome
from shipway.rules.release_complete import fills
from shipway.rules.rule import Package
from shipway.rules.variant_properties import declared_needs, lacks
from shipway.terminal import say, table

Row = tuple[str, ...]
_HEADING = ("platform", "processor", "CUDA driver", "GPU", "uv installs")


def choices(packages: Packages, gate: Outcome, urls: Mapping[str | None, str], scratch: Path) -> list[Row]:
    """Return a table of machines. Raise PublishError if one gets a wrong wheel, or if none gets some variant."""
    plan = packages.manifest.expanded()
    variants = plan.release.settings.variants
    wheels = [package for package in gate.packages if package.artifact.kind == "wheel" and package.settings]
    labelled = [
        cell for cell in packages.manifest.built_cells() if cell.kind == "wheel" and variants[str(cell.variant)].label
    ]
    rows: dict[Row, None] = {}
    faults = []
    # uv can be told of another platform and version, but not of another kind of Python.
    for cell in (cell for cell in labelled if pythons.has_stable_abi(str(cell.python))):
        own = next(wheel for wheel in wheels if fills(wheel, cell, plan))
        rivals = [w for w in wheels if w.platform() in (cell.platform, None) and _name(w) == _name(own)]
        stated = plan.release.baselines_of(next((w.variant for w in rivals if not _label(w)), None))
        was_chosen = False
        for machine in _machines(rivals, baselines.chosen(stated, "x86_64", None)):
            label = _installed(cell, machine, rivals, urls.get(cell.variant, urls[None]), scratch)
            was_chosen |= label == _label(own)
            level = str(machine.level) if cell.target.arch == "x86_64" else "any"
            row = (str(cell.platform), level, machine.cuda or "none", "".join(machine.architectures) or "none")
            rows[(*row, label or ("the plain wheel" if label == "" else "nothing"))] = None
            for wheel in (wheel for wheel in rivals if _label(wheel) == label):
                needs = machine if _needs(wheel).cuda else MachineNeeds(machine.level)
                faults += [f"{', '.join(row)} gets {wheel.artifact.name}, which {lack}" for lack in lacks(wheel, needs)]
        if not was_chosen:
            faults.append(
                f"no machine gets {own.artifact.name}. Let its CUDA, GPUs or baseline differ from the others'"
            )
    if faults:
        say(table([_HEADING, *rows]))
    refuse(faults)
    return [_HEADING, *rows] if rows else []


def _name(wheel: Package) -> str:
    return wheel.artifact.file.name.partition("-")[0]


def _label(wheel: Package) -> str:
    return wheel_variants.label_of(wheel.artifact.file.name) or ""


def _needs(wheel: Package) -> MachineNeeds:
    return declared_needs(wheel.artifact.file.name, wheel.artifact.metadata) or MachineNeeds()


def _machines(wheels: Sequence[Package], oldest: str) -> Iterator[MachineNeeds]:
    """Yield each processor level that the wheels tell apart, with no GPU, and with each of their drivers and GPUs."""
    needs = list(map(_needs, wheels))
    levels = sorted({oldest.partition("+")[0], *(each.level for each in needs if each.level)})
    drivers = sorted({each.cuda for each in needs if each.cuda}, key=lambda text: list(map(int, text.split("."))))
    gpus = sorted({name.partition("-")[0] for each in needs for name in each.architectures}, key=int)
    yield from map(MachineNeeds, levels)
    yield from (MachineNeeds(level, driver, (gpu,)) for driver, gpu, level in product(drivers, gpus, levels))


def _installed(cell: Cell, machine: MachineNeeds, rivals: Sequence[Package], url: str, scratch: Path) -> str | None:
    """Return the label of the wheel that uv installs on a machine, "" for the plain wheel, or None for none."""
    folder = Path(mkdtemp(dir=scratch))
    bounds = [bound for wheel in rivals if (bound := _needs(wheel).cuda)]
    gpu = next(map(int, machine.architectures), None)
    files.write_text(folder / "machine.toml", wheel_variants.target_file(str(machine.level), machine.cuda, gpu, bounds))
    target = cell.target
    platform = f"{target.arch}-manylinux_2_40" if target.os == "linux" and not target.musl else target.rust_target
    options = [*wheel_variants.UV_OPTION.split(), f"{wheel_variants.UV_TARGET_OPTION}=machine.toml"]
    options += [f"--python-platform={platform}"]
    options += [f"--python-version={cell.python}", f"--python={interpreters.this_python().executable}", "--target=site"]
    options += ["--no-config", "--no-deps", "--only-binary=:all:", "--prerelease=allow", f"--index-url={url}"]
    variables = {"UV_CACHE_DIR": str(scratch / "uv"), "UV_LINK_MODE": "hardlink", "MACOSX_DEPLOYMENT_TARGET": "26.0"}
    try:
        Uv(folder, Log()).run("pip", "install", *options, cell.name, variables=variables | {"NO_PROXY": "*"})
    except BuildError as error:
        if "No solution found" not in str(error):
            raise
        return None
    documents = [file.read_bytes() for file in folder.glob(f"site/*.dist-info/{MEMBER}")]
    return next(
        (_label(w) for w in rivals if w.artifact.metadata and w.artifact.metadata.files[MEMBER] in documents), ""
    )
