"""How often cpu-baseline is right, on the compiled corpus built for several processors."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import compiled_corpus
import shipway
from compiled_corpus import OUTPUT, SOURCES, TOOLCHAINS, Program

PROGRAMS = [p for p in compiled_corpus.PROGRAMS if p.requirement and p.name not in ("lua", "brotli", "lodepng")]
LEVELS = {"x86_64": ("x86-64-v2", "sandybridge", "x86-64-v3", "x86-64-v4"), "aarch64": ("armv8-a", "armv8.4-a+sve")}
CHOSEN = (
    "gcc-x86_64.so",
    "clang-x86_64.so",
    "mingw-x86_64.dll",
    "zig-x86_64.dylib",
    "gcc-aarch64.so",
    "clang-aarch64.so",
)
# A disassembler says whether the compiler took the offer.
_NEWER = re.compile(r"\tv[a-z]\w+\s.*mm\d|\b[zp]\d+\.[bhsd]\b|\t(ldadd|cas|swp|ldapr|[su]dot)")


def builds(program: Program, toolchain: str) -> Iterator[tuple[str, Path]]:
    """Each level alone and beside dispatched kernels, and then a copy for the highest beside one for the baseline."""
    root, files = compiled_corpus.sources_of(program)
    compiler = TOOLCHAINS[toolchain][files[0].suffix != ".c"]
    if compiler is None or not shutil.which(compiler.split()[0]):
        return
    folder, levels = OUTPUT / "baselines" / program.name, LEVELS["aarch64" if "aarch64" in toolchain else "x86_64"]
    common = [*compiler.split(), "-O3", "-w", "-fPIC", "-fno-sanitize=all", "-DCMARK_GFM_STATIC_DEFINE"]

    def made(name: str, command: list[str | Path]) -> Path:
        if not (output := folder / f"{name}-{toolchain}").exists():
            folder.mkdir(parents=True, exist_ok=True)
            subprocess.run([*command, "-o", output], check=True, capture_output=True)
        return output

    def objects(level: str) -> list[Path]:
        march = f"-march={level.replace('-', '_') if toolchain.startswith('zig') else level}"
        options = [march, *(f"-I{root / include}" for include in program.includes), "-c"]
        return [_as_object(made(f"{level}-{file.stem}", [*common, *options, file])) for file in files]

    link = [*common, "-shared", "-s", *(["-fuse-ld=lld"] if toolchain.startswith("clang") else [])]
    dispatch = _as_object(made("dispatch", [*common, "-x", "c", "-c", SOURCES / "dispatch.c"]))
    for level in levels:
        group = "baseline" if level == levels[0] else "above"
        yield group, made(level, [*link, *objects(level)])
        yield f"{group}, with dispatch", made(f"{level}-dispatch", [*link, *objects(level), dispatch])
    if toolchain.endswith(".so"):
        copy = _as_object(
            made("copy", [*link[: len(common)], *link[len(common) + 2 :], "-nostdlib", "-r", *objects(levels[-1])])
        )
        private = copy.with_name(f"private-{copy.name}")
        subprocess.run(
            ["llvm-objcopy", "--wildcard", "--localize-symbol=*", "--remove-section=.group", copy, private], check=True
        )
        yield "baseline, with a whole second copy", made("both", [*link, *objects(levels[0]), private, dispatch])


def _as_object(file: Path) -> Path:
    return Path(shutil.copy(file, f"{file}.o"))


def outcome(group: str, file: Path) -> str:
    fails = any(finding.rule == "cpu-baseline" for finding in shipway.check(file).findings)
    if group.startswith("baseline"):
        return "false alarm" if fails else "right"
    alone = file.with_name(file.name.replace("-dispatch", ""))
    features = ["--mattr=+v8.4a,+sve"] if "aarch64" in file.name else []
    text = subprocess.run(["llvm-objdump", "-d", *features, alone], capture_output=True, text=True).stdout
    if not _NEWER.search(text):
        return "false alarm" if fails else "right, as the compiler used nothing newer"
    return "right" if fails else "false pass"


if __name__ == "__main__":
    jobs = [(program, toolchain) for program in PROGRAMS for toolchain in CHOSEN]
    tallies: dict[tuple[str, str, str], Counter[str]] = {}
    with ThreadPoolExecutor(2) as pool:
        for (program, toolchain), samples in zip(jobs, pool.map(lambda job: list(builds(*job)), jobs), strict=True):
            for group, file in samples:
                key = (
                    "aarch64" if "aarch64" in toolchain else "x86_64",
                    group,
                    "held out" if program.held_out else "tuning",
                )
                tallies.setdefault(key, Counter())[result := outcome(group, file)] += 1
                if result.startswith("false"):
                    print(f"{result}: {program.name}/{file.name}", flush=True)
    for key, tally in sorted(tallies.items()):
        print(*key, dict(tally), sep=" | ")
    sys.exit(any(tally["false alarm"] for tally in tallies.values()))
