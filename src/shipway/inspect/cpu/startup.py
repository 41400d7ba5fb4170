"""Find the extensions that loading a binary cannot avoid.

A branch that could test the processor is assumed to go the harmless way. An extension counts if it is still reached.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shipway.inspect.blob import NO_ADDRESSES, Addresses
from shipway.inspect.cpu.code import Code
from shipway.inspect.cpu.instructions import Flow, Instruction
from shipway.inspect.facts import CpuUse

_CALL_DEPTH = 6
_SEARCHED_BYTES = 4 << 20
_LONGEST_FUNCTION = 256 << 10
_DECODED = 6_000
_DECODED_FOR_ONE_ROOT = 4_000
_RUN_BYTES = 1024
# These are the offsets of PyModuleDef's slots, with and without the GIL, and the ids of the slots that hold a function.
_SLOTS_AT = (72, 88)
_CREATE_OR_EXEC = (1, 2)
_STUB_PREAMBLE = 8
_BRANCHES = (Flow.CHECK, Flow.CHOICE)
_LEAVES = (Flow.END, Flow.DATA, Flow.JUMP)


def unavoidable(code: Code) -> list[CpuUse]:
    """Return the extensions that a binary's start-up code reaches with no test of the processor on the way."""
    roots = _roots(code)
    leads = _Leads(code, np.array(list(roots), np.int64))
    found: dict[str, CpuUse] = {}
    allowance = _DECODED
    for address in leads.nearest_first(list(roots)):
        graph = _Graph(code, leads, address, min(allowance, _DECODED_FOR_ONE_ROOT))
        for feature in sorted(graph.features() - found.keys()):
            if reached := graph.unavoidable_uses(feature).get(address):
                evidence = f"{roots[address]} reaches {reached.name} at {reached.address:#x} with no test on the way"
                found[feature] = CpuUse(feature, "start-up", evidence)
        if (allowance := allowance - len(graph.nodes)) <= 0:
            break
    return list(found.values())


def _roots(code: Code) -> dict[int, str]:
    """Map the address of each function that runs at start-up to its description.

    These are the PyInit_ and module exec functions, the entry point, main and the constructors.
    """
    loaded = code.image.loaded
    roots = {}
    for name, address in loaded.modules.items():
        roots[address] = name
        roots |= dict.fromkeys(_slot_functions(code, address), f"the exec function of {name.removeprefix('PyInit_')}")
    # An ELF library's entry is only the start of its code.
    if loaded.entry and (code.image.kind == "executable" or code.image.format == "pe"):
        roots[loaded.entry] = "the entry point"
        if code.image.format == "elf":
            roots |= dict.fromkeys(filter(code.starts_function, _addresses_taken(code, loaded.entry)), "main")
    return roots | {address: f"the constructor at {address:#x}" for address in loaded.constructors() if address > 0}


def _addresses_taken(code: Code, start: int) -> Iterator[int]:
    """Yield the addresses that the code at `start` loads into registers, up to its first jump or return."""
    for instruction in code.read(start, 256):
        if instruction.flow in _LEAVES:
            return
        if instruction.flow == Flow.ON and instruction.target:
            yield code.target_of(instruction)


def _slot_functions(code: Code, start: int) -> Iterator[int]:
    """Yield the addresses of the Py_mod_create and Py_mod_exec functions of the PyInit_ function at `start`."""
    for definition in _addresses_taken(code, start):
        for slot in filter(None, (code.pointer(definition + offset) for offset in _SLOTS_AT)):
            for at in range(slot, slot + 16 * 8, 16):
                if not 0 < (kind := int.from_bytes(code.image.loaded.read(at, 8), "little")) < 256:
                    break
                if kind in _CREATE_OR_EXEC and code.starts_function(function := code.pointer(at + 8)):
                    yield function


class _Leads:
    """The functions from which calls seem to lead to a newer instruction. Only these are worth decoding."""

    def __init__(self, code: Code, roots: Addresses) -> None:
        """Follow calls from the `roots`, and note how many calls each function is from an extension's use."""
        self._code = code
        self._followed = dict[tuple[int, bool], int]()
        self._jumps, self._slots = code.stubs()
        frontier = np.setdiff1d(code.holding(roots), [-1])
        seen = frontier
        marked = [NO_ADDRESSES]
        edges = [(NO_ADDRESSES, NO_ADDRESSES)]
        allowance = _SEARCHED_BYTES
        for _ in range(_CALL_DEPTH):
            sizes = np.minimum(code.functions.sizes[frontier], _LONGEST_FUNCTION)
            # Small functions first, as many cost no more than one large one.
            order = np.argsort(sizes, kind="stable")
            chosen = order[np.cumsum(sizes[order] + 256) <= allowance]
            if not len(chosen):
                break
            allowance -= int(sizes[chosen].sum()) + 256 * len(chosen)
            newer, callers, callees = self._search(frontier[chosen], sizes[chosen])
            marked.append(newer)
            edges.append((callers, callees))
            frontier = np.setdiff1d(callees, seen)
            seen = np.append(seen, frontier)
        callers, callees = (np.concatenate(column) for column in zip(*edges, strict=True))
        self._distance: dict[int, int] = {}
        reached = np.setdiff1d(np.concatenate(marked), [-1])
        for distance in range(_CALL_DEPTH):
            self._distance |= dict.fromkeys(reached.tolist(), distance)
            reached = np.setdiff1d(callers[np.isin(callees, reached)], list(self._distance))

    def _search(self, functions: Addresses, sizes: Addresses) -> tuple[Addresses, Addresses, Addresses]:
        """Scan functions by byte patterns, and return those that seem to use an extension, and their calls.

        The calls are two parallel arrays of function indexes: the callers and the callees.
        """
        code = self._code
        starts = self._code.functions.starts
        pieces = code.pieces(starts[functions], sizes)
        calls = code.instructions.calls(pieces.code)
        places = pieces.address_of(calls.positions)
        targets = places + calls.distances
        slots, of_call = np.unique(targets[calls.via_pointer], return_inverse=True)
        targets[calls.via_pointer] = code.image.loaded.pointers(slots)[of_call]
        targets = self.past_stubs(targets)
        callers, callees = code.holding(places), code.holding(targets)
        real = (callers >= 0) & (callees >= 0) & (starts[callees] == targets)
        callers, callees = callers[real], callees[real]
        if code.image.format == "pe":
            # MSVC lists the parts of one function apart, and only the first is aligned.
            split = functions[functions < len(starts) - 1]
            split = split[
                (starts[split] + code.functions.sizes[split] == starts[split + 1]) & (starts[split + 1] % 16 != 0)
            ]
            callers, callees = np.append(callers, split), np.append(callees, split + 1)
        return code.holding(pieces.find(code.instructions.newer)), callers, callees

    def past_stubs(self, addresses: Addresses) -> Addresses:
        """Return the addresses, with each one that is a PLT stub replaced by the stub's target."""
        if not len(self._jumps):
            return addresses
        nearest = np.minimum(np.searchsorted(self._jumps, addresses), len(self._jumps) - 1)
        is_stub = (self._jumps[nearest] >= addresses) & (self._jumps[nearest] - addresses < _STUB_PREAMBLE)
        if not is_stub.any():
            return addresses
        targets = addresses.copy()
        targets[is_stub] = self._code.image.loaded.pointers(self._slots[nearest[is_stub]])
        return targets

    def followed(self, transfer: Instruction) -> int:
        """Return the address that a call or a jump leads to, or 0 if no extension seems reachable from there."""
        if (key := (transfer.target, transfer.via_pointer)) not in self._followed:
            target = self.past_stubs(np.array([self._code.target_of(transfer) % (1 << 63)]))
            self._followed[key] = int(target[0]) if int(self._code.holding(target)[0]) in self._distance else 0
        return self._followed[key]

    def nearest_first(self, roots: list[int]) -> list[int]:
        """Return the roots that seem to lead to an extension, sorted by the number of calls on the way."""
        functions = self._code.holding(np.array(roots, np.int64)).tolist()
        known = [(self._distance[index], n) for n, index in enumerate(functions) if index in self._distance]
        return [roots[n] for _, n in sorted(known)]


class _Node(NamedTuple):
    """An instruction in the control flow graph, the addresses that can follow it, and the function that it calls."""

    instruction: Instruction
    following: tuple[int, ...]
    callee: int | None


class _Graph:
    """The control flow graph of what one start-up function can run. Whatever was not decoded counts as harmless."""

    def __init__(self, code: Code, leads: _Leads, root: int, allowance: int) -> None:
        """Decode the instructions that are reachable from the address `root`, up to about `allowance` of them."""
        self._code = code
        self._leads = leads
        self.nodes: dict[int, _Node] = {}
        pending = [root]
        for start in pending:
            if len(self.nodes) >= allowance:
                break
            pending += self._decode_from(start)

    def _decode_from(self, start: int) -> list[int]:
        """Add the straight run of instructions at `start` to the graph, and return the addresses to decode next."""
        pending = list[int]()
        after_call = False
        end = start
        for instruction in self._code.read(start, _RUN_BYTES) if start not in self.nodes else ():
            address = instruction.address
            flow = instruction.flow
            # A call that never returns is followed by another function.
            if address in self.nodes or (after_call and self._code.starts_function(address)):
                return pending
            if address - start > _RUN_BYTES - 16 and not after_call:
                return [*pending, address]
            end = address + instruction.size
            target = self._target(instruction)
            following: tuple[int, ...] = (end,)
            if flow in _LEAVES:
                following = (target,) if flow == Flow.JUMP else ()
            elif flow in _BRANCHES:
                following = (end, target)
            self.nodes[address] = _Node(instruction, following, target if flow == Flow.CALL else None)
            if target:
                pending.append(target)
            if flow in _LEAVES:
                break
            after_call = flow == Flow.CALL or (after_call and flow == Flow.PADDING)
        return pending

    def _target(self, instruction: Instruction) -> int:
        """Return the address that a branch, a call or a jump leads to, or 0 if there is none worth decoding."""
        if instruction.flow in _BRANCHES:
            return instruction.target
        if instruction.flow not in (Flow.CALL, Flow.JUMP):
            return 0
        return self._leads.followed(instruction)

    def features(self) -> set[str]:
        return {node.instruction.feature for node in self.nodes.values() if node.instruction.feature}

    def unavoidable_uses(self, feature: str) -> dict[int, Instruction]:
        """Map each address from which every branch leads to a use of the extension to one such instruction."""
        before: dict[int, list[int]] = defaultdict(list)
        callers: dict[int, list[int]] = defaultdict(list)
        for address, node in self.nodes.items():
            for following in node.following:
                before[following].append(address)
            if node.callee:
                callers[node.callee].append(address)
        exits = [a for a, node in self.nodes.items() if not node.following or set(node.following) - self.nodes.keys()]
        fresh = {a: node.instruction for a, node in self.nodes.items() if node.instruction.feature == feature}
        uses: dict[int, Instruction] = {}
        while fresh:
            uses |= fresh
            for address in (pending := list(fresh)):
                certain = (a for a in before[address] if self.nodes[a].instruction.flow != Flow.CHOICE)
                for earlier in (a for a in (*certain, *callers[address]) if a not in uses):
                    uses[earlier] = uses[address]
                    pending.append(earlier)
            escapes = self._able_to_leave(exits, before, uses)
            fresh = {a: uses[at] for at in uses for a in before[at] if a not in uses and a not in escapes}
        return uses

    @staticmethod
    def _able_to_leave(exits: list[int], before: dict[int, list[int]], uses: dict[int, Instruction]) -> set[int]:
        """Return the addresses from which one of the `exits` can be reached without passing through any of `uses`.

        `before` maps each address to its predecessors.
        """
        pending = [address for address in exits if address not in uses]
        found = set(pending)
        for address in pending:
            earlier = [a for a in before[address] if a not in found and a not in uses]
            found.update(earlier)
            pending += earlier
        return found
