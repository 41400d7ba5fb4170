"""The Pythons that the installed cibuildwheel builds for."""

from functools import cache

from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.platforms import PLATFORMS


def identifier(cell: PlatformWheelCell) -> str:
    return f"cp{cell.python.replace('.', '')}-{cell.target.cibuildwheel_id}"


@cache
def _pythons(platform: str) -> list[str]:
    from cibuildwheel.platforms import ALL_PLATFORM_MODULES

    modules = {str(name): module for name, module in ALL_PLATFORM_MODULES.items()}
    known = modules[PLATFORMS[platform].os].all_python_configurations()
    parts = (configuration.identifier.partition("-") for configuration in known)
    suffix = PLATFORMS[platform].cibuildwheel_id
    return [f"3.{python[3:]}" for python, _, own in parts if python.startswith("cp3") and own == suffix]


def why_not_built(cell: PlatformWheelCell) -> str | None:
    python, known = cell.python, _pythons(cell.platform)
    if python in known:
        return None

    def distance(other: str) -> tuple[bool, int]:
        return other.endswith("t") != python.endswith("t"), abs(
            int(other[2:].rstrip("t")) - int(python[2:].rstrip("t"))
        )

    return f'cibuildwheel has no Python {python}. Use "{min(known, key=distance)}"'
