"""Build and check releases of CPU and GPU wheels and NuGet packages.

The names in __all__, and shipway.nox.sessions, are the public API. All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shipway.api import BinaryVerdict, CheckResult, check, load, plan
    from shipway.errors import PipelineError, ShipwayError
    from shipway.pipeline.cells import Cell, Skipped
    from shipway.pipeline.loading import Pipeline
    from shipway.pipeline.planning import Plan
    from shipway.rules.rule import Finding

__all__ = [
    "BinaryVerdict",
    "Cell",
    "CheckResult",
    "Finding",
    "Pipeline",
    "PipelineError",
    "Plan",
    "ShipwayError",
    "Skipped",
    "check",
    "load",
    "plan",
]


def __getattr__(name: str) -> Any:
    """Import and return a public name, or the installed version, when it is first used.

    So the command line loads none of them.
    """
    if name == "__version__":
        return import_module("importlib.metadata").version("shipway")
    if name not in __all__:
        raise AttributeError(f"module 'shipway' has no attribute {name!r}")
    return getattr(import_module("shipway.api"), name)
