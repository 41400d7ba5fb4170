"""What a backend is asked for, and what it answers. Every builder applies the same recipe."""

from dataclasses import dataclass, field
from pathlib import Path

from shipway.pipeline.configurations import Configuration
from shipway.pipeline.planning import Cell


@dataclass(frozen=True)
class Request:
    cell: Cell
    configuration: Configuration
    msvc: bool
    build_folder: str
    """Where intermediates should stay, since PDB and object files hold the symbols."""
    cross_files: Path | None = None
    """The folder of the cross toolchain's files for CMake and Meson."""

    @property
    def on_windows(self) -> bool:
        """Whether the compilers are Windows' own."""
        return self.cross_files is None and str(self.cell.platform).startswith("windows")


@dataclass
class Recipe:
    config_settings: dict[str, list[str]]
    variables: dict[str, str] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=dict)
    """Appended to the variables of these names."""
    notes: list[str] = field(default_factory=list)

    def add(self, variable: str, *flags: str) -> None:
        if flags:
            self.flags.setdefault(variable, []).extend(flags)
