"""How often the verdict on native code is right: on programs compiled here, and on public wheels."""

import csv
import sys
from collections import Counter
from pathlib import Path

import compiled_corpus
import downloads
import shipway


def compiled() -> int:
    tallies: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for sample in compiled_corpus.build_all():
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
    """`unoptimized` is a pattern for the members that do have unoptimized code. No other member may have an error."""
    with Path(__file__).with_name("wheels.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    wrong, verdicts = 0, Counter[str]()
    for row in rows:
        result = shipway.check(downloads.wheel(row["requirement"], row["platform"]))
        verdicts.update(binary.verdict for binary in result.binaries if binary.code == "native")
        errors = [finding for finding in result.findings if finding.severity == "error"]
        expected = [f for f in errors if row["unoptimized"] and Path(f.path or "").match(row["unoptimized"])]
        if len(expected) != len(errors) or bool(expected) != bool(row["unoptimized"]):
            wrong += 1
            print(f"{row['requirement']} {row['platform']}: {[(f.rule, f.path) for f in errors] or 'passed'}")
    print(f"public wheels: {len(rows) - wrong} of {len(rows)} agree; native verdicts: {dict(verdicts)}")
    return wrong


if __name__ == "__main__":
    parts = [globals()[name] for name in sys.argv[1:]] or [compiled, public]
    sys.exit(1 if sum(part() for part in parts) else 0)
