"""How many published faults the gate names, beside four other wheel checkers. Each has to be on PATH."""

import csv
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import downloads
import shipway

PEERS = {
    "auditwheel": ["auditwheel", "show"],
    "abi3audit": ["abi3audit", "--verbose"],
    "pydistcheck": ["pydistcheck"],
    "check-wheel-contents": ["check-wheel-contents"],
}
# What any of them says about each kind of fault. This errs in their favour.
SIGNS = {
    "native-optimized": r"unoptimi[sz]ed|-O0",
    "cpu-baseline": r"x86[-_]64[-_]v[34]|\bAVX",
    "platform-arch": r"architecture",
    "undefined-symbol": r"undefined symbol",
    "missing-library": r"not provided by the system",
    "python-abi": r"libpython|ABI (violation|mismatch)",
    "loadable": r"executable stack|signature|alignment",
    "float-mode": r"fast-math|denormal",
    "debug-runtime": r"tracing",
    "symbols": r"debug-symbols",
    "package-valid": r"RECORD",
}


def names_the_fault(output: str, row: dict[str, str]) -> bool:
    if row["rule"] != "platform-floor":
        return re.search(SIGNS[row["rule"]], output) is not None
    found = re.search(r'platform\s+tag:\s+"(\w+)"', output)
    return found is not None and found[1] not in row["platform"]


if __name__ == "__main__":
    with Path(__file__).with_name("faults.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    peers = {name: command for name, command in PEERS.items() if shutil.which(command[0])}
    caught = Counter(dict.fromkeys(["shipway, as an error", "shipway, as a warning", *peers], 0))
    for row in rows:
        wheel = downloads.wheel(row["requirement"], row["platform"], row["python"])
        severities = {finding.severity for finding in shipway.check(wheel).findings if finding.rule == row["rule"]}
        by = (
            ["shipway, as an error"]
            if "error" in severities
            else ["shipway, as a warning"]
            if "warning" in severities
            else []
        )
        for name, command in peers.items():
            done = subprocess.run([*command, wheel], capture_output=True, text=True, errors="replace")
            if names_the_fault((done.stdout + done.stderr).replace(wheel.name, ""), row):
                by.append(name)
        caught.update(by)
        print(f"{row['requirement']:<28}{row['rule']:<18}{'; '.join(by)}", flush=True)
    print(f"of {len(rows)} faults: {dict(caught)}")
