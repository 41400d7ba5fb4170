"""`shipway init`, which writes a short pipeline that works as it stands."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import jinja2

from shipway.adopt.cibuildwheel_settings import Carried, carry_over, settings_in_workflows
from shipway.adopt.clues import USUAL_PLATFORMS, ProjectClues
from shipway.builders.metadata import ask_backend
from shipway.errors import UsageError
from shipway.host.processes import Log
from shipway.pipeline import pytorch
from shipway.pipeline.dotnet import project_without_python
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.project import NO_PYTHON, Project, has_python_package
from shipway.pipeline.project_reading import UnnamedProjectError, read_project
from shipway.pipeline.release import Release
from shipway.pipeline.yaml_text import quoted
from shipway.sources.staging import read_sources
from shipway.terminal import printable


def write_pipeline(folder: Path, platforms: Sequence[str], install: str | None) -> tuple[Path, list[str]]:
    """Write a first pipelines/release.yml for the project in `folder`, or raise UsageError if it exists.

    `install` tells a CI runner where to get shipway, if that is known.

    Return the file's path, and a message for each cibuildwheel setting that the pipeline does not carry over.
    """
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    file = folder / "pipelines" / "release.yml"
    if file.exists():
        raise UsageError(f"{file} exists already, and is left as it is")
    carried = carry_over(folder)
    left = [printable(line) for line in (*(carried.left if carried else ()), *settings_in_workflows(folder))]
    text = _render(folder.resolve(), platforms, carried, left, install)
    file.parent.mkdir(exist_ok=True)
    with file.open("x", encoding="utf-8", newline="\n") as stream:
        stream.write(text)
    return file, left


def _render(
    folder: Path, platforms: Sequence[str], carried: Carried | None, left: list[str], install: str | None
) -> str:
    """Return the YAML text of a first pipeline, from the project's files and its cibuildwheel settings.

    `left` holds the messages about settings that were not carried over, which become comments.
    """
    stated_name = None
    try:
        project = read_project(folder) if has_python_package(folder) else _read_dotnet_project(folder)
    except UnnamedProjectError:
        stated_name = _computed_name(folder)
        project = read_project(folder, stated_name)
    clues = ProjectClues(folder, project.backend)
    host = host_platform()
    running = f"3.{sys.version_info.minor}"
    every_python = clues.pythons()
    every_platform = list(USUAL_PLATFORMS)
    pythons = [running] if running in every_python else every_python[-1:]
    here = [host.name] if host else every_platform
    if carried and carried.pythons:
        pythons = every_python = carried.pythons
        here = every_platform = carried.platforms
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shipway.adopt"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["text"] = lambda value: (
        value if re.fullmatch(r"(?!(?i:null)$)[A-Za-z][\w./-]*", value) else quoted(value)
    )
    templates.filters["texts"] = lambda values: f"[{', '.join(map(templates.filters['text'], values))}]"
    templates.filters["variables"] = lambda values: f"{{{', '.join(map(': '.join, values.items()))}}}"
    has_python = project.backend != NO_PYTHON
    return templates.get_template("release.yml").render(
        project=project,
        has_python=has_python,
        libraries_from="wheels" if has_python else _source_of_libraries(clues),
        stated_name=stated_name,
        clues=clues,
        pythons=pythons,
        every_python=every_python,
        platforms=list(platforms) or here,
        every_platform=every_platform,
        carried=carried,
        left=left,
        install=install,
        torch_version=pytorch.USUAL_VERSION,
        torch_cuda=pytorch.USUAL_CUDA,
    )


def _read_dotnet_project(folder: Path) -> Project:
    """Return the Project for a folder with a .NET wrapper and no Python package, or raise UsageError if it has none."""
    clues = ProjectClues(folder, NO_PYTHON)
    if (wrapper := clues.dotnet.wrapper) is None:
        raise UsageError(f"{folder} holds no pyproject.toml or setup.py, and no .NET library that calls native code")
    return project_without_python(folder, Dotnet(project=wrapper.project, cmake=clues.cmake_folder()))


def _source_of_libraries(clues: ProjectClues) -> str:
    """Return a word, such as "cmake" or "prebuilt", for where a .NET wrapper without Python gets its native libraries.

    The way that the project already ships them is preferred.
    """
    found = {
        "project": clues.dotnet.packs_its_libraries(),
        "package": clues.dotnet.package_with_its_libraries(),
        "cmake": clues.cmake_folder() == ".",
        "prebuilt": clues.dotnet.committed(),
        "cargo": clues.dotnet.cargo_folder(),
    }
    return next((name for name, clue in found.items() if clue), "cmake" if clues.cmake_folder() else "unknown")


def _computed_name(folder: Path) -> str:
    """Ask the build backend for the project's name, in a copy of the sources.

    Only the backend knows a computed name.
    """
    release = Release(Settings.model_validate({"configuration": "Release"}), read_project(folder, "project"))
    pipeline = Pipeline(folder / "pipelines" / "release.yml", folder, release, (), True)
    return ask_backend("Name", release, read_sources(pipeline, folder / "dist"), Log())
