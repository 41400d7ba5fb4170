"""Every extension point, and what is registered for it. An entry is one module, which is imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from shipway.errors import UsageError, unknown_word
from shipway.pipeline.kinds import KINDS

if TYPE_CHECKING:
    from shipway.builders.backends.backend import Backend
    from shipway.builders.builder import Builder
    from shipway.ci.provider import Provider
    from shipway.packages.kind import PackageKind
    from shipway.publish.destination import Destination

T = TypeVar("T")


class Registry(Generic[T]):
    def __init__(self, what: str, attribute: str, modules: dict[str, str]) -> None:
        """Each of the `modules` has its entry under the name `attribute`."""
        self._what, self._attribute, self._modules = what, attribute, modules

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._modules)

    def get(self, name: str) -> T:
        if name not in self._modules:
            raise UsageError(unknown_word(self._what, name, self._modules))
        entry: T = getattr(import_module(self._modules[name]), self._attribute)
        return entry

    def all(self) -> dict[str, T]:
        return {name: self.get(name) for name in self._modules}


# `auto` takes the first that can build a cell.
BUILDERS: Registry[Builder] = Registry(
    "builder",
    "BUILDER",
    {
        "cibuildwheel": "shipway.builders.cibuildwheel.builder",
        "host": "shipway.builders.host",
        "cross": "shipway.builders.cross.builder",
    },
)
BACKENDS: Registry[Backend] = Registry(
    "backend",
    "BACKEND",
    {
        "scikit-build-core": "shipway.builders.backends.scikit_build_core",
        "setuptools": "shipway.builders.backends.setuptools",
        "meson-python": "shipway.builders.backends.meson_python",
        "maturin": "shipway.builders.backends.maturin",
        "cmake": "shipway.builders.backends.cmake",
    },
)
PACKAGE_KINDS: Registry[PackageKind[Any]] = Registry(
    "kind of package", "PACKAGE_KIND", {kind.name: kind.module for kind in KINDS.values() if kind.module}
)
CI_PROVIDERS: Registry[Provider] = Registry(
    "CI provider",
    "PROVIDER",
    {
        "github": "shipway.ci.github",
        "azure": "shipway.ci.azure",
    },
)
# An address goes to the first of its ecosystem that takes it.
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
