"""A small setuptools extension, for the tests of the cache, the output folder and failed builds."""

from support import cli_json

TWO_VARIANTS = "sdist: false\nvariants: {cpu: {}, other: {name: demo-other, environment: {MODE: other}}}\n"


def before_setup(project, code):
    (project / "setup.py").write_text(f"import os, subprocess\n{code}\n{(project / 'setup.py').read_text()}")


def cached(project, *options, env=None):
    result = cli_json("build", project / "release.yml", "--output", project / "out", *options, env=env)
    return [cell["cached"] for cell in result["cells"]]
