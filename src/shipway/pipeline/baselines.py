"""Processor levels, and the extensions of the instruction set that each guarantees."""

import re
from collections.abc import Iterable, Sequence

from shipway.errors import unknown_word

# Each level has the extensions of those before it. The names are GCC's and Clang's.
_ADDED_BY_LEVEL = {
    "x86_64": {"x86-64-v2": "", "x86-64-v3": "avx avx2 bmi bmi2 f16c fma movbe", "x86-64-v4": "avx512f"},
    "aarch64": {
        "armv8-a": "",
        "armv8.1-a": "crc lse rdma",
        "armv8.2-a": "",
        "armv8.3-a": "fcma jscvt pauth rcpc",
        "armv8.4-a": "dotprod rcpc2",
        "armv8.5-a": "frintts",
        "armv8.6-a": "bf16 i8mm",
    },
}
TITLES = {
    **{"avx": "AVX", "avx2": "AVX2", "bmi": "BMI1", "bmi2": "BMI2", "f16c": "F16C", "fma": "FMA", "movbe": "MOVBE"},
    **{"avx512f": "AVX-512", "crc": "CRC32", "lse": "LSE atomics", "rdma": "RDM", "fcma": "complex arithmetic"},
    **{
        "jscvt": "JSCVT",
        "pauth": "pointer authentication",
        "rcpc": "RCpc",
        "rcpc2": "RCpc2",
        "dotprod": "dot products",
    },
    **{"frintts": "FRINT32/64", "bf16": "BFloat16", "i8mm": "I8MM", "fp16": "half precision", "sve": "SVE"},
    **{"crypto": "AES and SHA-2", "sha3": "SHA-3"},
}
_LEVELS = {
    level: (arch, frozenset(" ".join(list(levels.values())[: index + 1]).split()))
    for arch, levels in _ADDED_BY_LEVEL.items()
    for index, level in enumerate(levels)
}
_LEVELS["armv9-a"] = ("aarch64", _LEVELS["armv8.5-a"][1] | {"fp16", "sve"})
_LEVELS["apple-m1"] = ("aarch64", _LEVELS["armv8.5-a"][1] | {"fp16", "crypto", "sha3"})
_CPU_WORD = (
    r"(?i)avx|(?<![a-z])(sve|sme|fma[34]?|bmi2?|lse|neon|asimd\w*|dotprod|i8mm|fp16|bf16|vnni|amx|hsw|skx|icx|spr|[zy]mm)(?![a-z])"
    r"|haswell|corei|(sandy|ivy)bridge|(sky|ice|cooper|cascade|alder|cannon)lake|sapphire|bulldozer|piledriver|neoverse|graviton"
    r"|(?<![a-z])(zen|znver)\d?(?![a-z])|x86[-_]?64[-_]?v[34]|x(64|86)[-_]v[34]|armv(8[._]\d|9)|apple_m\d|^_ZGV"
)


def parse(text: str) -> str:
    """Validate a processor baseline, and return its usual spelling, such as armv8.2-a+dotprod.

    Raise ValueError for an unknown level or extension.
    """
    level, *extras = text.strip().lower().replace("_", "-").split("+")
    level = re.sub(r"^(armv\d(\.[1-9])?)(\.0)?(-?a)?$", r"\1-a", level)
    if level not in _LEVELS:
        raise ValueError(unknown_word("processor level", level, _LEVELS))
    arch = _LEVELS[level][0]
    known = [name for name in TITLES if (name in features("x86-64-v4")) == (arch == "x86_64")]
    if unknown := [name for name in extras if name not in known]:
        raise ValueError(unknown_word(f"extension of {level}", unknown[0], known))
    return "+".join([level, *extras])


def features(baseline: str) -> frozenset[str]:
    """Return the instruction set extensions that a baseline, such as x86-64-v3, guarantees."""
    level, *extras = baseline.split("+")
    return _LEVELS[level][1].union(extras)


def arch_of(baseline: str) -> str:
    return _LEVELS[baseline.partition("+")[0]][0]


def default(arch: str, os: str | None) -> str:
    return "apple-m1" if (arch, os) == ("aarch64", "macos") else next(iter(_ADDED_BY_LEVEL[arch]))


def chosen(stated: Sequence[str], arch: str, os: str | None) -> str:
    """Return the last stated baseline for this architecture, or the default where that is no lower."""
    usual = default(arch, os)
    last = next((text for text in reversed(stated) if arch_of(text) == arch), usual)
    return usual if features(last) <= features(usual) else last


def lowest_with(used: Iterable[str], arch: str, os: str | None) -> str:
    """Return a processor baseline that permits the `used` instruction set extensions, and little else.

    It is never lower than the default for the architecture and system.
    """
    usual = default(arch, os)
    if not (beyond := set(used) - features(usual)):
        return usual
    if arch == "x86_64":
        return next(level for level in _ADDED_BY_LEVEL[arch] if beyond <= features(level))
    if usual != "apple-m1" and "lse" in beyond:
        usual = "armv8.1-a"
    return "+".join([usual, *sorted(beyond - features(usual))])


def names_a_cpu(text: str) -> bool:
    """Return whether a file's or function's name mentions a processor or instruction set, such as avx2 or haswell."""
    return re.search(_CPU_WORD, text) is not None
