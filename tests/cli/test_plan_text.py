"""What `shipway plan` prints."""

import pytest

from support import cli, cli_json, pipeline

pytestmark = pytest.mark.quick
LARGE = """
python: ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
platforms: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64, macos-x86_64]
variants: {a: {}, b: {name: b}, c: {name: c}, d: {name: d, environment: {MODE: d}}}
before: make data
"""


def test_a_large_plan_is_one_grid(tmp_path):
    lines = cli("plan", pipeline(tmp_path, LARGE)).stdout.splitlines()
    assert lines[0].endswith("121 cells")
    assert lines[2].split() == ["variant", "platform", "cp39", "cp310", "cp311", "cp312", "cp313", "cp314"]
    assert [line.split()[:2] for line in lines[3:23:5]] == [[variant, "linux-x86_64"] for variant in "abcd"]
    assert len(lines) < 40
    assert not any("-O3" in line for line in lines)


def test_details_come_on_request(tmp_path):
    file = pipeline(tmp_path, LARGE)
    one = cli("plan", file, "--cell", "d-macos-x86_64-cp312").stdout
    for line in ("cc     -O3 -DNDEBUG", "env    MODE=d", "step   make data", "macOS  10.15 or later"):
        assert one.count(line) == 1
    assert cli("plan", file, "--verbose").stdout.count("-O3 -DNDEBUG") == 120
    assert [cell["id"] for cell in cli_json("plan", file, "--cell", "sdist")["cells"]] == ["sdist"]
    assert 'Did you mean "sdist"?' in cli("plan", file, "--cell", "sdsit", status=2).stderr
