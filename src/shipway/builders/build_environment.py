"""The isolated virtual environment that holds a backend's requirements. Cells with the same needs share one."""

import os
import zipfile
from collections.abc import Collection
from importlib.metadata import version as installed_version
from pathlib import Path

from build import BuildException, ProjectBuilder
from packaging.utils import canonicalize_name

from shipway.builders.against import stand_in_wheels
from shipway.builders.job import Inputs, Request
from shipway.errors import BuildError
from shipway.files import digest, sha256
from shipway.host import cache
from shipway.host.environment import inherited_environment
from shipway.host.processes import Log
from shipway.host.virtual_environments import create_environment, pip, python_in
from shipway.inspect.archives import open_archive
from shipway.inspect.blob import Blob
from shipway.inspect.metadata import of_wheel
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.project import requirement_name
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.spec import BuildSpec, Requirements
from shipway.sources.staging import Sources


def built_against(cell: Cell, inputs: Inputs) -> list[Path]:
    """Return the wheels, built earlier in this release, that the cell uses as build requirements."""
    return [package for other, package in inputs if canonicalize_name(other.name) in cell.builds_against]


def requirements_of(spec: BuildSpec, request: Request) -> Requirements:
    """Return the cell's build requirements, with the PIP_* settings and digests of the files that pip will read."""
    project = request.sources.root / request.sources.project
    wheels = built_against(spec.cell, request.inputs)
    wanted = {text for wheel in wheels for text in _requires(wheel)}
    if backend_named(spec.backend).builds_for_python and (spec.cell.builds_code or spec.cell.holds_sources):
        wanted |= _static_requirements(project)
    # A setting can name a folder of the project, which has to outlive the cell.
    stated = {name: value.replace("{project}", str(project)) for name, value in request.cell.environment.items()}
    settings = {name: value for name, value in sorted((spec.variables | stated).items()) if name.startswith("PIP_")}
    digests = request.named_files.read_by_pip(settings, project) | {wheel.name: sha256(wheel) for wheel in wheels}
    return Requirements(tuple(sorted(wanted)), settings, digests)


def prepared(
    python: Interpreter, spec: BuildSpec, sources: Sources, inputs: Inputs, log: Log, further: Collection[str] = ()
) -> Path:
    """Return the folder of a cached virtual environment that has the cell's build requirements, creating it if needed.

    The requirements that the backend itself asks for are passed as `further`.
    """
    requirements = spec.requirements
    taken = {*spec.cell.builds_against, *(pin.name for pin in spec.against)}
    texts = sorted({text for text in (*requirements.texts, *further) if requirement_name(text) not in taken})

    def install(folder: Path) -> None:
        create_environment(folder, python, log)
        if wanted := [*texts, *map(str, stand_in_wheels(spec, folder / "stand-ins") if spec.against else ())]:
            log.step(f"installing {', '.join(texts) or 'the build environment'}")
            environment = inherited_environment() | requirements.pip_settings
            log.run(
                pip("install", "--", *wanted, python=python_in(folder)), sources.root / sources.project, environment
            )
        # The release's own wheels are unpacked, because pip refuses the wheel of a cross build's target.
        for wheel in built_against(spec.cell, inputs):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(next(folder.glob("[Ll]ib/**/site-packages")))

    # The key has Python's real path, so that virtual environments of one Python share a build environment.
    inputs_of_pip = [texts, {**vars(requirements), "texts": ()}, *([spec.against_folder] if spec.against else [])]
    key = digest([os.path.realpath(python.executable), python.full_version, *inputs_of_pip])
    return cache.prepared(f"build-{key[:12]}", log, install, f"another cell to install {', '.join(texts)}")


def frontend_version() -> dict[str, str]:
    """Return the installed version of the `build` package, keyed by its name."""
    return {"build": installed_version("build")}


def _requires(wheel: Path) -> list[str]:
    """Return a wheel's Requires-Dist entries, leaving out those of its extras."""
    with wheel.open("rb") as stream:
        requires = of_wheel(open_archive(Blob(stream, wheel.stat().st_size)), wheel.name).requires
    return [text for text in requires if "extra" not in text.partition(";")[2]]


def _static_requirements(project: Path) -> set[str]:
    """Return the project's `build-system.requires`, or the defaults if it states none."""
    try:
        return set(ProjectBuilder(project).build_system_requires)
    except BuildException as error:
        raise BuildError(str(error)) from error
