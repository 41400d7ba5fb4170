"""Five numeric functions at a time, in C and Fortran, inside an optimized library of several megabytes."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from compiled_corpus import OUTPUT, SOURCES, Program, Sample

RUN = 5
PROGRAMS = (
    Program("numeric-c", None, "numeric.c", False),
    Program("numeric-fortran", None, "numeric.f90", False),
    Program("numeric-c-held-out", None, "numeric_held_out.c", True),
    Program("numeric-fortran-held-out", None, "numeric_held_out.f90", True),
)
PREFIXES = {"x86_64": "", "aarch64": "aarch64-linux-gnu-"}
_FUNCTION = re.compile(r"^(?:subroutine .*?^end subroutine|\w[^\n;=]*\) \{\n.*?^\})\n", re.MULTILINE | re.DOTALL)


def build_all() -> Iterator[Sample]:
    for program in PROGRAMS:
        text = (SOURCES / program.files).read_text(encoding="utf-8")
        functions, declarations = _FUNCTION.findall(text), _FUNCTION.sub("", text)
        firsts = sorted({*range(0, len(functions) - RUN, 3), len(functions) - RUN})
        for arch, prefix in PREFIXES.items():
            is_c = program.files.endswith(".c")
            for compiler in [f"{prefix}gcc", f"clang --target={arch}-linux-gnu"] if is_c else [f"{prefix}gfortran"]:
                if not (shutil.which(compiler.split()[0]) and shutil.which(f"{prefix}gfortran")):
                    continue
                builds = [(f"from-{n}", functions[n : n + RUN], "-O0") for n in firsts]
                for name, chosen, level in [*builds, ("all", functions, "-O1"), ("all", functions, "-O3")]:
                    output = (
                        OUTPUT / program.name / f"{name}{level}-{compiler.split()[0].removeprefix(prefix)}-{arch}.so"
                    )
                    if not output.exists():
                        source = output.with_name(program.files)
                        _build(output, source, declarations + "".join(chosen), [*compiler.split(), level], prefix)
                    yield Sample(output, program, "mixed" if level == "-O0" else "optimized")


def _build(output: Path, source: Path, text: str, compiler: list[str], prefix: str) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(text, encoding="utf-8")
    compiled, hidden = output.with_name("numeric.o"), output.with_name("hidden.map")
    hidden.write_text("{ global: _Z*; local: *; };", encoding="utf-8")
    subprocess.run([*compiler, "-fPIC", "-w", "-c", source, "-o", compiled], check=True)
    inputs = ["-Wl,--whole-archive", "-l:libstdc++.a", compiled, "-l:libstdc++fs.a", "-Wl,--no-whole-archive"]
    options = ["-shared", "-s", "-Wl,-z,muldefs", f"-Wl,--version-script={hidden}"]
    subprocess.run([f"{prefix}gcc", *options, *inputs, "-o", output], check=True)
