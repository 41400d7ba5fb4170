"""Read a binary's functions, many at once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from shipway.inspect.blob import NO_ADDRESSES, Addresses
from shipway.inspect.cpu.instructions import Bytes, Instruction, InstructionSet
from shipway.inspect.image import Image
from shipway.inspect.machine.screen import Functions

# No pattern matches these bytes, so no match spans two pieces.
_GAP = bytes(8)


class Pieces(NamedTuple):
    """Stretches of code, joined so that one vectorised pass covers them."""

    code: Bytes
    offsets: Addresses
    addresses: Addresses

    def address_of(self, positions: Addresses) -> Addresses:
        """Convert positions in the joined code to virtual addresses in the binary."""
        piece = np.maximum(np.searchsorted(self.offsets, positions, side="right") - 1, 0)
        return np.asarray(self.addresses[piece] + positions - self.offsets[piece])

    def find(self, pattern: Callable[[Bytes], Addresses]) -> Addresses:
        """Run the search function `pattern` over the joined code, and return the virtual addresses of its matches."""
        return self.address_of(pattern(self.code)) if len(self.offsets) else NO_ADDRESSES


class Code(NamedTuple):
    image: Image
    functions: Functions
    instructions: InstructionSet

    def pieces(self, addresses: Addresses, sizes: Addresses) -> Pieces:
        """Read the stretches of code with these addresses and sizes, and join them for one vectorised search."""
        read = self.image.loaded.read
        parts = [read(address, size) for address, size in zip(addresses.tolist(), sizes.tolist(), strict=True)]
        parts = [part + bytes(-len(part) % 4) for part in parts]
        lengths = np.array([len(part) + len(_GAP) for part in parts], np.int64)
        joined = np.frombuffer(_GAP.join([b"", *parts, b""]), np.uint8)
        return Pieces(joined, np.cumsum(lengths) - lengths + len(_GAP), addresses)

    def holding(self, addresses: Addresses) -> Addresses:
        """Return the index of the function that contains each address, or -1 where none does."""
        starts, sizes = self.functions.starts, self.functions.sizes
        index = np.searchsorted(starts, addresses, side="right") - 1
        return np.where((index >= 0) & (addresses < starts[index] + sizes[index]), index, -1)

    def stubs(self) -> tuple[Addresses, Addresses]:
        """Return the sorted addresses of the jumps in the linker's stubs, and of the pointers that they read."""
        loaded = self.image.loaded
        tables = [
            self.instructions.stub_jumps(np.frombuffer(loaded.read(stubs.start, len(stubs)), np.uint8), stubs.start)
            for stubs in sorted(loaded.stubs, key=lambda stubs: stubs.start)
        ]
        jumps, slots = zip((NO_ADDRESSES, NO_ADDRESSES), *tables, strict=True)
        return np.concatenate(jumps), np.concatenate(slots)

    def starts_function(self, address: int) -> bool:
        starts = self.functions.starts
        return bool(starts.take(np.searchsorted(starts, address), mode="clip") == address)

    def read(self, address: int, size: int) -> Iterator[Instruction]:
        return self.instructions.read(self.image.loaded.read(address, size), address)

    def body(self, index: int, limit: int) -> Iterator[Instruction]:
        """Decode the function at an index into instructions, up to `limit` bytes of it."""
        return self.read(int(self.functions.starts[index]), min(int(self.functions.sizes[index]), limit))

    def pointer(self, place: int) -> int:
        """Return the target of the pointer that is stored at the address `place`, or 0 if it is in another binary."""
        return int(self.image.loaded.pointers(np.array([place % (1 << 63)], np.int64))[0])

    def target_of(self, instruction: Instruction) -> int:
        """Return the address that an instruction leads or refers to, following the pointer if it is indirect."""
        return self.pointer(instruction.target) if instruction.via_pointer else instruction.target
