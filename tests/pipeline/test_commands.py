"""How the text of a command, or of several, becomes words."""

import json

import pytest

import shipway
from shipway.errors import PipelineError
from support import pipeline

pytestmark = pytest.mark.quick


def settings(folder, text):
    return shipway.load(pipeline(folder, text)).release.settings


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("make a\nmake b\n", [("make", "a"), ("make", "b")]),
        ("# It's first.\nmake a\n\n  # Then:\nmake b", [("make", "a"), ("make", "b")]),
        ("cmake -S .\n-B out\n  more\nmake", [("cmake", "-S", ".", "-B", "out", "more"), ("make",)]),
        ("make \\\nall", [("make", "all")]),
        ("python -c 'a = 1\n# b\nprint(a)'\n", [("python", "-c", "a = 1\n# b\nprint(a)")]),
        ("copy a C:\\b\\\nmake #1", [("copy", "a", "C:\\b\\"), ("make", "#1")]),
    ],
)
@pytest.mark.parametrize("form", ["before: {}", "before: [{{run: {}, platform: '*'}}]", "smoke: {{run: {}}}"])
def test_each_line_is_a_command_unless_it_continues_one(tmp_path, text, commands, form):
    loaded = settings(tmp_path, form.format(json.dumps(text)))
    assert [entry.run for entry in (*loaded.before, *loaded.smoke)] == commands


def test_each_command_of_a_block_keeps_its_selectors_and_the_values_that_it_uses(tmp_path):
    text = """
    variants:
      cpu:
        before:
          - platform: linux-*
            run: |
              make a
              make b
    smoke:
      with: {level: [1, 2]}
      run: |
        prepare
        test {level}
    """
    loaded = settings(tmp_path, text)
    assert [(step.platform, step.run[1]) for step in loaded.variants["cpu"].before] == [(("linux-*",), x) for x in "ab"]
    assert [test.with_ for test in loaded.smoke] == [{}, {"level": ("1", "2")}]


def test_a_fault_after_a_block_is_still_reported_at_its_own_line(tmp_path):
    with pytest.raises(PipelineError, match=r"release\.yml:6:\d+: unknown platform"):
        settings(tmp_path, "before:\n  - |\n    a\n    b\n  - {run: c, platform: linx}")


def test_signing_takes_one_command(tmp_path):
    with pytest.raises(PipelineError, match="this takes one command"):
        settings(tmp_path, "sign:\n  packages: |\n    sign {file}\n    verify {file}")
