"""Code in which optimization matters most, and code that no compiler made."""

import re

import pytest

import shipway
from shipway.inspect.machine import survey
from support import SOURCES, THREE, library, many_functions, need_linux, run, verdicts, write

NUMERIC = (SOURCES / "numeric.c").read_text(encoding="utf-8")


def in_a_large_library(folder, compiler, source, flags):
    """Between the two halves of an optimized library."""
    linker = re.sub("gfortran|^clang", "gcc", compiler)
    archive = run(linker, "-print-file-name=libstdc++.a").strip()
    run(need_linux(compiler), *flags, "-fPIC", "-fvisibility=hidden", "-w", "-c", source, "-o", folder / "a.o")
    inputs = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", folder / "a.o", folder / "rest.c"]
    write(folder, {"rest.c": many_functions("rest", 20)})
    run(linker, "-O2", "-shared", "-fPIC", "-s", "-Wl,-z,muldefs", *inputs, "-o", folder / "a.so")
    return folder / "a.so"


@pytest.mark.parametrize("compiler", ["gcc", "clang", "gfortran"])
def test_numeric_loops_inside_a_large_library(tmp_path, compiler):
    need_linux("g++")
    source = SOURCES / ("numeric.f90" if compiler == "gfortran" else "numeric.c")
    assert verdicts(in_a_large_library(tmp_path, compiler, source, ["-O0"])) == ["mixed"]
    assert verdicts(in_a_large_library(tmp_path, compiler, source, ["-O2"])) == ["optimized"]


TWELVE = ", ".join(f"long a{n}" for n in range(12))
SHAPES = {
    "calls": "void NAME(void *to) {" + "".join(f'add(to, "{n}", {n});' for n in range(20)) + "}",
    "look_up": "extern int table[]; int NAME(int at) { return table[at]; }",
    "getter": "long NAME(long *fields) { return fields[3]; }",
    "switch": "int NAME(int c) { switch (c) {" + "".join(f"case {n * n * 37}: return {n};" for n in range(60)) + "} }",
    "wrapper": f"long work({TWELVE}, int); long NAME({TWELVE}) {{ return work({TWELVE.replace('long ', '')}, 1); }}",
    "buffer": "long NAME(long x, char *p) { char b[2000]; use(b); while (x < 99) x += b[x] * *p; return x; }",
}
# Five forwarders are too little straight code to matter.
SIZES = dict.fromkeys(SHAPES, 5) | {"wrapper": 20}
STUBS = ("look_up", "getter")


@pytest.mark.parametrize(
    "compiler",
    ["gcc", "clang", "clang -fomit-frame-pointer", "aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu"],
)
def test_a_small_file_whose_functions_all_have_one_shape(tmp_path, compiler):
    program, *options = compiler.split()
    linker = need_linux("aarch64-linux-gnu-gcc" if "aarch64" in compiler else "gcc")
    write(tmp_path, {"fast.c": many_functions("fast", 100, exported=False)})
    run(linker, "-O2", "-fPIC", "-c", "fast.c", cwd=tmp_path)
    inputs = []
    for name, shape in SHAPES.items():
        functions = "\n".join(shape.replace("NAME", f"{name}_{n}") for n in range(SIZES[name]))
        write(tmp_path, {f"{name}.c": f"void add(void *, char *, int), use(void *);\n{functions}"})
        run(need_linux(program), *options, "-O0", "-w", "-fPIC", "-fvisibility=hidden", "-c", f"{name}.c", cwd=tmp_path)
        # So many lie between them that no sample happens on one.
        inputs += [tmp_path / f"{name}.o", *[tmp_path / "fast.o"] * 11]
    built = library(tmp_path / "a.so", THREE, ["-O2", "-Wl,-z,muldefs", tmp_path / "fast.o", *inputs], [linker])
    (binary,) = shipway.check(built).to_json()["binaries"]
    assert [region["functions"] for region in binary["regions"]] == [
        count for name, count in SIZES.items() if name not in STUBS
    ]


def test_floating_point_arguments_that_are_only_passed_on(tmp_path):
    source = "#include <math.h>\n" + "".join(
        f"double f{n}(double x) {{ return sin(x) * cos(x + {n}); }}" for n in range(5)
    )
    assert verdicts(library(tmp_path / "a.so", source, ["-O0"], [need_linux("gcc")])) == ["unoptimized"]


def test_fortran_alone(tmp_path):
    source = (SOURCES / "numeric.f90").read_text(encoding="utf-8")
    assert verdicts(library(tmp_path / "a.so", source, ["-O0"], [need_linux("gfortran")], ".f90")) == ["unoptimized"]


def test_a_trapping_sanitizer_hides_nothing(tmp_path):
    flags = ["-O0", "-fsanitize=undefined", "-fsanitize-trap=all"]
    assert verdicts(library(tmp_path / "a.so", NUMERIC, flags, [need_linux("clang")])) == ["unoptimized"]


def test_thunks_that_park_their_arguments_and_call(tmp_path):
    thunk = ".p2align 4\\n.seh_proc t{0}\\nt{0}:\\n.seh_endprologue\\nmov %rdx,16(%rsp)\\nmov %rcx,8(%rsp)\\n"
    thunk += "mov ${0},%edx\\nlea t0(%rip),%rcx\\ncall *8(%rcx)\\nret\\n.seh_endproc\\n"
    source = THREE + "".join(f'__asm__(".text\\n{thunk.format(n)}");\n' for n in range(30))
    assert verdicts(library(tmp_path / "a.dll", source, compiler=[need_linux("x86_64-w64-mingw32-gcc")])) == [
        "optimized"
    ]


def test_a_library_with_no_code_of_its_own_gets_no_finding(tmp_path):
    write(tmp_path, {"a.def": "EXPORTS\nnap = kernel32.Sleep\n", "a.c": 'const char text[] = "data";'})
    for inputs in (["a.def", "a.c"], ["a.c"]):
        run(
            need_linux("x86_64-w64-mingw32-gcc"),
            "-shared",
            "-nostdlib",
            "-Wl,-e,0",
            *inputs,
            "-o",
            "a.dll",
            cwd=tmp_path,
        )
        result = shipway.check(tmp_path / "a.dll", strict=True)
        assert (result.ok, result.findings) == (True, ())


def test_a_huge_unoptimized_binary_is_settled_early(tmp_path, monkeypatch):
    body = "push %rbp; mov %rsp,%rbp; mov %edi,-4(%rbp); mov %esi,-8(%rbp)"
    body += "; mov -4(%rbp),%eax; add -8(%rbp),%eax; pop %rbp; ret"
    source = f".rept 300000\n.cfi_startproc\n{body}\n.cfi_endproc\n.endr\n"
    built, decoded, judge = library(tmp_path / "a.so", source, [], [need_linux("gcc")], ".s"), [], survey.judge
    monkeypatch.setattr(survey, "judge", lambda *arguments: decoded.append(1) or judge(*arguments))
    assert verdicts(built) == ["unoptimized"]
    assert len(decoded) < 2000


def test_optimized_code_that_joins_complex_numbers_through_the_stack(tmp_path):
    function = "pair f{0}(pair a, pair b) {{ pair r = {{a.re {1} b.re, a.im {1} b.im}}; return r; }}"
    source = "typedef struct { double re, im; } pair;" + "".join(map(function.format, range(6), "+-*/+-")) + THREE
    assert verdicts(library(tmp_path / "a.so", source, ["-O3"], [need_linux("gcc")])) == ["optimized"]
