"""Load a pipeline file, together with the project that it describes."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from shipway import secrets
from shipway.pipeline import commands, document, nuget_ids, variants
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.configurations import CONFIGURATIONS, Configuration
from shipway.pipeline.document import Node
from shipway.pipeline.dotnet import (
    DotnetProject,
    ManagedProject,
    keeps_its_own_layout,
    project_without_python,
    read_dotnet,
)
from shipway.pipeline.matrices import expand_matrices
from shipway.pipeline.model.checks import Waiver, WaiverFile
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.nightly import NightlyVersions
from shipway.pipeline.pins import Pin
from shipway.pipeline.platforms import PLATFORMS, host_platform
from shipway.pipeline.project import NO_PYTHON, Project, has_python_package, is_project, read_project
from shipway.pipeline.typed_secrets import typed_secrets, without_secrets
from shipway.pipeline.validation import check_selectors, validate
from shipway.pipeline.variants import Sibling
from shipway.pipeline.versions import as_nuget_writes, nuget_version


@dataclass(frozen=True)
class Release:
    """A pipeline's settings and its projects' facts: all that a plan depends on.

    It is the same on every machine, and a manifest stores it.
    """

    settings: Settings
    project: Project
    dotnet: DotnetProject | None = None
    projects: dict[str, Project] = field(default_factory=dict)
    """The project of each variant that builds another project than the pipeline's."""
    siblings: dict[str, tuple[Sibling, ...]] = field(default_factory=dict)
    """The release's own distributions that each variant requires. The variants are in build order."""
    nightly: NightlyVersions | None = None

    @property
    def configuration(self) -> Configuration:
        return CONFIGURATIONS[self.settings.configuration]

    @property
    def symbols_inside(self) -> bool:
        """Return whether debug symbols stay inside the packages, as under Debug or `symbols: inside`."""
        configuration = self.configuration
        return configuration.symbols and (self.settings.symbols == "inside" or not configuration.optimized)

    @property
    def has_python(self) -> bool:
        """Return whether the project has a Python package, and is not only a .NET project."""
        return self.project.backend != NO_PYTHON

    @property
    def dotnet_arguments(self) -> tuple[str, ...]:
        """Return the dotnet arguments that apply the configuration to the wrapper's project."""
        return self.arguments_for(self.dotnet) if self.dotnet else self.configuration.dotnet_arguments()

    def nightly_version(self, variant: str | None = None) -> str | None:
        """Return the nightly version of a variant's project, or None if this release is not a nightly."""
        return self.nightly.by_project[self.project_of(variant).name] if self.nightly else None

    def arguments_for(self, project: DotnetProject | ManagedProject) -> tuple[str, ...]:
        """Return the dotnet arguments that apply the release's configuration to one .NET project."""
        stated = self.settings.dotnet.configuration if self.settings.dotnet else None
        return self.configuration.dotnet_arguments(project.configurations, self.symbols_inside, stated)

    def as_nuget_version(self, version: str) -> str:
        """Convert the project's version to NuGet's form, or only normalize it if there is no Python package."""
        return nuget_version(version) if self.has_python else as_nuget_writes(version)

    def without_secrets(self) -> "Release":
        """Return a copy to show or store, in which secrets that were typed into the pipeline are hidden."""
        return replace(self, settings=without_secrets(self.settings))

    def distribution_name(self, variant: str) -> str:
        """Return the distribution name of a variant's wheels, from its `name` setting or the default pattern."""
        settings = self.settings.variants[variant]
        is_plain = not settings.is_accelerated or variant in self.projects or settings.local
        template = settings.name or ("{name}" if is_plain else "{name}-{variant}")
        return template.replace("{name}", self.project_of(variant).name).replace("{variant}", variant)

    def project_of(self, variant: str | None) -> Project:
        """Return the project that a variant builds: its own if it names one, or else the pipeline's."""
        return self.projects.get(variant or "", self.project)

    def folder_of(self, variant: str | None) -> str:
        """Return the folder of a variant's project, relative to the pipeline's project."""
        return str(self.settings.variants[variant].project) if variant and variant in self.projects else "."

    def baselines_of(self, variant: str | None) -> tuple[str, ...]:
        """Return the processor baselines that are stated for a variant. Its own follow the pipeline's, and win."""
        return (*self.settings.baseline, *(self.settings.variants[variant].baseline if variant else ()))

    def built_against(self, variant: str | None) -> tuple[Pin, ...]:
        """Return the pinned dependencies under a variant's `build-against`.

        None stands for the sdist, whose setup.py may import them too. It takes a CPU variant's where there is one.
        """
        variants = self.settings.variants
        if variant is None:
            own = (name for name in variants if name not in self.projects and variants[name].build_against)
            variant = min(own, key=lambda name: variants[name].is_accelerated, default=None)
        stated = variants[variant].build_against if variant else {}
        return tuple(Pin(name, entry.version, entry.index) for name, entry in stated.items())

    def abi_of(self, variant: str) -> str:
        """Return a variant's ABI setting (cpython, abi3, none or pure), with `auto` resolved from its project."""
        stated = self.settings.variants[variant].abi or ("auto" if variant in self.projects else self.settings.abi)
        return self.project_of(variant).abi if stated == "auto" else stated

    def architectures(self, variant: str, platform: str | None) -> tuple[str, ...]:
        """Return a variant's GPU architectures on a platform: the last matching override's, or else its own."""
        settings = self.settings.variants[variant]
        if (accelerator := ACCELERATORS.get(settings.accelerator)) is None:
            return ()
        overrides = reversed(self.settings.overrides)
        stated = next((o.architectures for o in overrides if o.architectures and o.applies_to(variant, platform)), None)
        return accelerator.architectures(stated) if stated else settings.architectures

    def steps(self, variant: str | None, platform: str | None) -> list[tuple[str, ...]]:
        """Return the `before` commands for a variant and platform: the pipeline's, then the variant's.

        A variant that builds another project gets only those of the pipeline's steps that select it by `variant`.
        """
        own = self.settings.variants[variant].before if variant else ()
        shared = (step for step in self.settings.before if step.variant or variant not in self.projects)
        return [step.run for step in (*shared, *own) if step.applies_to(variant, platform)]

    def of_variant(self, variant: str | None) -> "Release":
        """Return the release with a variant's own project as its main project, as that variant's builds see it."""
        return replace(self, project=self.projects[variant]) if variant and variant in self.projects else self

    @property
    def builds_code(self) -> bool:
        """Return whether any cell builds wheels or native libraries.

        Otherwise the release only packs what the .NET SDK builds and what is prebuilt.
        """
        return self.has_python or bool(self.settings.dotnet and self.settings.dotnet.libraries_tool)

    @property
    def variant_in_the_wrapper(self) -> str | None:
        """Return the variant whose libraries go into the wrapper's own package under `layout: single`, or None."""
        if self.settings.dotnet is None or self.settings.dotnet.layout != "single":
            return None
        variants = nuget_ids.native_variants(self)
        return variants[0] if len(variants) == 1 else nuget_ids.default_variant(self)

    def nuget_id(self, variant: str | None) -> str | None:
        """Return the NuGet id of a variant's native package or, for None, of the wrapper's managed package.

        The result is None if the pipeline has no `dotnet` section.
        """
        if self.dotnet is None or (dotnet := self.settings.dotnet) is None:
            return None
        base = dotnet.name or self.dotnet.package_id
        if variant is None or variant == self.variant_in_the_wrapper:
            stands_alone = dotnet.layout == "single" or not (self.has_python or dotnet.has_natives)
            return dotnet.managed_name or (base if stands_alone else f"{base}.Managed")
        settings = self.settings.variants[variant]
        usual = base if not settings.is_accelerated and not settings.name else f"{base}.{variant.capitalize()}"
        return settings.nuget.name or usual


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
    folder = _project_folder(path, settings, root)
    release = _read_release(settings, folder, root)
    variants.check_architectures(settings, root)
    if release.has_python:
        variants.check_names(release, root)
    release = replace(release, siblings=variants.siblings(release, folder, root))
    nuget_ids.check(release, root)
    files = dict.fromkeys(node.place.file.resolve() for node in _walk(root))
    stated_platforms = settings.platforms or any(variant.platforms for variant in settings.variants.values())
    local = (settings.python is None and release.has_python) or not (stated_platforms or settings.abi == "pure")
    local &= release.builds_code
    return Pipeline(path, folder, release, tuple(files), local, _guard_secrets(settings, root))


def _read_release(stated: Settings, folder: Path, root: Node) -> Release:
    """Read the Python and .NET projects in `folder`, and combine them with the settings and their defaults."""
    settings = _with_this_machine(stated)
    _check_dotnet_files(folder, settings, root)
    if (dotnet := settings.dotnet) is None or has_python_package(folder):
        wrapper = read_dotnet(folder, dotnet) if dotnet else None
        return Release(
            settings, read_project(folder, settings.name), wrapper, variants.other_projects(settings, folder, root)
        )
    has_libraries = dotnet.libraries_tool or dotnet.prebuilt or keeps_its_own_layout(folder, dotnet)
    if not has_libraries and (folder / "CMakeLists.txt").is_file():
        dotnet = dotnet.model_copy(update={"cmake": "."})
    # No cell depends on a Python, and perhaps none on a platform, so that every machine plans alike.
    only_packs = not dotnet.libraries_tool and (dotnet.prebuilt or dotnet.layout == "single")
    platforms = stated.platforms if only_packs else settings.platforms
    settings = settings.model_copy(update={"dotnet": dotnet, "python": None, "platforms": platforms})
    return Release(settings, project_without_python(folder, dotnet), read_dotnet(folder, dotnet))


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
        raise root.place.error('no pyproject.toml or setup.py is beside or above this file. Set "project"')
    node = root.find("project")
    folder = node.as_path().resolve()
    if folder.is_file():
        folder = folder.parent
    if not (is_project(folder) or (settings.dotnet and folder.is_dir())):
        raise node.place.error(f"{folder} holds no pyproject.toml or setup.py")
    return folder


def _check_dotnet_files(folder: Path, settings: Settings, root: Node) -> None:
    """Raise PipelineError if a .NET project, C# test, CMakeLists.txt or Cargo.toml that the settings name is missing.

    A C# test without a `dotnet` section is refused too.
    """
    named: dict[tuple[str | int, ...], str] = {
        ("smoke", index, "dotnet"): test.dotnet for index, test in enumerate(settings.smoke) if test.dotnet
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
