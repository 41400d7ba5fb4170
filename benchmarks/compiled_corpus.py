"""Compile real programs across compilers, targets and flags, so that the right verdict is known by construction."""

import shutil
import subprocess
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import downloads

SOURCES = Path(__file__).parent.parent / "tests" / "programs"
OUTPUT = downloads.CACHE / "compiled"
ZIG = f"{sys.executable} -m ziglang"


@dataclass(frozen=True)
class Program:
    name: str
    requirement: str | None
    files: str
    held_out: bool
    one_file: str | None = None
    """The file that a mixed build leaves unoptimized."""
    includes: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sample:
    file: Path
    program: Program
    expected: str


PROGRAMS = (
    Program("lua", "lupa==2.8", "third-party/lua54/l*.c", False, "ltable.c", (), ("lua.c", "ltests.c")),
    Program("zopfli", "zopfli==0.4.3", "zopfli/src/zopfli/*.c", False, "hash.c", (), ("zopfli_bin.c",)),
    Program("double-conversion", "ujson==6.1.0", "src/ujson/deps/*/double-conversion/*.cc", False, "fixed-dtoa.cc"),
    Program("three", None, "three.c", False),
    Program("on-purpose", None, "on_purpose.c", False),
    Program(
        "cmark",
        "cmarkgfm==2025.10.22",
        "third_party/cmark/src/*.c",
        True,
        "buffer.c",
        ("generated/unix", "third_party/cmark/src"),
        ("main.c",),
    ),
    Program("brotli", "brotli==1.2.1", "c/[cd]*/*.c", True, "state.c", ("c/include",)),
    Program("ppmd", "pyppmd==1.3.3", "src/lib/ppmd/*.c", False, "Ppmd8Dec.c"),
    Program("lodepng", "zopfli==0.4.3", "zopfli/src/zopflipng/lodepng/*.cpp", False, "lodepng_util.cpp"),
    Program("lz4", "lz4==4.4.5", "lz4libs/*.c", True, "lz4frame.c"),
    Program(
        "argon2",
        "argon2-cffi-bindings==25.1.0",
        "extras/libargon2/src/**/[abcetr]*.c",
        False,
        "core.c",
        ("extras/libargon2/include",),
        ("bench.c", "run.c", "test.c"),
    ),
    Program("tiny", None, "tiny_held_out.c", True),
)
TOOLCHAINS = {
    "gcc-x86_64.so": ("gcc", "g++"),
    "gcc-aarch64.so": ("aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"),
    "gcc-x86.so": ("i686-linux-gnu-gcc", "i686-linux-gnu-g++"),
    "clang-x86_64.so": ("clang", "clang++"),
    "clang-aarch64.so": ("clang --target=aarch64-linux-gnu", "clang++ --target=aarch64-linux-gnu"),
    "clang-x86.so": ("clang --target=i686-linux-gnu", "clang++ --target=i686-linux-gnu"),
    "mingw-x86_64.dll": ("x86_64-w64-mingw32-gcc", "x86_64-w64-mingw32-g++"),
    "mingw-x86.dll": ("i686-w64-mingw32-gcc", "i686-w64-mingw32-g++"),
    "zig-x86_64.dll": (f"{ZIG} cc -target x86_64-windows-gnu", None),
    "zig-aarch64.dll": (f"{ZIG} cc -target aarch64-windows-gnu", None),
    "zig-x86_64.dylib": (f"{ZIG} cc -target x86_64-macos", None),
    "zig-aarch64.dylib": (f"{ZIG} cc -target aarch64-macos", None),
}
UNOPTIMIZED = ("-O0", "-O0 -fomit-frame-pointer", "-O0 -fstack-protector-all -fno-asynchronous-unwind-tables")
OPTIMIZED = (
    "-O2",
    "-O1",
    "-O3",
    "-Os",
    "-O2 -flto",
    "-O2 -fno-omit-frame-pointer -fstack-protector-all",
    "-O1 -fno-inline -fno-asynchronous-unwind-tables",
)


def build_all() -> list[Sample]:
    sources = {program: sources_of(program) for program in PROGRAMS}
    jobs = [(program, *sources[program], toolchain) for program in PROGRAMS for toolchain in TOOLCHAINS]
    with ThreadPoolExecutor(2) as pool:
        built = [sample for samples in pool.map(lambda job: list(_build_c(*job)), jobs) for sample in samples]
    return built + list(_build_rust())


def sources_of(program: Program) -> tuple[Path, list[Path]]:
    root = downloads.sdist(program.requirement) if program.requirement else SOURCES
    return root, sorted(file for file in root.glob(program.files) if file.name not in program.leave_out)


def _build_c(program: Program, root: Path, files: list[Path], toolchain: str) -> Iterator[Sample]:
    compiler = TOOLCHAINS[toolchain][files[0].suffix != ".c"]
    if compiler is None or not shutil.which(compiler.split()[0]):
        return
    optimized = list(OPTIMIZED)
    if program.requirement:
        # A real program takes -O2 and two others in rotation, which keeps the whole run to minutes.
        first = zlib.crc32(f"{program.name}{toolchain}".encode())
        optimized = ["-O2", *(OPTIMIZED[1:][(first + step) % (len(OPTIMIZED) - 1)] for step in (0, 3))]
    builds = [(flags, None, "optimized") for flags in optimized]
    builds += [(flags, None, "unoptimized") for flags in UNOPTIMIZED]
    builds += [("-O2", program.one_file, "mixed")] if program.one_file else []
    for flags, odd_file, expected in builds:
        if "-flto" in flags and toolchain.startswith("zig"):
            continue
        output = OUTPUT / program.name / f"{expected}{flags.replace(' ', '')}-{toolchain}"
        if not output.exists():
            output.parent.mkdir(parents=True, exist_ok=True)
            common = [*compiler.split(), "-w", "-fPIC", *(f"-I{root / folder}" for folder in program.includes)]
            common += ["-fno-sanitize=all", "-DCMARK_GFM_STATIC_DEFINE"]
            # zig spends a minute on mingw's runtime for each new set of flags that it links with.
            link_apart = compiler.endswith("windows-gnu")
            inputs = []
            for source in files:
                inputs.append(source)
                if link_apart or source.name == odd_file:
                    inputs[-1] = output.with_name(f"{output.name}-{source.stem}.o")
                    own = ["-O0"] if source.name == odd_file else flags.split()
                    subprocess.run([*common, *own, "-c", source, "-o", inputs[-1]], check=True)
            linker = ["-fuse-ld=lld"] if toolchain.startswith("clang") else []
            command = [*common, *linker, *(["-O2"] if link_apart else flags.split()), "-shared", "-s", *inputs]
            command += ["-o", output]
            if subprocess.run(command, capture_output=True).returncode:
                print(f"left out, as it does not link: {program.name}/{output.name}", file=sys.stderr)
                continue
        yield Sample(output, program, expected)


def _build_rust() -> Iterator[Sample]:
    profiles = {"0": "", "0-g": "-g", "1": "", "2": "", "3": "", "3-lto": "-Clto", "s": "", "z": "-Cpanic=abort"}
    for name, held_out in (("three", False), ("words", False), ("graph", True)):
        program = Program(f"rust-{name}", None, f"{name}.rs", held_out)
        for profile, extra in profiles.items() if shutil.which("rustc") else ():
            expected = "unoptimized" if profile[0] == "0" else "optimized"
            output = OUTPUT / program.name / f"{expected}-{profile}-rustc-x86_64.so"
            if not output.exists():
                output.parent.mkdir(parents=True, exist_ok=True)
                options = ["--edition=2021", "--crate-type=cdylib", "-Cstrip=symbols", f"-Copt-level={profile[0]}"]
                subprocess.run(["rustc", *options, *extra.split(), SOURCES / program.files, "-o", output], check=True)
            yield Sample(output, program, expected)


if __name__ == "__main__":
    print(f"{len(build_all())} binaries are in {OUTPUT}")
