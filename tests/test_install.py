"""shipway installs from wheels alone wherever it is meant to run."""

from concurrent.futures import ThreadPoolExecutor

from shipway.ci.placement import OWN_PYTHON
from support import ROOT, need, run

TARGETS = """x86_64-manylinux_2_28 aarch64-manylinux_2_28 x86_64-apple-darwin aarch64-apple-darwin
x86_64-pc-windows-msvc aarch64-pc-windows-msvc"""


def test_every_required_dependency_has_a_wheel():
    def resolve(target):
        options = ["--python-platform", target, "--python-version", OWN_PYTHON, "--only-binary", ":all:"]
        return run(need("uv"), "pip", "compile", "--quiet", *options, ROOT / "pyproject.toml")

    # Nearly all of the time goes to waiting for the index.
    with ThreadPoolExecutor() as pool:
        resolved = dict(zip(TARGETS.split(), pool.map(resolve, TARGETS.split()), strict=True))
    assert [target for target, text in resolved.items() if "\ncapstone==" not in text] == []
