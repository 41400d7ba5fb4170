"""Measure how far an extension is spread through a binary.

A flag such as -march=native changes every function. Kernels that are chosen at run time leave the rest as it was.
"""

from itertools import takewhile

import numpy as np

from shipway.inspect.blob import NO_ADDRESSES, Addresses, distinct
from shipway.inspect.cpu.code import Code, Pieces
from shipway.inspect.cpu.instructions import Flow, Habit, Instruction
from shipway.inspect.facts import CpuUse
from shipway.inspect.machine.survey import evenly
from shipway.pipeline.baselines import TITLES, names_a_cpu

NEARLY_ALL = 0.85
"""At least this share of the functions that could use an extension do, if a flag allowed it everywhere."""
WORTH_DECODING = 0.5
"""The share that byte patterns must find before many functions are decoded.

Patterns also match by chance, so the share that they find is too low. Below this it is no near miss.
"""

_SEARCHED_WHOLE = 2 << 20
_WINDOW = 4 << 10
_DECODED = 80
_DECODED_BYTES = 4096
_SAMPLED_EXPORTS = 1000
_LARGEST_HELPER = 80
_FAR_MORE = 12


def is_searched_whole(code: Code) -> bool:
    return sum(section.content.size for section in code.image.code) <= _SEARCHED_WHOLE


def sample(code: Code, whole: int = _SEARCHED_WHOLE) -> Pieces:
    """Return the code to search: all of it up to `whole` bytes, or else evenly spaced windows of half that in all."""
    sections = [(section.address, section.content.size) for section in code.image.code]
    if sum(size for _, size in sections) > whole:
        starts = np.concatenate([np.arange(at, at + size, _WINDOW) for at, size in sections])
        sizes = np.concatenate([np.arange(size, 0, -_WINDOW) for _, size in sections])
        chosen = evenly(len(starts), whole // 2 // _WINDOW)
        return code.pieces(starts[chosen], np.minimum(sizes[chosen], _WINDOW))
    addresses, sizes = np.array(sections, np.int64).reshape(-1, 2).T
    return code.pieces(addresses, sizes)


def functions_with(code: Code, addresses: Addresses) -> Addresses:
    """Return the sorted, distinct indexes of the functions that contain any of these addresses."""
    found = code.holding(addresses)
    return distinct(found[found >= 0])


def throughout(code: Code, pieces: Pieces) -> list[CpuUse]:
    """Return the extensions that nearly all functions, or nearly all exported ones, use wherever they could."""
    found = _in_nearly_all(code, pieces, "functions", exports=False)
    if code.image.loaded.modules or code.image.kind != "library":
        return found
    # What a library exports is its own code, however large the runtime beside it.
    addresses = distinct(code.image.entry_points)
    addresses = addresses[evenly(len(addresses), _SAMPLED_EXPORTS)]
    openings = _openings(code, addresses)
    commonest = next(iter(code.instructions.habits.values()))
    newer, older = (functions_with(code, openings.find(way)) for way in (code.instructions.newer, commonest.older))
    if len(newer) < commonest.fewest or len(older) > max(_DECODED, _FAR_MORE * len(newer)):
        return found
    # A function that is named after a processor leaves the test to its caller.
    origins = code.image.origins(addresses[np.isin(code.holding(addresses), newer)].tolist())
    plain = np.setdiff1d(addresses, [at for at, origin in origins.items() if names_a_cpu(origin.name or "")])
    return found + _in_nearly_all(code, _openings(code, plain), "exported functions", exports=True)


def _openings(code: Code, addresses: Addresses) -> Pieces:
    """Return the first 4 KiB of each function that contains one of the addresses, joined for searching."""
    functions = functions_with(code, addresses)
    return code.pieces(code.functions.starts[functions], np.minimum(code.functions.sizes[functions], _DECODED_BYTES))


def _in_nearly_all(code: Code, pieces: Pieces, what: str, exports: bool) -> list[CpuUse]:
    """Return the extensions that nearly all functions in `pieces` use wherever they could.

    `what` names those functions in the evidence. A rare habit counts only among `exports`, or after another habit has
    been found.
    """
    found: list[CpuUse] = []
    for name, habit in code.instructions.habits.items():
        # A rare habit can belong to the kernels alone.
        if (found or exports or not habit.is_rare) and (evidence := _evidence(code, pieces, name, habit, what)):
            found.append(CpuUse(habit.feature, "throughout", evidence))
    return found


def _evidence(code: Code, pieces: Pieces, name: str, habit: Habit, what: str) -> str | None:
    """Return a sentence of evidence if nearly all sampled functions with a habit use its extension, or else None."""
    if len(newer := functions_with(code, pieces.find(habit.newer))) < habit.fewest:
        return None
    through_helpers = _callers_of_helpers(code, pieces, habit) if name == "atomic" else NO_ADDRESSES
    either = np.union1d(np.union1d(newer, through_helpers), functions_with(code, pieces.find(habit.older)))
    if len(newer) < WORTH_DECODING * len(either) and len(either) > _DECODED:
        return None
    using = []
    avoiding = 0
    for index in either[evenly(len(either), _DECODED)].tolist():
        examples = [found for found in instructions_of(code, index, _DECODED_BYTES) if found.habit == name]
        if index in through_helpers or any(found.feature is None for found in examples):
            avoiding += 1
        else:
            using += examples[:1]
        if avoiding > (1 - NEARLY_ALL) * _DECODED:
            return None
    if len(using) < max(habit.fewest, NEARLY_ALL * (len(using) + avoiding)):
        return None
    count = f"{len(using)} of {len(using) + avoiding} sampled {what} that {habit.title}"
    return f"{count} do it with {TITLES[habit.feature]}, such as {using[0].name} at {using[0].address:#x}"


def _callers_of_helpers(code: Code, pieces: Pieces, habit: Habit) -> Addresses:
    """Return the indexes of the functions that call an outline atomic.

    Outline atomics are small helper functions that have both the newer and the older way, and choose between them.
    """
    calls = code.instructions.calls(pieces.code)
    places = pieces.address_of(calls.positions)
    callees = code.holding(places + calls.distances)
    small = np.setdiff1d(callees[code.functions.sizes[callees] <= _LARGEST_HELPER], [-1])
    bodies = code.pieces(code.functions.starts[small], code.functions.sizes[small])
    newer, older = (functions_with(code, bodies.find(way)) for way in (habit.newer, habit.older))
    helpers = np.intersect1d(newer, older)
    return functions_with(code, places[np.isin(callees, helpers)])


def instructions_of(code: Code, index: int, limit: int) -> list[Instruction]:
    """Return a function's instructions, up to `limit` bytes or the first data.

    An AArch64 function that holds data gives an empty list.
    """
    body = list(takewhile(lambda instruction: instruction.flow != Flow.DATA, code.body(index, limit)))
    # Hand-written code keeps its constants beside it, and almost any word is some AArch64 instruction.
    holds_data = code.image.arch == "aarch64" and 4 * len(body) + 4 <= min(int(code.functions.sizes[index]), limit)
    return [] if holds_data else body


def used_in(code: Code, functions: Addresses) -> dict[str, list[Instruction]]:
    """Decode a sample of the functions, and return the instructions that need an extension, by extension.

    A function that also has the older atomics chooses between the two, so its habits' instructions do not count.
    """
    used: dict[str, list[Instruction]] = {}
    for index in functions[evenly(len(functions), _DECODED)].tolist():
        body = instructions_of(code, index, 2 * _DECODED_BYTES)
        chooses = any(found.habit == "atomic" and not found.feature for found in body)
        for found in body:
            if found.feature and not (chooses and found.habit):
                used.setdefault(found.feature, []).append(found)
    return used
