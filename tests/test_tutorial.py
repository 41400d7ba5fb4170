"""Follow docs/tutorial.md: write its files, run its commands, and compare what they print."""

import re
import shlex
import subprocess
import sys

from support import ROOT, command, need_linux, write

STEPS = re.compile(
    r"(?s)`(?P<file>[^`\n]+)`:\n\n```\w+\n(?P<text>.*?)```|```console\n\$ (?P<line>[^\n]*)\n(?P<output>.*?)```"
)


def pattern_of(shown):
    """Return a pattern for the tutorial's output, in which "..." stands for anything, and spacing is free."""
    shown = shown.replace("cp311", f"cp3{sys.version_info.minor}")
    return ".*".join(r"\s+".join(map(re.escape, part.split())) for part in shown.split("..."))


def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    need_linux("gcc")
    project = tmp_path / "triangle"
    commands_run = 0
    for step in STEPS.finditer((ROOT / "docs" / "tutorial.md").read_text("utf-8")):
        if step["file"]:
            # The reader fills this address in. The project itself stands in for it, as something that can be locked.
            write(project, {step["file"]: step["text"].replace("shipway @ git+URL@COMMIT", ".")})
            continue
        program, *arguments = shlex.split(step["line"])
        line = command(*arguments) if program == "shipway" else [sys.executable, *arguments]
        done = subprocess.run(line, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
        assert done.returncode == ("gate failed" in step["output"]), done.stdout
        assert re.search(pattern_of(step["output"]), done.stdout, re.DOTALL), done.stdout
        commands_run += 1
    assert commands_run == 7
