"""All that shipway assumes of capstone's internals."""

import ctypes
import sys
from types import ModuleType

_PROCESSORS = """aarch64 alpha arc arm arm64 bpf evm hppa loongarch m680x m68k mips mos65xx ppc riscv sh sparc systemz
tms320c64x tricore wasm x86 xcore xtensa"""


class _StandIn(ModuleType):
    """A processor's module, of which capstone takes only one structure, such as CsArm, while it is imported."""

    def __getattr__(self, name: str) -> type[ctypes.c_byte]:
        if not name.startswith("Cs"):
            raise AttributeError(name)
        return ctypes.c_byte


def skip_operand_tables() -> None:
    """Keep capstone from importing a module for each processor, which takes most of its import's time.

    Only its detailed mode uses them, so that mode no longer works in this process.
    """
    for name in (f"capstone.{processor}" for processor in _PROCESSORS.split()):
        sys.modules.setdefault(name, _StandIn(name))
