"""Count what a binary's code holds that a release can lose or gain unnoticed: vector code and assertions."""

import numpy as np

from shipway.inspect.cpu import spread
from shipway.inspect.cpu.code import Code, Pieces
from shipway.inspect.cpu.examination import instruction_set
from shipway.inspect.facts import Census
from shipway.inspect.image import Image
from shipway.inspect.instrumentation import has_text
from shipway.inspect.machine.screen import Functions

_COUNTED_WHOLE = 6 << 20
_FAILED_ASSERTION = ("__assert_fail", "__assert_rtn", "__assert2", "_wassert", "_assert")
# Every OpenMP runtime reads the first of these variables, and TBB the second.
_RUNTIMES_SETTINGS = (b"OMP_DISPLAY_ENV\0", b"TBB_VERSION\0")
# A stub can start with a landing pad, before its jump.
_BEFORE_THE_JUMP = np.arange(6)


def take_census(image: Image, functions: Functions) -> Census:
    """Return a binary's counts. They are zero for a processor whose instructions shipway does not read."""
    census = Census(has_threading_runtime=has_text(image, *_RUNTIMES_SETTINGS))
    if (instructions := instruction_set(image.arch)) is None or not image.code or image.ready_to_run:
        return census
    code = Code(image, functions, instructions)
    pieces = spread.sample(code, _COUNTED_WHOLE)
    scale = max(sum(section.content.size for section in image.code) / len(pieces.code), 1)
    vectors = {name: round(count * scale) for name, count in instructions.count_vectors(pieces.code).items() if count}
    return census._replace(vectors=vectors, assertions=round(_count_assertions(code, pieces) * scale))


def _count_assertions(code: Code, pieces: Pieces) -> int:
    image = code.image
    ways = [way for name in _FAILED_ASSERTION if name in image.linkage.imports for way in image.loaded.ways_to(name)]
    if not ways:
        return 0
    jumps, slots = code.stubs()
    ways += (jumps[np.isin(slots, ways), None] - _BEFORE_THE_JUMP).ravel().tolist()
    calls = code.instructions.calls(pieces.code)
    places = pieces.address_of(calls.positions)
    return int(np.isin((places + calls.distances)[~np.isin(places, jumps)], ways).sum())
