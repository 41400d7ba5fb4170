"""Gather the signs that a binary needs more than the baseline processor."""

import re
from collections.abc import Iterator

import numpy as np

from shipway.inspect.blob import Addresses
from shipway.inspect.cpu import spread
from shipway.inspect.cpu.code import Code
from shipway.inspect.cpu.instructions import InstructionSet
from shipway.inspect.facts import CpuFacts, CpuUse
from shipway.inspect.image import Image
from shipway.inspect.machine import toolchain
from shipway.inspect.machine.screen import Functions
from shipway.pipeline import baselines

FEWEST_UNTESTED = 4
"""This many instructions of an extension are no accident of data that was read as code."""

_ASKS_THE_SYSTEM = (
    *("getauxval", "elf_aux_info", "sysctl", "sysctlbyname", "IsProcessorFeaturePresent", "GetEnabledXStateFeatures"),
    *("__cpu_model", "__cpu_indicator_init", "__x86_get_cpu_features", "__x86_get_cpu_feature_leaf"),
)
# libgcc calls this to choose its atomics, and for nothing else unless the binary has resolvers.
_ASKS_FOR_ATOMICS = "__getauxval"
_CHOSEN_BY_NAME = re.compile(
    rb"/proc/cpuinfo|/proc/self/auxv|\0[a-z_]\w*_(avx|sve|neon|dotprod)\w*\0|\0(avx|sve)\w*\0", re.I
)
_MOST_CANDIDATES = 64
_LONGEST_FUNCTION = 1 << 16
_CHUNK = 1 << 20
_SEARCHED_DATA = 8 << 20


def instruction_set(arch: str) -> InstructionSet | None:
    """Return the instruction reader for x86-64 or AArch64, or None for any other architecture."""
    if arch == "x86_64":
        from shipway.inspect.cpu import x86

        return x86.INSTRUCTIONS
    if arch == "aarch64":
        from shipway.inspect.cpu import aarch64

        return aarch64.INSTRUCTIONS
    return None


def examine(image: Image, functions: Functions) -> CpuFacts | None:
    """Return the instruction set extensions that a binary uses unguarded, and whether it tests the processor.

    Return None for an unsupported architecture, and for ReadyToRun code.
    """
    if (instructions := instruction_set(image.arch)) is None or image.ready_to_run:
        # The runtime tests a ReadyToRun method's needs, and compiles it again if they are not met.
        return None
    uses = list(_declared_uses(image))
    if not len(functions.starts):
        return CpuFacts(tuple(uses))
    code = Code(image, functions, instructions)
    pieces = spread.sample(code)
    newer = spread.functions_with(code, pieces.find(instructions.newer))
    tests_cpu = _tests_cpu(code)
    if len(newer):
        uses += spread.throughout(code, pieces)
    if len(newer) or not spread.is_searched_whole(code):
        from shipway.inspect.cpu import startup

        uses += startup.unavoidable(code)
    if len(newer) and not tests_cpu:
        uses += _untested_uses(code, newer)
    return CpuFacts(tuple(uses), tests_cpu, toolchain.identify(image) if uses else None)


def _declared_uses(image: Image) -> Iterator[CpuUse]:
    stated = [(image.loaded.declared_level, "its header asks for")]
    if setting := toolchain.go_setting(image, "GOAMD64"):
        stated.append((f"x86-64-{setting}" if setting in ("v3", "v4") else None, "Go built it for"))
    for level, how in stated:
        for feature in sorted(baselines.features(level)) if level else []:
            yield CpuUse(feature, "declared", f"{how} {level}")


def _tests_cpu(code: Code) -> bool:
    """Return whether the binary may ask at run time what the processor can do. In doubt, return True."""
    image = code.image
    # Microsoft's runtime always tests the processor, on Arm by reading a page that Windows shares with every process.
    if (
        toolchain.is_microsofts(image)
        or image.loaded.has_resolvers
        or any(name in image.linkage.imports for name in _ASKS_THE_SYSTEM)
    ):
        return True
    if not spread.is_searched_whole(code):
        # Nearly every large binary has a part that does, and finding it would take a pass over all of it.
        return True
    for count, address in enumerate(_possible_cpu_queries(code)):
        index = int(code.holding(np.array([address]))[0])
        distance = address - int(code.functions.starts[index])
        if count >= _MOST_CANDIDATES or index < 0 or distance > _LONGEST_FUNCTION:
            return True
        if any(instruction.asks_cpu for instruction in code.body(index, distance + 4)):
            return True
    return False


def _possible_cpu_queries(code: Code) -> Iterator[int]:
    """Yield each address whose bytes look like an instruction that queries the processor, such as cpuid."""
    for section in code.image.code:
        for at in range(0, section.content.size, _CHUNK):
            chunk = np.frombuffer(section.content.peek(at, _CHUNK + 4), np.uint8)
            yield from (code.instructions.questions(chunk) + section.address + at).tolist()


def _untested_uses(code: Code, newer: Addresses) -> Iterator[CpuUse]:
    """Yield the extensions that the functions `newer` use, for a binary that never tests the processor.

    Yield nothing if its strings or exported names suggest that the code is chosen in some other way.
    """
    image = code.image
    used = spread.used_in(code, newer)
    features = [feature for feature in sorted(used) if len(used[feature]) >= FEWEST_UNTESTED]
    if _ASKS_FOR_ATOMICS in image.linkage.imports:
        features = [feature for feature in features if feature != "lse"]
    if not features or any(_CHOSEN_BY_NAME.search(part.content.peek(0, _SEARCHED_DATA)) for part in image.data):
        return
    if any(map(baselines.names_a_cpu, image.linkage.exports.starting_with(""))):
        return
    for feature in features:
        example = f"{used[feature][0].name} at {used[feature][0].address:#x}"
        yield CpuUse(feature, "untested", f"it has {example}, and nothing in it tests the processor")
