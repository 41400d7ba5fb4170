"""`shipway init`, which writes a short pipeline that works as it stands."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from shipway import files
from shipway.adopt.cibuildwheel_settings import CibuildwheelSettings
from shipway.adopt.clues import USUAL_PLATFORMS, ProjectClues
from shipway.adopt.last_release import PublishedWheel, last_release
from shipway.adopt.wheel_set import wheel_set
from shipway.builders.metadata import ask_backend
from shipway.errors import UsageError
from shipway.host.processes import Log
from shipway.pipeline import pytorch
from shipway.pipeline.backends import backend_named
from shipway.pipeline.document import quoted
from shipway.pipeline.dotnet import project_without_python
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.platforms import PLATFORMS, host_platform
from shipway.pipeline.project import NO_PYTHON, Project, has_python_package
from shipway.pipeline.project_reading import UnnamedProjectError, read_project
from shipway.pipeline.release import Release
from shipway.sources.listing import repository_of
from shipway.sources.staging import read_sources
from shipway.terminal import printable, say
from shipway.wording import plural, some

# MSBuild leaves a folder whose name starts with a dot out of the projects around it.
_SMOKE_PROGRAM = ".smoke/Program.cs"


def write_pipeline(
    folder: Path, platforms: Sequence[str], install: str | None, use_index: bool = True
) -> tuple[Path, list[str]]:
    """Write a first pipelines/release.yml for the project in or under `folder`, or raise UsageError if it exists.

    `install` tells a CI runner where to get shipway, if that is known.

    Return the file's path, and a message for each setting or published wheel that the pipeline does not carry over.
    """
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    file = folder / "pipelines" / "release.yml"
    if file.exists():
        raise UsageError(f"{file} exists already, and is left as it is")
    text, left = _render(folder.resolve(), platforms, install, use_index)
    file.parent.mkdir(exist_ok=True)
    with file.open("x", encoding="utf-8", newline="\n") as stream:
        stream.write(text)
    return file, left


def _render(root: Path, platforms: Sequence[str], install: str | None, use_index: bool) -> tuple[str, list[str]]:
    folder = root if has_python_package(root) else ProjectClues(root, NO_PYTHON).python_folder()
    stated_name = None
    try:
        project = read_project(folder) if has_python_package(folder) else _read_dotnet_project(folder)
    except UnnamedProjectError:
        stated_name = _computed_name(folder)
        project = read_project(folder, stated_name)
    has_python = project.backend != NO_PYTHON
    clues = ProjectClues(folder, project.backend)
    published = _published_wheels(project) if has_python and use_index else []
    settings = CibuildwheelSettings(repository_of(root) or root, folder)
    wheels = wheel_set(published, settings, platforms) if has_python else None
    has_pure = any(wheel.abi == "pure" for wheel in published)
    was_pure = {wheel.abi for wheel in published} == {"pure"} and backend_named(project.backend).compiles != "always"
    host = host_platform()
    running = f"3.{sys.version_info.minor}"
    every_python = wheels.pythons if wheels else clues.pythons()
    every_platform = wheels.platforms if wheels else list(USUAL_PLATFORMS)
    left = [printable(line) for line in settings.left]
    left += [] if clues.dotnet.wrapper else [printable(line) for line in _unread(clues)]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shipway.adopt"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters |= {"text": _in_yaml, "texts": lambda values: _in_yaml(list(values))}
    templates.filters["variables"] = lambda values: f"{{{', '.join(map(': '.join, values.items()))}}}"
    smoke = _dotnet_smoke_test(folder, clues) if clues.dotnet.wrapper and clues.dotnet.has_own_loader else None
    text = templates.get_template("release.yml").render(
        project=project,
        subfolder=folder.relative_to(root).as_posix() if folder != root else None,
        has_python=has_python,
        is_pure=was_pure or (clues.is_pure() and not any(wheel.platform in PLATFORMS for wheel in published)),
        has_pure=has_pure,
        libraries_from=_source_of_libraries(clues, project.backend) if clues.dotnet.wrapper else "wheels",
        smoke=smoke,
        stated_name=stated_name,
        clues=clues,
        pythons=every_python if wheels else [running] if running in every_python else every_python[-1:],
        every_python=every_python,
        platforms=list(platforms) or ([host.name] if host and not wheels else every_platform),
        every_platform=every_platform,
        wheels=wheels,
        left=left,
        install=install,
        torch_version=pytorch.USUAL_VERSION,
        torch_cuda=pytorch.USUAL_CUDA,
    )
    return text, left


def _published_wheels(project: Project) -> list[PublishedWheel]:
    """Return the wheels of the project's last release, and say where they are from, as a name can be a stranger's."""
    try:
        last = last_release(project.name, project.version)
    except UsageError as error:
        say(f"warning: starting without the last release, because {error}")
        return []
    if last and last.wheels:
        found = f"the {plural(len(last.wheels), 'wheel')} of {project.name} {last.version} on your index"
        say(f"starting from {found}. If that is another project, delete the pipeline and give --no-index")
    return last.wheels if last else []


def _in_yaml(value: Any) -> str:
    """Return a text, or a list or a mapping of them, as YAML on one line."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_in_yaml(key)}: {_in_yaml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_in_yaml, value))}]"
    return value if re.fullmatch(r"(?!(?i:null)$)[A-Za-z][\w./-]*", value) else quoted(value)


def _read_dotnet_project(folder: Path) -> Project:
    """Return the Project for a folder with a .NET wrapper and no Python package, or raise UsageError if it has none."""
    clues = ProjectClues(folder, NO_PYTHON)
    if (wrapper := clues.dotnet.wrapper) is None:
        cause = f"{folder} holds no pyproject.toml or setup.py, and no .NET library that calls native code"
        raise UsageError(". ".join([cause, *_unread(clues)]))
    return project_without_python(folder, Dotnet(project=wrapper, name=clues.dotnet.name, cmake=clues.cmake_folder()))


def _unread(clues: ProjectClues) -> list[str]:
    names = clues.dotnet.unread
    return [f"MSBuild could not evaluate {some(names)}. Is there a .NET SDK, and does it restore?"] if names else []


def _source_of_libraries(clues: ProjectClues, backend: str) -> str:
    """Return a word, such as "cmake" or "prebuilt", for where a .NET wrapper gets its native libraries.

    The way that the project already ships them is preferred.
    """
    dotnet = clues.dotnet
    built_by = "cargo" if dotnet.cargo_folder() and clues.cmake_folder() != "." else clues.cmake_folder() and "cmake"
    if dotnet.packs_its_libraries():
        return built_by if built_by and dotnet.places() else "project"
    found = {
        "package": dotnet.package_with_its_libraries(),
        # A wheel from setuptools need not hold what CMake or cargo builds beside it.
        "wheels": backend != NO_PYTHON and (backend_named(backend).compiles == "always" or not built_by),
        "prebuilt": dotnet.committed() and clues.cmake_folder() != ".",
    }
    return next((name for name, clue in found.items() if clue), built_by or "unknown")


def _dotnet_smoke_test(folder: Path, clues: ProjectClues) -> str:
    """Return the project's own test of its wrapper, or else write a program for the user to complete."""
    if found := clues.dotnet.smoke_test():
        return found
    if not (folder / _SMOKE_PROGRAM).exists():
        files.copy(Path(__file__).with_name("templates") / "Program.cs", folder / _SMOKE_PROGRAM)
    return _SMOKE_PROGRAM


def _computed_name(folder: Path) -> str:
    """Ask the build backend for the project's name, in a copy of the sources.

    Only the backend knows a computed name.
    """
    release = Release(Settings.model_validate({"configuration": "Release"}), read_project(folder, "project"))
    pipeline = Pipeline(folder / "pipelines" / "release.yml", folder, release, (), True)
    return ask_backend("Name", release, read_sources(pipeline, folder / "dist"), Log())
