"""How a CMake project or a setup.py turns its CUDA code on and off."""

import re
from dataclasses import dataclass

_ACCELERATOR = r"(CUDA|GPU)"
_TURNS_OFF = re.compile(
    rf"(\w*_)?((NO|DISABLE|WITHOUT|SKIP)_{_ACCELERATOR}|{_ACCELERATOR}_(DISABLED?|OFF)|CPU_ONLY)", re.I
)
_TURNS_ON = re.compile(rf"\w*{_ACCELERATOR}(_(ENABLED?|SUPPORT|BACKEND|ON))?", re.I)
_FALLS_BACK = re.compile(rf"\w*{_ACCELERATOR}_OPTIONAL", re.I)
_READS_A_VARIABLE = re.compile(
    r"""(?:getenv|environ\.get|environ)\s*[(\[]\s*["'](\w+)["'][^)\n]*\)?(?:\.(?:lower|upper)\(\))?\s*(?:==\s*["'](\w+)["'])?"""
)


@dataclass(frozen=True)
class Switch:
    """The CMake cache variables, or the environment variables, to set for the CPU variant and for the GPU variant."""

    cpu: dict[str, str]
    gpu: dict[str, str]
    question: str | None = None
    """A question to write into the pipeline, if the switch is only a guess."""


def find_switch(cmake: str) -> Switch | None:
    """Find the cache variable that turns CUDA on and off in a project's CMake code, or return None.

    `cmake` has to be free of comments.
    """
    options = sorted(re.findall(r"(?i)\b(?:cmake_dependent_)?option\s*\(\s*(\w+)", cmake), key=_most_likely_first)
    for name in re.findall(r"(?i)\bset\s*\(\s*(\w+)\s[^()]*\bCACHE\s+STRING", cmake):
        compared = re.findall(rf'{name}\}}?"?\s+STREQUAL\s+"?(\w+)', cmake)
        listed = re.findall(rf"CACHE\s+{name}\s+PROPERTY\s+STRINGS([^)]*)|set\s*\(\s*{name}\s+(\S+)", cmake)
        values = {value.lower(): value for value in (*compared, *re.findall(r"\w+", str(listed)))}
        if "cuda" in values and "cpu" in values:
            return Switch({name: values["cpu"]}, {name: values["cuda"]})
    for name in options:
        if _TURNS_OFF.fullmatch(name):
            return Switch({name: "ON"}, {name: "OFF"})
        if _TURNS_ON.fullmatch(name):
            return Switch({name: "OFF"}, {name: "ON"})
    if name := next(filter(_FALLS_BACK.fullmatch, options), ""):
        question = f"{name} only permits a build without CUDA. Does hiding the toolkit switch it off?"
        return Switch({name: "ON", "CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit": "ON"}, {name: "OFF"}, question)
    return None


def _most_likely_first(name: str) -> tuple[bool, int]:
    return not name.upper().endswith("CUDA"), len(name)


def find_switch_in_setup(setup: str) -> Switch:
    """Guess from the text of a setup.py which environment variables, such as FORCE_CUDA, choose CPU or CUDA."""
    read = {name: value or "1" for name, value in reversed(_READS_A_VARIABLE.findall(setup))}

    def shortest(pattern: str) -> dict[str, str]:
        """Return the shortest variable that setup.py reads and that matches `pattern`, with its value, if any."""
        names = sorted((name for name in read if re.fullmatch(pattern, name)), key=len)
        return {name: read[name] for name in names[:1]}

    # A setup.py that can download a finished wheel has to be told to compile.
    always = shortest(r"\w*FORCE_BUILD")
    cpu = shortest(r"\w*((ONLY|FORCE)_CPU|CPU_ONLY|(NO|DISABLE|WITHOUT|SKIP)_CUDA)\w*")
    gpu = shortest(r"(\w*_)?(FORCE|WITH|USE|BUILD|ENABLE)_CUDA(_EXT\w*)?")
    if re.search(r"\bCUDAExtension\s*\(", setup) and not re.search(
        r"\b(Cpp)?Extension(\s*\(|\s+if\b)|(=|else)\s*\S*CppExtension", setup
    ):
        switch = f"{min(cpu)} may be only for the sdist" if cpu else "no switch that leaves the CUDA code out was found"
        return Switch({}, gpu | always, f"setup.py declares no extension for the CPU, and {switch}")
    return Switch(cpu | always, gpu | always)
