"""Skip what other libraries import, and a command never uses. Only the command line may do this."""

import importlib
import sys
from types import ModuleType
from typing import Any

_PROCESSORS = """aarch64 alpha arc arm arm64 bpf evm hppa loongarch m680x m68k mips mos65xx ppc riscv sh sparc systemz
tms320c64x tricore wasm x86 xcore xtensa"""


class _StandIn(ModuleType):
    """A module that is imported only when something is taken from it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        # capstone takes one structure, such as CsArm, from each processor's module, for its detailed mode.
        if name.startswith("Cs"):
            return importlib.import_module("ctypes").c_byte
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def _replace(name: str, **known: object) -> None:
    """Put a stand-in with these attributes in the place of a module that has not been imported yet."""
    stand_in = _StandIn(name)
    vars(stand_in).update(known)
    sys.modules.setdefault(name, stand_in)


def skip_for_inspection() -> None:
    """Give up capstone's detailed mode, and numpy's help texts and type hints, in this process."""
    processors = [f"capstone.{processor}" for processor in _PROCESSORS.split()]
    for name in (*processors, "numpy._core._add_newdocs", "numpy._core._add_newdocs_scalars"):
        _replace(name)
    for name in ("numpy._typing", "numpy.typing"):
        _replace(name, NDArray=list, DTypeLike=object)


def skip_for_planning() -> None:
    """Keep pydantic from searching the installed packages for plug-ins, and python-discovery for its own version."""
    _replace("pydantic.plugin._loader", get_plugins=tuple)
    _replace("python_discovery._about", __version__="unknown")
