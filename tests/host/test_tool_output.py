"""What is kept of a tool's output, and what a failure shows of it."""

import io

import pytest

from shipway.host.tool_output import ToolOutput, first_compiler_error

pytestmark = pytest.mark.quick


def read(data):
    output, shown = ToolOutput(), []
    output.read(io.BufferedReader(io.BytesIO(data)), shown.append)
    return output, shown


@pytest.mark.parametrize("filler", [b"a line\n", b"no end "], ids=["many lines", "one line"])
def test_little_is_held_however_much_is_printed_and_the_first_error_stays(filler):
    output, shown = read(b"a.c:1:2: error: first\nb.c:1:2: error: second\n" + filler * 1_000_000 + b"\nthe end")
    assert max(map(len, [output.tail, *shown])) < 400_000
    assert "".join(shown).replace("\n", "").count(filler.decode().strip("\n")) == 1_000_000
    lines = output.excerpt().splitlines()
    assert (lines[0], lines[-1]) == ("  a.c:1:2: error: first", "  the end")


def test_a_secret_is_hidden_wherever_an_endless_line_is_cut(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    _, shown = read(b"hunter2hunter2 " * 100_000)
    assert len(shown) > 2
    assert set("".join(shown)) == set("* \n")


@pytest.mark.parametrize(
    "error",
    [
        "src/a.c:3:2: error: #error on purpose",
        "a.cpp:1:10: fatal error: b.h: No such file or directory",
        r"C:\src\a.c(12): error C2065: 'x': undeclared identifier",
        'kernel.cu(4): error: identifier "x" is undefined',
        "Tally.cs(5,3): error CS0103: The name 'x' does not exist",
        "error[E0425]: cannot find value `x` in this scope",
        "demo.pyx:3:11: undeclared name not builtin: x",
        "CMake Error at CMakeLists.txt:4 (find_package):",
        "meson.build:2:0: ERROR: Dependency foo not found",
        "a.c:(.text+0x5): undefined reference to `x'",
    ],
)
def test_the_compilers_first_error_is_told_from_what_only_resembles_one(error):
    noise = "gcc -Wno-error -c error.c\n-- Looking for error - found\nwarning: a.pyx:1:2: unused\na.c:1:2: warning: x\n"
    output, _ = read(f"{noise}\x1b[31m{error}\x1b[0m\r\n".encode() + b"more\n" * 50 + b"error: command failed\n")
    assert first_compiler_error(output.excerpt()) == error
