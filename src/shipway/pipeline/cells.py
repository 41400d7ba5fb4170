"""A cell is one package, built in one place. Programs see `Cell`, and shipway itself the type of each kind."""

from dataclasses import dataclass, field

from shipway.pipeline.platforms import PLATFORMS, Platform


@dataclass(frozen=True, eq=False)
class Cell:
    id: str
    kind: str
    """wheel, sdist or nuget."""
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
    """The cells whose packages this one is made from."""
    cuda: str | None = None
    """The toolkit's version, if the pipeline states one."""
    builds_against: tuple[str, ...] = ()
    """The distributions among its needs that its build requires."""

    def __eq__(self, other: object) -> bool:
        # A cell is the same cell under its own type.
        return isinstance(other, Cell) and vars(self) == vars(other)


class WheelCell(Cell):
    """A pure wheel, unless it is a PlatformWheelCell."""

    variant: str
    python: str
    abi: str


class PlatformWheelCell(WheelCell):
    platform: str

    @property
    def target(self) -> Platform:
        return PLATFORMS[self.platform]


class SdistCell(Cell):
    pass


class ManagedCell(Cell):
    """The NuGet package of a .NET project."""


class TwinCell(Cell):
    """A managed package again, under another id and depending on another variant."""

    variant: str


class LibrariesCell(Cell):
    """What CMake builds for one variant and platform, on its way into a NuGet package."""

    variant: str
    platform: str


class CarrierCell(PlatformWheelCell):
    """A LibrariesCell as the builders see it. Its libraries travel in a wheel that is never published."""


class NativesCell(Cell):
    """The NuGet package of one variant's native libraries or, with a platform, one part of it."""

    variant: str


@dataclass(frozen=True)
class Skipped:
    variant: str
    platform: str | None
    reason: str
    python: str | None = None
