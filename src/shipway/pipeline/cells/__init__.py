"""A cell is one package, built in one place. Each kind has a module here, which plans its cells."""

from dataclasses import dataclass, field

from shipway.pipeline.kinds import Kind, kind_named
from shipway.pipeline.platforms import PLATFORMS, Platform


@dataclass(frozen=True)
class Cell:
    """One thing to build in one place: a wheel or its part, an sdist, the libraries for .NET, or a NuGet package."""

    id: str
    kind: str
    """The kind of package: wheel, part, sdist, libraries or nuget."""
    name: str
    configuration: str
    variant: str | None = None
    platform: str | None = None
    python: str | None = None
    abi: str | None = None
    accelerator: str | None = None
    architectures: tuple[str, ...] = ()
    requested_builder: str = "auto"
    cmake: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    config_settings: dict[str, str] = field(default_factory=dict)
    runner: tuple[str, ...] | None = None
    image: str | None = None
    needs: tuple[str, ...] = ()
    """The ids of the cells whose packages this one is made from."""
    cuda: str | None = None
    """The toolkit's version, if the pipeline states one."""
    builds_against: tuple[str, ...] = ()
    """The release's own distributions, among those in `needs`, that this cell's build requires."""
    build_from: str | None = None

    @property
    def traits(self) -> Kind:
        return kind_named(self.kind)

    @property
    def compiles(self) -> bool:
        return self.traits.builds_code and self.platform is not None

    @property
    def target(self) -> Platform:
        """Return the Platform that the cell is built for. The cell must have one."""
        return PLATFORMS[str(self.platform)]


@dataclass(frozen=True)
class Skipped:
    """A combination of variant, platform and perhaps Python that the plan leaves out, and why."""

    variant: str
    platform: str | None
    reason: str
    python: str | None = None
