"""What a run says while its tools work."""

import time

import pytest

from shipway.cli import progress
from shipway.cli.progress import TaskProgress

pytestmark = pytest.mark.quick


def test_a_long_step_shows_its_tools_latest_line(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FIRST_SIGN_OF_LIFE", 0.1)
    said = ""
    with TaskProgress() as shown:
        shown("cell", "building the wheel")
        shown.output("cell", "[1/3] a.c\n[2/3] b.c\n\n")
        for _ in range(600):
            if "b.c" in (said := said + capsys.readouterr().err):
                break
            time.sleep(0.05)
    assert " s, building the wheel: [2/3] b.c\n" in said
    assert "a.c" not in said
