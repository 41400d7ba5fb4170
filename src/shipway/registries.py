"""The extension points above pipeline/, and their entries. An entry is one module, which is imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Generic, TypeVar

from shipway.errors import UsageError, unknown_word

if TYPE_CHECKING:
    from shipway.builders.builder import Builder
    from shipway.ci.provider import Provider
    from shipway.packages.kind import PackageKind
    from shipway.publish.destination import Destination
    from shipway.toolkits.toolkit import Toolkit

T = TypeVar("T")


class Registry(Generic[T]):
    """A table of the named implementations of one extension point, each imported on first use."""

    def __init__(self, what: str, attribute: str, modules: dict[str, str]) -> None:
        """Map each name to a module that holds its entry as `attribute`. `what` names the entries in errors."""
        self._what = what
        self._attribute = attribute
        self._modules = modules

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._modules)

    def get(self, name: str) -> T:
        """Import and return the entry of this name. Raise UsageError if the name is unknown."""
        if name not in self._modules:
            raise UsageError(unknown_word(self._what, name, self._modules))
        entry: T = getattr(import_module(self._modules[name]), self._attribute)
        return entry

    def all(self) -> dict[str, T]:
        """Import every entry, and return them by name."""
        return {name: self.get(name) for name in self._modules}


# `builder: auto` takes the first builder that can build a cell.
BUILDERS: Registry[Builder] = Registry(
    "builder",
    "BUILDER",
    {
        "cibuildwheel": "shipway.builders.cibuildwheel.builder",
        "host": "shipway.builders.host",
        "cross": "shipway.builders.cross.builder",
    },
)
PACKAGE_KINDS: Registry[PackageKind] = Registry(
    "kind of package",
    "PACKAGE_KIND",
    {
        "wheel": "shipway.packages.wheel",
        "sdist": "shipway.packages.sdist",
        "libraries": "shipway.packages.libraries",
        "nuget": "shipway.packages.nuget",
    },
)
# The keys are accelerators. An accelerator that needs nothing installed has no entry.
TOOLKITS: Registry[Toolkit] = Registry(
    "toolkit",
    "TOOLKIT",
    {
        "cuda": "shipway.toolkits.cuda",
        "rocm": "shipway.toolkits.rocm",
    },
)
CI_PROVIDERS: Registry[Provider] = Registry(
    "CI provider",
    "PROVIDER",
    {
        "github": "shipway.ci.github",
        "azure": "shipway.ci.azure",
    },
)
# An address goes to the first destination of its ecosystem that accepts it.
DESTINATIONS: Registry[type[Destination]] = Registry(
    "destination",
    "DESTINATION",
    {
        "static-index": "shipway.publish.static_index",
        "python-index": "shipway.publish.python_index",
        "nuget-feed": "shipway.publish.nuget_feed",
        "nuget-folder": "shipway.publish.nuget_folder",
    },
)
