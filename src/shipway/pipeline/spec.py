"""The BuildSpec: everything that decides the bytes of one cell's package, settled before anything is built."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath

from shipway.files import digest
from shipway.pipeline.cells import Cell
from shipway.pipeline.configurations import Configuration
from shipway.pipeline.pins import Pin
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.release import Release

CONTAINER_SOURCES = PurePosixPath("/project")
CONTAINER_STEPS = PurePosixPath("/opt/shipway-steps")
CONTAINER_AGAINST = PurePosixPath("/opt/shipway-against")
CONTAINER_WITNESS = PurePosixPath("/opt/shipway-witness")
CONTAINER_BUILD = "/tmp/shipway-build"


@dataclass(frozen=True)
class Container:
    image: str
    volumes: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    """Shell commands that prepare the container, before the project's own."""


@dataclass(frozen=True)
class Toolchain:
    """The compilers, programs and Python that a builder found on this machine for a cell."""

    variables: dict[str, str] = field(default_factory=dict)
    """Variables that set the compilers up. The recipe is applied on top of them."""
    recipe: Recipe = field(default_factory=Recipe)
    programs: dict[str, str] = field(default_factory=dict)
    """The path of each program, by the tool's name."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of the tools that are not programs."""
    python: Interpreter | None = None
    """The Python that runs the backend, unless the builder brings its own."""
    msvc: bool = False
    cross_files: Path | None = None
    """The folder of a cross toolchain's files for CMake and Meson."""
    container: Container | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """The project's own settings for the builder, as they come out for this cell."""


@dataclass(frozen=True)
class Caching:
    """The recipe and the container mounts that put a compiler cache in front of the compilers."""

    recipe: Recipe = field(default_factory=Recipe)
    volumes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Requirements:
    """The build requirements that are installed for the backend, and all that decides which versions pip takes."""

    texts: tuple[str, ...] = ()
    pip_settings: dict[str, str] = field(default_factory=dict)
    """The PIP_* variables that the pipeline sets."""
    digests: dict[str, str] = field(default_factory=dict)
    """The digests of the files that pip reads: constraints, its configuration, and the release's own wheels."""


@dataclass(frozen=True)
class BuildSpec:
    """Everything that decides the bytes of one cell's package: its tools, flags, environment, steps and inputs.

    `pipeline/specifying.py` fills in what every machine shares, and `builders/resolution.py` the rest.
    """

    cell: Cell
    release: Release
    """The release, with only the settings that can reach this cell's package. A build sees no others."""
    backend: str
    steps: BuildSpec | None = None
    """The specification of the steps before the backend, which other cells can share."""
    commands: tuple[tuple[str, ...], ...] = ()
    """The commands to run, if this is a specification of steps."""
    unbundled: tuple[str, ...] = ()
    """Patterns for the libraries that repair leaves out."""
    deployment_target: str | None = None
    against: tuple[Pin, ...] = ()
    """The dependencies under `build-against`."""
    recipe: Recipe = field(default_factory=Recipe)

    builder: str = ""
    in_container: bool = False
    work: Path = Path("WORK")
    """The folder that is this build's alone."""
    subfolder: Path = Path()
    """The project's place among the sources."""
    prefix: Path | None = None
    """The folder that the steps install into. It must not move, because .pc and CMake files record absolute paths."""
    against_folder: Path | None = None
    """The folder in which the `build-against` dependencies and their own are installed. Other cells share it."""
    supplied: dict[str, str] = field(default_factory=dict)
    """The libraries that the `build-against` dependencies bring, each with its folder under site-packages."""
    variables: dict[str, str] = field(default_factory=dict)
    """The user's environment with the pipeline's, less secrets and what differs from shell to shell."""
    toolchain: Toolchain = field(default_factory=Toolchain)
    tools: dict[str, str] = field(default_factory=dict)
    """The version of each program and installed build requirement."""
    requirements: Requirements = field(default_factory=Requirements)
    version: str | None = None
    """The project's version, for a package whose backend does not write it."""
    digests: dict[str, str] = field(default_factory=dict)
    """The digests of the sources, shipway's code, the programs, the input packages and the files that settings name."""
    caching: Caching = field(default_factory=Caching, repr=False)
    """The compiler cache. It changes no bytes, so it alone is left out of the key."""

    @property
    def key(self) -> str:
        """Return the cache key. It is a digest of the whole specification, so that no field can be forgotten."""
        return digest(repr(self))[:32]

    @property
    def whole_recipe(self) -> Recipe:
        return self.recipe.then(self.caching.recipe)

    @property
    def configuration(self) -> Configuration:
        return self.release.configuration

    @property
    def on_windows(self) -> bool:
        """Return whether this is a native Windows build, as opposed to a cross build or one for another system."""
        return self.toolchain.cross_files is None and self.cell.target.os == "windows"

    @property
    def base_environment(self) -> dict[str, str]:
        """Return the build's environment variables before the recipe is applied.

        They are the user's, the pipeline's and the toolchain's.
        """
        return self.variables | self.toolchain.variables

    @property
    def staged_root(self) -> Path:
        return self.work / "src"

    @property
    def build_folder(self) -> str:
        """Return the folder for intermediate files.

        They are kept there because PDB and object files hold the symbols.
        """
        return CONTAINER_BUILD if self.in_container else str(self.work / "build")

    @property
    def places(self) -> dict[str, str]:
        """Return the folders "project", "prefix" and "against" as the build sees them, in a container or not.

        The first two are what {project} and {prefix} stand for, and the third holds the `build-against` dependencies.
        """
        root: PurePath = CONTAINER_SOURCES if self.in_container else self.staged_root
        prefix = CONTAINER_STEPS / "prefix" if self.in_container else self.prefix
        against = CONTAINER_AGAINST if self.in_container else self.against_folder
        places = {"project": root / self.subfolder.as_posix(), "prefix": prefix, "against": against}
        return {name: place.as_posix() if place else "" for name, place in places.items()}
