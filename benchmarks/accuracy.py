"""How often the verdict on native code is right: on programs compiled here, and on public wheels."""

import csv
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from platformdirs import user_cache_path

import compiled_corpus
import downloads
import numeric_corpus
import shipway
from shipway.inspect.binaries import HEAD_SIZE, read_images, recognise
from shipway.inspect.blob import Blob
from shipway.inspect.machine.function import Looks, glance, judge
from shipway.inspect.machine.habits import MAX_BYTES
from shipway.inspect.machine.verdict import find_functions, processor_for

# On Debian 12. They are model-labelled, from their disassembly.
TRULY_FAULTY = {
    "native-optimized": ("libslang.so*", "libdevmapper.so*", "dmsetup", "gdb", "perf", "*.Logging.MSBuild.dll"),
    "managed-optimized": ("*.Logging.MSBuild.dll",),
    "debug-runtime": ("lib*san.so*",),
    "cpu-baseline": ("local-extract",),
}


def compiled() -> int:
    return _verdicts(compiled_corpus.build_all())


def numeric() -> int:
    return _verdicts(numeric_corpus.build_all())


def _verdicts(samples: Iterable[compiled_corpus.Sample]) -> int:
    tallies: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for sample in samples:
        (row,) = shipway.check(sample.file).binaries
        both_fail = "optimized" not in (row.verdict, sample.expected)
        if row.verdict in (sample.expected, "unknown"):
            outcome = "unknown" if row.verdict == "unknown" else "right"
        else:
            outcome = (
                "other failing verdict" if both_fail else "false pass" if row.verdict == "optimized" else "false alarm"
            )
        tallies[sample.program.held_out][outcome] += 1
        if outcome != "right":
            print(f"{outcome}: {sample.program.name}/{sample.file.name}: {row.evidence}")
    for held_out, tally in tallies.items():
        print(f"{'held out' if held_out else 'used in tuning'}: {tally.total()} binaries: {dict(tally)}")
    return sum(tally["false pass"] + tally["false alarm"] for tally in tallies.values())


def public() -> int:
    """`faulty` is a pattern for the members that do have a fault. No other member may have an error."""
    with Path(__file__).with_name("wheels.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    wrong, verdicts = 0, Counter[str]()
    for row in rows:
        result = shipway.check(downloads.wheel(row["requirement"], row["platform"]))
        verdicts.update(binary.verdict for binary in result.binaries if binary.code == "native")
        errors = [finding for finding in result.findings if finding.severity == "error"]
        expected = [f for f in errors if row["faulty"] and Path(f.path or "").match(row["faulty"])]
        if len(expected) != len(errors) or bool(expected) != bool(row["faulty"]):
            wrong += 1
            print(f"{row['requirement']} {row['platform']}: {[(f.rule, f.path) for f in errors] or 'passed'}")
    print(f"public wheels: {len(rows) - wrong} of {len(rows)} agree; native verdicts: {dict(verdicts)}")
    return wrong


def recall() -> int:
    """Of the functions that the full judge calls unoptimized: how many the screen and the glance bring to it."""
    marked = total = runs = missed = 0
    for sample in (*compiled_corpus.build_all(), *numeric_corpus.build_all()):
        if sample.expected == "optimized":
            continue
        data = sample.file.read_bytes()
        (image,) = read_images(Blob.of(data), recognise(data[:HEAD_SIZE], sample.file.name))
        functions, processor = find_functions(image), processor_for(image)
        if sample.expected == "mixed":
            # The library around them is optimized.
            (row,) = shipway.check(sample.file).to_json()["binaries"]
            spans = [range(region["address"], region["address"] + region["size"]) for region in row["regions"]]
        else:
            spans = [range(1 << 62)]
        rows = zip(functions.starts.tolist(), functions.sizes.tolist(), functions.suspect.tolist(), strict=True)
        marks = []
        for start, size, suspect in rows:
            code = image.loaded.read(start, min(size, MAX_BYTES))
            if any(start in span for span in spans) and judge(code, processor) == Looks.UNOPTIMIZED:
                marks.append(suspect and glance(code, processor) >= Looks.WASTEFUL)
        marked, total, runs = marked + sum(marks), total + len(marks), runs + max(len(marks) - 4, 0)
        # Two of five bring a run to the judge, however many suspects a binary has.
        missed += sum(sum(marks[at : at + 5]) < 2 for at in range(len(marks) - 4))
    print(
        f"the screen marks {marked} of {total} ({marked / total:.1%}); {missed} of {runs} runs of five have under two"
    )
    return 0


def machine() -> int:
    """The libraries and programs of this machine, and of the .NET SDK if that has been fetched."""
    folders = [
        Path("/usr/bin"),
        Path("/usr/sbin"),
        *Path("/usr/lib").glob("*-linux-gnu"),
        *Path("/usr").glob("*-linux-gnu/lib"),
    ]
    folders += [
        folder for name in ("shipway", "shipway-tests") for folder in user_cache_path(name).glob("**/lib/dotnet")
    ][:1]
    result = shipway.check([folder for folder in folders if folder.is_dir()])
    errors = [finding for finding in result.findings if finding.severity == "error"]
    others = [
        f for f in errors if not any(Path(f.path or "").match(pattern) for pattern in TRULY_FAULTY.get(f.rule, ()))
    ]
    for finding in others:
        print(f"{finding.rule}: {finding.path}: {finding.full_message[:200]}")
    verdicts = Counter(f"{row.code} {row.verdict}" for row in result.binaries)
    print(f"this machine: {dict(verdicts)}; {len(errors) - len(others)} known faults, {len(others)} other errors")
    return len(others)


if __name__ == "__main__":
    parts = [globals()[name] for name in sys.argv[1:]] or [compiled, numeric, recall, public, machine]
    sys.exit(1 if sum(part() for part in parts) else 0)
