"""Load a pipeline file, together with the project that it describes."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from shipway import secrets
from shipway.pipeline import commands, document, labels, nuget_ids, variants
from shipway.pipeline.document import Node
from shipway.pipeline.dotnet import keeps_its_own_layout, project_without_python, read_dotnet
from shipway.pipeline.matrices import expand_matrices
from shipway.pipeline.model.checks import Waiver, WaiverFile
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.planning import Plan, expand
from shipway.pipeline.platforms import PLATFORMS, host_platform
from shipway.pipeline.project import has_python_package, is_project
from shipway.pipeline.project_reading import read_project
from shipway.pipeline.release import Release
from shipway.pipeline.typed_secrets import typed_secrets
from shipway.pipeline.validation import check_selectors, validate


@dataclass(frozen=True)
class Pipeline:
    """A validated pipeline file, and where its project is on this machine."""

    file: Path
    project_folder: Path
    release: Release
    files: tuple[Path, ...]
    """The pipeline file itself, and those that it takes settings from."""
    defaults_to_this_machine: bool
    """Whether the file leaves out the Python versions or the platforms, so that its plan differs between machines."""
    warnings: tuple[str, ...] = ()
    released_commit: str | None = None
    """The commit from which a published release was built, while packages are being added to that release."""

    @cached_property
    def plan(self) -> Plan:
        return expand(self.release)

    def of_variant(self, variant: str | None) -> "Pipeline":
        """Return the pipeline with a variant's own project and folder as its main ones, if the variant names one."""
        if variant not in self.release.projects:
            return self
        folder = (self.project_folder / self.release.folder_of(variant)).resolve()
        return replace(self, project_folder=folder, release=self.release.of_variant(variant))


def load(file: str | os.PathLike[str]) -> Pipeline:
    """Read and validate a pipeline. Raises PipelineError with the file, line and column of each fault."""
    path = Path(file)
    root = document.read_extending(path)
    expand_matrices(root)
    commands.split_blocks(root)
    settings = validate(Settings, root)
    check_selectors(settings, root)
    settings = labels.with_copies(settings, root)
    folder = _project_folder(path, settings, root)
    release = _read_release(settings, folder, root)
    variants.check_architectures(settings, root)
    if release.has_python:
        variants.check_merges(release, root)
        variants.check_names(release, root)
    release = replace(release, siblings=variants.siblings(release, folder, root))
    nuget_ids.check(release, root)
    files = dict.fromkeys(node.place.file.resolve() for node in _walk(root))
    stated_platforms = settings.platforms or any(variant.platforms for variant in settings.variants.values())
    local = (settings.python is None and release.has_python) or not (stated_platforms or settings.abi == "pure")
    local &= release.builds_code
    pipeline = Pipeline(path, folder, release, tuple(files), local, _guard_secrets(settings, root))
    _require_wheels(pipeline, settings, root)
    if any(variant.label for variant in settings.variants.values()):
        labels.check(release, [cell for cell in pipeline.plan.cells if cell.traits.is_installed_by_pip], root)
    return pipeline


def _require_wheels(pipeline: Pipeline, stated: Settings, root: Node) -> None:
    """Raise PipelineError if the pipeline asks for wheels, and would release only NuGet packages."""
    if not pipeline.release.has_python and (stated.python or stated.publish.pypi):
        raise root.find(*(["python"] if stated.python else ["publish", "pypi"])).place.error(
            f"this asks for wheels, but {pipeline.project_folder} has no Python project. Name its folder under "
            '"project", or under "build-from" if a step generates it. For NuGet packages alone, remove this setting'
        )
    cells = pipeline.plan.cells if stated.dotnet and stated.publish.pypi else ()
    if cells and not any(cell.traits.is_installed_by_pip for cell in cells):
        raise root.find("publish", "pypi").place.error("this asks for wheels, but every wheel is excluded or skipped")


def _read_release(stated: Settings, folder: Path, root: Node) -> Release:
    """Read the Python and .NET projects in `folder`, and combine them with the settings and their defaults."""
    settings = _with_this_machine(stated)
    _check_dotnet_files(folder, settings, root)
    is_generated = settings.generates_a_project and not has_python_package(folder)
    if (dotnet := settings.dotnet) is None or is_generated or has_python_package(folder):
        wrapper = read_dotnet(folder, dotnet) if dotnet else None
        project = replace(read_project(folder, settings.name), is_generated=is_generated)
        if settings.version_file:
            project = replace(project, version=_version_in(folder / settings.version_file, root))
        return Release(settings, project, wrapper, variants.other_projects(settings, folder, root))
    has_libraries = dotnet.libraries_tool or dotnet.prebuilt or keeps_its_own_layout(folder, dotnet)
    if not has_libraries and (folder / "CMakeLists.txt").is_file():
        dotnet = dotnet.model_copy(update={"cmake": "."})
    # No cell depends on a Python, and perhaps none on a platform, so that every machine plans alike.
    only_packs = not dotnet.libraries_tool and (dotnet.prebuilt or dotnet.layout == "single")
    platforms = stated.platforms if only_packs else settings.platforms
    settings = settings.model_copy(update={"dotnet": dotnet, "python": None, "platforms": platforms})
    return Release(settings, project_without_python(folder, dotnet), read_dotnet(folder, dotnet))


def _version_in(file: Path, root: Node) -> str:
    try:
        return str(Version(file.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise root.find("version-file").place.error(f"{file} has to exist, and to hold just a version") from error


def _guard_secrets(settings: Settings, root: Node) -> tuple[str, ...]:
    """Register the pipeline's secrets, so that they are hidden in output and kept from other programs.

    Return a warning for each secret that was typed into the file.
    """
    secrets.declare_credentials(settings.credentials)
    typed = typed_secrets(settings)
    for secret in typed:
        for value in secret.values:
            secrets.remember(value)
    return tuple(dict.fromkeys(f"{root.find(*secret.steps).place}: {secret.warning}" for secret in typed))


def _with_this_machine(settings: Settings) -> Settings:
    """Return the settings with `python` and `platforms` filled in where they are absent.

    The defaults are the running Python, and the variants' platforms or else this machine's. A stored release then means
    the same on another machine.
    """
    own_platforms = [name for variant in settings.variants.values() for name in variant.platforms or ()]
    defaults = {
        "python": (f"3.{sys.version_info.minor}",),
        "platforms": tuple(dict.fromkeys(own_platforms)) or ((host_platform() or PLATFORMS["linux-x86_64"]).name,),
    }
    return settings.model_copy(update={key: value for key, value in defaults.items() if getattr(settings, key) is None})


def load_waivers(file: str | os.PathLike[str]) -> tuple[Waiver, ...]:
    """Read a YAML file that holds a list of waivers, either bare or under the key `waivers`."""
    root = document.read(Path(file))
    if isinstance(root.value, list):
        root = Node({"waivers": root}, root.place)
    return validate(WaiverFile, root).waivers


def _walk(node: Node) -> Iterator[Node]:
    """Yield a node and all nodes under it in mappings. Lists are not entered."""
    yield node
    if isinstance(node.value, dict):
        for child in node.value.values():
            yield from _walk(child)


def _project_folder(file: Path, settings: Settings, root: Node) -> Path:
    """Return the project's folder: the one that `project` names, or else the nearest in or above the pipeline's."""

    def has_wrapper(folder: Path) -> bool:
        return settings.dotnet is not None and (folder / settings.dotnet.project).is_file()

    if settings.project is None:
        above = file.resolve().parents
        python = next(filter(is_project, above), None)
        if folder := python if python and has_wrapper(python) else next(filter(has_wrapper, above), python):
            return folder
        if settings.dotnet:
            raise root.find("dotnet", "project").place.error("this file is not beside or above the pipeline")
        if settings.generates_a_project:
            return next((folder for folder in above if (folder / ".git").exists()), above[0])
        raise root.place.error(
            'no pyproject.toml or setup.py is beside or above this file. Set "project" or "build-from"'
        )
    node = root.find("project")
    folder = node.as_path().resolve()
    if folder.is_file():
        folder = folder.parent
    if not (is_project(folder) or ((settings.dotnet or settings.generates_a_project) and folder.is_dir())):
        raise node.place.error(f'{folder} holds no pyproject.toml or setup.py. Correct it, or set "build-from"')
    return folder


def _check_dotnet_files(folder: Path, settings: Settings, root: Node) -> None:
    """Raise PipelineError if a .NET project, C# test, CMakeLists.txt or Cargo.toml that the settings name is missing.

    A C# test without a `dotnet` section is refused too.
    """
    named: dict[tuple[str | int, ...], str] = {
        (section, index, "dotnet"): test.dotnet
        for section, tests in (("smoke", settings.smoke), ("benchmarks", settings.benchmarks))
        for index, test in enumerate(tests)
        if test.dotnet
    }
    if dotnet := settings.dotnet:
        named |= {
            ("dotnet", "projects", index, "project"): entry.project for index, entry in enumerate(dotnet.projects)
        }
        named["dotnet", "project"] = dotnet.project
        if dotnet.cmake:
            named["dotnet", "cmake"] = f"{dotnet.cmake}/CMakeLists.txt"
        if dotnet.cargo:
            named["dotnet", "cargo"] = f"{dotnet.cargo}/Cargo.toml"
    for steps, name in named.items():
        if dotnet is None:
            raise root.find(*steps).place.error('this needs a "dotnet" section')
        if not (folder / name).is_file():
            raise root.find(*steps).place.error(f"{folder / name} is not a file. The path is relative to the project")
