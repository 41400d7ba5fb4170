"""Two variants of a small project, for the tests of the cache, the output folder and failed builds."""

from support import cli_json, write

TWO_VARIANTS = "sdist: false\nvariants: {cpu: {}, other: {name: demo-other, environment: {MODE: other}}}\n"
ONE_PURE, TWO_PURE = "abi: pure\nsdist: false", f"abi: pure\n{TWO_VARIANTS}"


def before_setup(project, code):
    (project / "setup.py").write_text(f"import os, subprocess\n{code}\n{(project / 'setup.py').read_text()}")


def before_packing(project, code):
    (project / "hook.py").write_text(f"import os, subprocess\n{code}")


def cached(project, *options, env=None):
    result = cli_json("build", project / "release.yml", "--output", project / "out", *options, env=env)
    return [cell["cached"] for cell in result["cells"]]


def counting_ccache(folder):
    """Return the variables for a lasting compiler cache, and a function that lists its hits for demo.c."""
    store = write(folder / "compiled" / "ccache", {"ccache.conf": "stats_log = $CCACHE_DIR/results"})

    def hits():
        return ["cache_hit" in part for part in (store / "results").read_text().split("# demo.c")[1:]]

    return {"SHIPWAY_COMPILER_CACHE_DIR": str(store.parent)}, hits
