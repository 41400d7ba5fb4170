"""A release: what a pipeline and its projects' files say, in a form that is the same on every machine."""

from dataclasses import dataclass, field, replace

from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.configurations import CONFIGURATIONS, Configuration
from shipway.pipeline.dotnet import DotnetProject, ManagedProject
from shipway.pipeline.model.builds import Step
from shipway.pipeline.model.section import matches
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.pins import Pin
from shipway.pipeline.project import NO_PYTHON, Project
from shipway.pipeline.typed_secrets import without_secrets
from shipway.pipeline.versions import as_nuget_writes, nuget_version


@dataclass(frozen=True)
class Sibling:
    """A distribution of the same release that a variant requires."""

    name: str
    to_build: bool
    """Whether the variant needs it in order to be built, and not only to run."""


@dataclass(frozen=True)
class NightlyVersions:
    """The development versions that a nightly build gives to its packages."""

    stamp: str
    """The time of the commit, as digits. Using it gives one revision one version."""
    by_project: dict[str, str]
    """Each project's nightly version, by the project's name."""
    revision: str | None = None
    """The commit that the nightly is built from."""
    by_distribution: dict[str, str] = field(default_factory=dict)
    """The version of each variant's wheels, by distribution name. The wheels require each other at these versions."""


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
    is_implied: bool = False
    """Whether there is no pipeline, and the settings are the defaults for packages that were built elsewhere."""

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
        return self.project.backend != NO_PYTHON

    def nightly_version(self, variant: str | None = None) -> str | None:
        return self.nightly.by_project[self.project_of(variant).name] if self.nightly else None

    def arguments_for(self, project: DotnetProject | ManagedProject) -> tuple[str, ...]:
        """Return the dotnet arguments that apply the release's configuration to one .NET project."""
        stated = self.settings.dotnet.configuration if self.settings.dotnet else None
        return self.configuration.dotnet_arguments(project.configurations, self.symbols_inside, stated)

    def as_nuget_version(self, version: str) -> str:
        """Convert the project's version to NuGet's form, or only normalize it if there is no Python package."""
        return nuget_version(version) if self.has_python else as_nuget_writes(version)

    def without_secrets(self) -> "Release":
        return replace(self, settings=without_secrets(self.settings))

    def without_signing(self) -> "Release":
        return replace(self, settings=self.settings.model_copy(update={"sign": None}))

    def is_same_as(self, stored: "Release") -> bool:
        """Return whether a manifest stores this release. The workflow's defaults, and what else is read from the
        project, differ between versions of shipway.
        """
        settings = without_secrets(self.settings).model_copy(update={"ci": stored.settings.ci})
        own = (settings, self.project.name, self.project.version, self.nightly)
        return own == (without_secrets(stored.settings), stored.project.name, stored.project.version, stored.nightly)

    def distribution_name(self, variant: str) -> str:
        settings = self.settings.variants[variant]
        is_plain = not settings.is_accelerated or variant in self.projects or settings.local or settings.label
        template = settings.name or ("{name}" if is_plain else "{name}-{variant}")
        return template.replace("{name}", self.project_of(variant).name).replace("{variant}", variant)

    def project_of(self, variant: str | None) -> Project:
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
        """Return a variant's ABI setting, with `auto` resolved from its project.

        For a plain abi3, the project may also say from which Python on it has that ABI.
        """
        stated = self.settings.variants[variant].abi or ("auto" if variant in self.projects else self.settings.abi)
        own = self.project_of(variant).abi
        return own if stated == "auto" or own.endswith(f"-{stated}") else stated

    def is_fallback(self, variant: str) -> bool:
        """Return whether a variant is the pure wheel that installers take where none of its compiled namesakes fits."""
        namesakes = (v for v in self.settings.variants if self.distribution_name(v) == self.distribution_name(variant))
        return self.abi_of(variant) == "pure" and any(self.abi_of(other) != "pure" for other in namesakes)

    def merged_into(self, variant: str) -> list[str]:
        patterns = self.settings.variants[variant].merge
        return [name for name in self.settings.variants if matches(patterns, name)] if patterns else []

    def architectures(self, variant: str, platform: str | None) -> tuple[str, ...]:
        """Return a variant's GPU architectures on a platform: the last matching override's, or else its own."""
        settings = self.settings.variants[variant := self.settings.variants[variant].copy_of or variant]
        if (accelerator := ACCELERATORS.get(settings.accelerator)) is None:
            return ()
        overrides = reversed(self.settings.overrides)
        stated = next((o.architectures for o in overrides if o.architectures and o.applies_to(variant, platform)), None)
        return accelerator.architectures(stated) if stated else settings.architectures

    def steps(self, variant: str | None, platform: str | None, python: str | None) -> list[Step]:
        """Return the `before` steps for a variant, platform and Python: the pipeline's, then the variant's.

        A variant that builds another project gets only those of the pipeline's steps that select it by `variant`.
        """
        own = self.settings.variants[variant].before if variant else ()
        shared = (step for step in self.settings.before if step.variant or variant not in self.projects)
        return [step for step in (*shared, *own) if step.selects(variant, platform, python)]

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
    def variants_for_nuget(self) -> list[str]:
        dotnet = self.settings.dotnet
        own = (name for name in self.settings.variants if dotnet and dotnet.has_natives and name not in self.projects)
        merged = self.settings.merged_variants if dotnet and dotnet.takes_from_wheels else ()
        copies = {name for name, variant in self.settings.variants.items() if variant.copy_of}
        return [name for name in own if not (name in merged or name in copies or self.is_fallback(name))]

    @property
    def native_variants(self) -> list[str]:
        """Return those of `variants_for_nuget` that shipway packs: all, unless the projects do that themselves."""
        return [] if self.settings.dotnet and self.settings.dotnet.place else self.variants_for_nuget

    @property
    def default_variant(self) -> str | None:
        """Return the CPU variant whose NuGet libraries give way when a consumer also installs another, or None."""
        plain = [name for name in self.native_variants if not self.settings.variants[name].is_accelerated]
        return min(plain, key=self.nuget_id_differs, default=None)

    @property
    def variant_in_the_wrapper(self) -> str | None:
        """Return the variant whose libraries go into the wrapper's own package under `layout: single`, or None."""
        if self.settings.dotnet is None or self.settings.dotnet.layout != "single":
            return None
        return self.native_variants[0] if len(self.native_variants) == 1 else self.default_variant

    def nuget_id_differs(self, variant: str) -> bool:
        settings = self.settings.variants[variant]
        return bool(settings.is_accelerated or settings.name or settings.label)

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
        usual = f"{base}.{variant.capitalize()}" if self.nuget_id_differs(variant) else base
        return settings.nuget.name or usual
