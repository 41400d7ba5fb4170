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
    """All that a plan depends on. It is the same on every machine, and a manifest stores it."""

    settings: Settings
    project: Project
    dotnet: DotnetProject | None = None
    projects: dict[str, Project] = field(default_factory=dict)
    """Of the variants that build another project than the pipeline's."""
    siblings: dict[str, tuple[Sibling, ...]] = field(default_factory=dict)
    nightly: NightlyVersions | None = None

    @property
    def configuration(self) -> Configuration:
        return CONFIGURATIONS[self.settings.configuration]

    @property
    def symbols_inside(self) -> bool:
        configuration = self.configuration
        return configuration.symbols and (self.settings.symbols == "inside" or not configuration.optimized)

    @property
    def has_python(self) -> bool:
        return self.project.backend != NO_PYTHON

    @property
    def dotnet_arguments(self) -> tuple[str, ...]:
        return self.arguments_for(self.dotnet) if self.dotnet else self.configuration.dotnet_arguments()

    def nightly_version(self, variant: str | None = None) -> str | None:
        return self.nightly.by_project[self.project_of(variant).name] if self.nightly else None

    def arguments_for(self, project: DotnetProject | ManagedProject) -> tuple[str, ...]:
        stated = self.settings.dotnet.configuration if self.settings.dotnet else None
        return self.configuration.dotnet_arguments(project.configurations, self.symbols_inside, stated)

    def as_nuget_version(self, version: str) -> str:
        return nuget_version(version) if self.has_python else as_nuget_writes(version)

    def without_secrets(self) -> "Release":
        """As it is shown and stored."""
        return replace(self, settings=without_secrets(self.settings))

    def distribution_name(self, variant: str) -> str:
        settings = self.settings.variants[variant]
        is_plain = not settings.is_accelerated or variant in self.projects or settings.local
        template = settings.name or ("{name}" if is_plain else "{name}-{variant}")
        return template.replace("{name}", self.project_of(variant).name).replace("{variant}", variant)

    def project_of(self, variant: str | None) -> Project:
        return self.projects.get(variant or "", self.project)

    def folder_of(self, variant: str | None) -> str:
        """Where a variant's project is, relative to the pipeline's."""
        return str(self.settings.variants[variant].project) if variant and variant in self.projects else "."

    def baselines_of(self, variant: str | None) -> tuple[str, ...]:
        """Return the stated processor levels. A variant's own come last, and win."""
        return (*self.settings.baseline, *(self.settings.variants[variant].baseline if variant else ()))

    def built_against(self, variant: str | None) -> tuple[Pin, ...]:
        """Return a variant's `build-against`. The sdist, whose setup.py may import them too, takes a CPU variant's."""
        variants = self.settings.variants
        if variant is None:
            own = (name for name in variants if name not in self.projects and variants[name].build_against)
            variant = min(own, key=lambda name: variants[name].is_accelerated, default=None)
        stated = variants[variant].build_against if variant else {}
        return tuple(Pin(name, entry.version, entry.index) for name, entry in stated.items())

    def abi_of(self, variant: str) -> str:
        stated = self.settings.variants[variant].abi or ("auto" if variant in self.projects else self.settings.abi)
        return self.project_of(variant).abi if stated == "auto" else stated

    def architectures(self, variant: str, platform: str | None) -> tuple[str, ...]:
        settings = self.settings.variants[variant]
        if (accelerator := ACCELERATORS.get(settings.accelerator)) is None:
            return ()
        overrides = reversed(self.settings.overrides)
        stated = next((o.architectures for o in overrides if o.architectures and o.applies_to(variant, platform)), None)
        return accelerator.architectures(stated) if stated else settings.architectures

    def steps(self, variant: str | None, platform: str | None) -> list[tuple[str, ...]]:
        """The commands that run before the backend. The pipeline's own are for its own project, unless they select."""
        own = self.settings.variants[variant].before if variant else ()
        shared = (step for step in self.settings.before if step.variant or variant not in self.projects)
        return [step.run for step in (*shared, *own) if step.applies_to(variant, platform)]

    def of_variant(self, variant: str | None) -> "Release":
        """As that variant's builds see it."""
        return replace(self, project=self.projects[variant]) if variant and variant in self.projects else self

    @property
    def builds_code(self) -> bool:
        """Whether any cell compiles, as opposed to only packing what the .NET SDK builds and what is prebuilt."""
        return self.has_python or bool(self.settings.dotnet and self.settings.dotnet.libraries_tool)

    @property
    def variant_in_the_wrapper(self) -> str | None:
        """The variant whose libraries lie in the wrapper's own package, under `layout: single`."""
        if self.settings.dotnet is None or self.settings.dotnet.layout != "single":
            return None
        variants = nuget_ids.native_variants(self)
        return variants[0] if len(variants) == 1 else nuget_ids.default_variant(self)

    def nuget_id(self, variant: str | None) -> str | None:
        """The id of a variant's native package or, for None, of the managed package."""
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
    """The file itself, and those that it takes settings from."""
    defaults_to_this_machine: bool
    """It leaves out the Python versions or the platforms, so its plan differs from machine to machine."""
    warnings: tuple[str, ...] = ()
    released_commit: str | None = None
    """Set while packages are added to a published release: the commit from which that release was built."""

    def of_variant(self, variant: str | None) -> "Pipeline":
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
    release = _release(settings, folder, root)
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


def _release(stated: Settings, folder: Path, root: Node) -> Release:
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
    """From now on they are hidden, and kept from other programs. Returns a warning for each that was typed."""
    secrets.reserve_for_signing(settings.signing_secrets)
    for variable in settings.ci.secret_variables:
        secrets.remember(os.environ.get(variable))
    typed = typed_secrets(settings)
    for secret in typed:
        for value in secret.values:
            secrets.remember(value)
    return tuple(dict.fromkeys(f"{root.find(*secret.steps).place}: {secret.warning}" for secret in typed))


def _with_this_machine(settings: Settings) -> Settings:
    """Fill in what defaults to this machine, so that a stored release means the same on another."""
    own_platforms = [name for variant in settings.variants.values() for name in variant.platforms or ()]
    defaults = {
        "python": (f"3.{sys.version_info.minor}",),
        "platforms": tuple(dict.fromkeys(own_platforms)) or ((host_platform() or PLATFORMS["linux-x86_64"]).name,),
    }
    return settings.model_copy(update={key: value for key, value in defaults.items() if getattr(settings, key) is None})


def load_waivers(file: str | os.PathLike[str]) -> tuple[Waiver, ...]:
    """Read a list of waivers, bare or under the key `waivers`."""
    root = document.read(Path(file))
    if isinstance(root.value, list):
        root = Node({"waivers": root}, root.place)
    return validate(WaiverFile, root).waivers


def _walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node.value, dict):
        for child in node.value.values():
            yield from _walk(child)


def _project_folder(file: Path, settings: Settings, root: Node) -> Path:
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
