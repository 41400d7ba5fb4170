"""The isolated virtual environment that holds a backend's requirements. Cells with the same needs share one."""

import os
from collections.abc import Collection
from pathlib import Path

from build import BuildException, ProjectBuilder
from packaging.utils import canonicalize_name

from shipway.builders import named_files
from shipway.builders.against import stand_in_wheels
from shipway.builders.job import BuildRequest, Inputs, Job
from shipway.errors import BuildError
from shipway.files import digest, sha256
from shipway.host import cache
from shipway.host.uv import Uv
from shipway.host.virtual_environments import install_any_wheel, python_in
from shipway.inspect.archives import open_archive
from shipway.inspect.blob import Blob
from shipway.inspect.metadata import of_wheel
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.project import requirement_name
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.spec import BuildSpec, Requirements


def built_against(cell: Cell, inputs: Inputs) -> list[Path]:
    """Return the wheels, built earlier in this release, that the cell uses as build requirements."""
    return [package for other, package in inputs if canonicalize_name(other.name) in cell.builds_against]


def requirements_of(spec: BuildSpec, request: BuildRequest) -> Requirements:
    """Return the cell's build requirements, with the PIP_* settings and digests of the files that pip will read."""
    project = request.sources.project_folder
    wheels = built_against(spec.cell, request.inputs)
    wanted = {text for wheel in wheels for text in _requires(wheel)}
    has_backend = spec.cell.traits.builds_code or spec.cell.traits.holds_sources
    # A generated project's requirements can be read only after the steps.
    if has_backend and backend_named(spec.backend).builds_for_python and not spec.cell.build_from:
        wanted |= static_requirements(project)
    stated = {
        name: _located(name, value, project)
        for name, value in sorted(request.cell.environment.items())
        if name.startswith("PIP_")
    }
    every = {name: value for name, value in spec.variables.items() if name.startswith(("PIP_", "UV_"))} | stated
    digests = named_files.read_by_pip(every, request.sources) | {"the installers' variables": digest(every)}
    return Requirements(tuple(sorted(wanted)), stated, digests | {wheel.name: sha256(wheel) for wheel in wheels})


def prepared(python: Interpreter, spec: BuildSpec, source: BuildRequest | Job, further: Collection[str] = ()) -> Path:
    """Return the folder of a cached virtual environment that has the cell's build requirements, creating it if needed.

    The requirements that the backend itself asks for are passed as `further`.
    """
    requirements = spec.requirements
    log = source.log
    taken = {*spec.cell.builds_against, *(pin.name for pin in spec.against)}
    texts = sorted({text for text in (*requirements.texts, *further) if requirement_name(text) not in taken})

    def install(folder: Path) -> None:
        uv = Uv(folder, log, tuple(requirements.pip_settings.items()))
        uv.create_environment(folder, python)
        stand_ins = stand_in_wheels(spec, folder / "stand-ins") if spec.against else []
        if wanted := [*texts, *(wheel.as_uri() for wheel in stand_ins)]:
            log.step(f"installing {', '.join(texts) or 'the build environment'}")
            # Mostly this only shows that nothing has changed, so the files are hard links into uv's cache.
            options = ["--python", str(python_in(folder)), "--refresh", "--link-mode=hardlink"]
            uv.install(*options, requirements=wanted, for_a_backend=True)
        for wheel in built_against(spec.cell, source.inputs):
            install_any_wheel(wheel, folder)

    # The key has Python's real path, so that virtual environments of one Python share a build environment.
    inputs_of_pip = [
        texts,
        {**vars(requirements), "texts": ()},
        spec.against and [spec.against_folder, cache.own_code()],
    ]
    name = f"build-{digest([os.path.realpath(python.executable), python.full_version, *inputs_of_pip])[:12]}"
    return cache.resolved(name, log, install, source.since, f"another cell to install {', '.join(texts)}")


def _located(setting: str, value: str, project: Path) -> str:
    """Return the value of a PIP_* setting with its paths as URLs. A path can be relative to the project."""
    words = [word.replace("{project}", str(project)) for word in value.split()]
    if setting.endswith(("_LINKS", "_CONSTRAINT", "_URL")):
        words = [word if ":" in word[2:] else (project / word).resolve().as_uri() for word in words]
    return " ".join(words)


def _requires(wheel: Path) -> list[str]:
    with wheel.open("rb") as stream:
        requires = of_wheel(open_archive(Blob(stream, wheel.stat().st_size)), wheel.name).requires
    return [text for text in requires if "extra" not in text.partition(";")[2]]


def static_requirements(project: Path) -> set[str]:
    try:
        return set(ProjectBuilder(project).build_system_requires)
    except BuildException as error:
        raise BuildError(str(error)) from error
