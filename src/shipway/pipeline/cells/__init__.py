"""A cell is one package, built in one place. Each kind has a module here, which plans its cells and describes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from shipway.pipeline.kinds import kind_named
from shipway.pipeline.platforms import PLATFORMS, Platform

if TYPE_CHECKING:
    from shipway.pipeline.loading import Release


@dataclass(frozen=True, eq=False)
class Cell:
    """One thing to build in one place: a wheel, an sdist, the libraries for .NET, or a NuGet package."""

    id: str
    kind: str
    """The kind of package: wheel, sdist, libraries or nuget."""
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

    # Each kind of cell gives its own answers to these and to the methods below, so that no caller asks for its type.
    builds_code: ClassVar[bool] = False
    """Whether the cell is built from the project's code, after the steps, on a CI runner that has to fit it."""
    holds_sources: ClassVar[bool] = False
    """Whether the cell's package holds the sources, from which users build a wheel."""
    is_installed_by_pip: ClassVar[bool] = False
    is_restored_by_dotnet: ClassVar[bool] = False
    is_packed_last: ClassVar[bool] = False
    """Whether CI makes the cell in the one job that follows the build matrix."""
    needs_staging: ClassVar[bool] = True
    """Whether the cell is built in a copy of the sources, and not just packed from other packages."""
    records_the_commit: ClassVar[bool] = False
    """Whether the cell's package records the git commit, so that its build needs the history."""
    reads_dotnet: ClassVar[bool] = False
    """Whether the settings under `dotnet` affect the cell's package."""

    def __eq__(self, other: object) -> bool:
        # Only the fields count, so that a plain Cell equals the same cell as an instance of its subclass.
        return isinstance(other, Cell) and vars(self) == vars(other)

    @property
    def compiles(self) -> bool:
        """Return whether a builder compiles this cell's code for a platform."""
        return self.builds_code and self.platform is not None

    @property
    def is_uploaded(self) -> bool:
        """Return whether the cell's package goes to an index or a feed. The libraries for .NET do not."""
        return kind_named(self.kind).ecosystem is not None

    @property
    def target(self) -> Platform:
        """Return the Platform that the cell is built for. The cell must have one."""
        return PLATFORMS[str(self.platform)]

    def as_built(self) -> Cell:
        """Return the cell as the builders see it."""
        return self

    def backend(self, release: Release) -> str:
        """Return the name of the build backend that builds this cell."""
        return release.project_of(self.variant).backend

    def runs_steps(self, release: Release) -> bool:
        """Return whether the pipeline's `before` commands run for this cell."""
        return self.builds_code

    def is_staged(self, release: Release) -> bool:
        """Return whether the cell gets a copy of the sources, to build in or to take what the steps left there."""
        return self.needs_staging or self.runs_steps(release)

    def variants_read(self, release: Release) -> Iterable[str]:
        """Return the names of the variants whose settings can affect this cell's package."""
        return [self.variant] if self.variant else []

    def own_flags(self, release: Release) -> dict[str, list[str]]:
        """Return the flags of a cell that no builder compiles, by the tool that reads them."""
        return {}

    def gives_libraries_to_nuget(self, release: Release) -> bool:
        """Return whether the NuGet packages take their native libraries from this cell's package."""
        return False

    def dotnet_test_targets(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        """Return a cell for each platform on which .NET programs test this package. Other packages have none."""
        return []

    def can_be_installed_with(self, other: Cell) -> bool:
        """Return whether this cell's package suits the platform of `other`: it has the same platform, or none."""
        return self.platform in (None, other.platform)


@dataclass(frozen=True)
class Skipped:
    """A combination of variant, platform and perhaps Python that the plan leaves out, and why."""

    variant: str
    platform: str | None
    reason: str
    python: str | None = None
