"""Hold `check` and `try` to lists of labelled public releases. A row of `try` installs and runs its package.

A row expects `fails` (an error), `warns` (a warning or an error), `clean` or `passes` (no error), or `silent`
(neither). `:RULE` narrows that to one rule, and `names` is a pattern that an expected finding has to match.
"""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import downloads
from shipway import files

LISTS = ("releases", "differences", "unseen")


def agrees(row: dict[str, str]) -> bool:
    package = downloads.named(row["file"])
    if files.sha256(package) != row["sha256"]:
        sys.exit(f"{package} has other bytes than the file that was labelled")
    command = [sys.executable, "-m", "shipway", row["command"], str(package), "--format=json"]
    if row["previous"]:
        command.append(f"--previous={downloads.named(row['previous'])}")
    if row["run"]:
        command.append(f"--run={row['run']}")
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode not in (0, 1) or not done.stdout:
        print(f"{row['file']} was not judged: {done.stderr[-300:]}")
        return False
    expected, _, rule = row["expect"].partition(":")
    severities = ("error", "warning") if expected in ("warns", "silent") else ("error",)
    findings = [
        json.dumps(finding)
        for finding in json.loads(done.stdout)["findings"]
        if finding["severity"] in severities and rule in ("", finding["rule"])
    ]
    if expected in ("fails", "warns"):
        return any(re.search(row["names"], finding) for finding in findings)
    return not findings


if __name__ == "__main__":
    for name in sys.argv[1:] or LISTS:
        with Path(__file__).with_name(f"{name}.tsv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))
        agreeing = 0
        for row in rows:
            agreed = agrees(row)
            agreeing += agreed
            print(f"{'agrees' if agreed else 'DIFFERS':<9}{row['command']:<7}{row['file']}", flush=True)
        print(f"{name}: {agreeing} of {len(rows)} rows agree")
