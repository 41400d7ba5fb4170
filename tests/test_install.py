"""shipway installs from wheels alone wherever it is meant to run."""

import pytest

from shipway.ci.placement import OWN_PYTHON
from support import ROOT, need, run

TARGETS = """x86_64-manylinux_2_28 aarch64-manylinux_2_28 x86_64-apple-darwin aarch64-apple-darwin
x86_64-pc-windows-msvc aarch64-pc-windows-msvc"""


@pytest.mark.parametrize("target", TARGETS.split())
def test_every_required_dependency_has_a_wheel(target):
    options = ["--python-platform", target, "--python-version", OWN_PYTHON, "--only-binary", ":all:"]
    resolved = run(need("uv"), "pip", "compile", "--quiet", "--extra", "rehearse", *options, ROOT / "pyproject.toml")
    assert "\ncapstone==" in resolved
