"""Take public projects from their sdists through `release --dry-run`, with the pipelines of docs/recipes.md."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import requests

import downloads

MANUAL = Path(__file__).parent.parent / "docs" / "recipes.md"
# The requirement, what narrows its recipe, and the rule that has to fail it.
RUNS = (
    ("cuvec==6.0.0", {}, None),
    ("argon2-cffi-bindings==25.1.0", {"platforms": ["linux-x86_64", "windows-x86_64"]}, None),
    ("pyyaml==6.0.3", {}, None),
    ("torch-scatter==2.1.2", {}, None),
    ("llama-cpp-python==0.3.16", {}, None),
    ("llama-cpp-python==0.3.16", {"cmake": {"GGML_NATIVE": "ON"}, "baseline": None, "sdist": False}, "cpu-baseline"),
)


def add_libyaml(folder: Path) -> None:
    """Its source lies beside Debian's package of it."""
    listed = subprocess.run(["apt-get", "download", "--print-uris", "libyaml-0-2"], capture_output=True, text=True)
    pool, version = re.match(r"'(.*)/libyaml-0-2_([\d.]+)", listed.stdout).groups()
    with tarfile.open(
        fileobj=io.BytesIO(requests.get(f"{pool}/libyaml_{version}.orig.tar.gz", timeout=60).content)
    ) as tar:
        tar.extractall(folder, filter="data")
        (folder / tar.getnames()[0].partition("/")[0]).rename(folder / "libyaml")


def rehearse(requirement: str, narrowed: dict, scratch: Path) -> dict:
    name = requirement.partition("==")[0]
    folder = shutil.copytree(downloads.sdist(requirement), scratch / name)
    if name == "pyyaml":
        add_libyaml(folder)
    recipe = re.search(rf"(?s)## {name}\n.*?```yaml\n(.*?)```", MANUAL.read_text(encoding="utf-8"))[1]
    (folder / "release.yml").write_text(recipe, encoding="utf-8")
    here = {"extends": "release.yml", "python": f"3.{sys.version_info.minor}", **narrowed}
    (folder / "here.yml").write_text(json.dumps(here), encoding="utf-8")
    command = [sys.executable, "-m", "shipway", "release", "here.yml", "--dry-run", "--format", "json"]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"CFLAGS": "-Wall"}, capture_output=True, text=True)
    return json.loads(done.stdout)


def as_expected(result: dict, rule: str | None) -> bool:
    if "error" in result:
        print(f"  {result['error']}")
        return False
    for cell in result["cells"]:
        tests = ", ".join(f"{test['status']} ({test['where'] or test['reason']})" for test in cell["smoke"])
        print(f"  {cell['id']:<28}{cell['status']} by {cell['builder']}  {cell['reason'] or tests}")
        for trial in cell["trials"]:
            print(f"    {trial['trial']} trial: {trial['status']}  {trial['reason'] or ''}")
        for test in (test for test in cell["smoke"] if test["status"] == "failed"):
            print(f"    {test['reason']}")
    errors = [finding for finding in result["gate"]["findings"] if finding["severity"] == "error"]
    for finding in errors:
        print(f"  {finding['rule']}: {finding['path']}: {finding['message']}")
    return {finding["rule"] for finding in errors} == {rule} if rule else result["ok"] and result["complete"]


def main(names: list[str]) -> int:
    failed = 0
    for requirement, narrowed, rule in RUNS:
        if not names or requirement.partition("==")[0] in names:
            print(requirement, narrowed or "", flush=True)
            started = time.monotonic()
            with tempfile.TemporaryDirectory() as scratch:
                fine = as_expected(rehearse(requirement, narrowed, Path(scratch)), rule)
            print(f"  {'as expected' if fine else 'FAILED'}, after {time.monotonic() - started:.0f} s", flush=True)
            failed += not fine
    return failed
