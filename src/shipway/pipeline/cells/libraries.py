"""The libraries that CMake, cargo or a command builds for NuGet packages: one cell for each variant and platform."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shipway.pipeline.cells import Cell, Skipped
from shipway.pipeline.cells.wheels import platforms_or_reasons, wheel_cell
from shipway.pipeline.loading import Release
from shipway.pipeline.nuget_ids import native_variants

# Any Python would do. shipway itself runs on this or a later one, and cibuildwheel has it for every platform.
_PYTHON = "3.11"


class LibrariesCell(Cell):
    """The native libraries of one variant and platform, built for NuGet packages apart from any Python package."""

    builds_code = True
    reads_dotnet = True

    def as_built(self) -> Cell:
        """Return the cell with a Python and an ABI filled in, so that builders can treat it as a wheel."""
        # The libraries travel in a wheel that is never published, so that every builder can build them.
        return replace(self, python=_PYTHON, abi="none")

    def backend(self, release: Release) -> str:
        """Return the name of the backend that builds the libraries: cmake, cargo or shipway-command."""
        tool = release.settings.dotnet.libraries_tool if release.settings.dotnet else None
        return "shipway-command" if tool == "command" else tool or "cmake"

    def gives_libraries_to_nuget(self, release: Release) -> bool:
        return True


def typed(cell: Cell) -> Cell:
    """Return a plain cell as a LibrariesCell."""
    return LibrariesCell(**vars(cell))


def plan(release: Release, earlier: Sequence[Cell]) -> Iterator[Cell | Skipped]:
    """Yield a libraries cell, or why it is skipped, for each variant and platform.

    There are none unless `dotnet.cmake`, `dotnet.cargo` or `dotnet.command` is set.
    """
    settings = release.settings
    for variant in native_variants(release) if settings.dotnet and settings.dotnet.libraries_tool else ():
        for platform in platforms_or_reasons(release, variant):
            if isinstance(platform, Skipped):
                yield platform
            elif exclusion := next((e for e in settings.exclude if e.selects(variant, platform, None)), None):
                yield Skipped(variant, platform, exclusion.reason or "excluded by the pipeline")
            else:
                overrides = [entry for entry in settings.overrides if entry.selects(variant, platform, None)]
                alike = typed(wheel_cell(release, variant, platform, _PYTHON, "none", overrides))
                # The manylinux images have no Rust.
                if (
                    alike.backend(release) == "cargo"
                    and alike.requested_builder == "auto"
                    and alike.target.os == "linux"
                ):
                    alike = replace(alike, requested_builder="host")
                cell_id = f"{variant}-{platform}-libraries"
                name = str(release.nuget_id(variant))
                yield replace(alike, id=cell_id, kind="libraries", name=name, python=None, abi=None, config_settings={})
