"""`pgo` and `lto`, with real compilers."""

import pytest

import shipway
from shipway.pipeline.spec import Toolchain
from shipway.pipeline.specifying import specify, with_toolchain
from support import EXTENSION, cli, cli_json, copy_sample, members, need_linux, pipeline, setuptools_project, write

PLAIN = "sdist: false\ntrials: []\n"
TRAINING = 'pgo: python -c "import demo; demo.total(100000)"\nlto: true\n'
SETUP = """
import tempfile
from setuptools import Extension, setup
setup(ext_modules=[Extension("demo", ["demo.c"], {})], py_modules=[], {})
"""
PYPROJECT = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n[project]\nname = "demo"\nversion = "1.0"'
IN_A_LIBRARY = """
before:
  - sh -c '$CC $CFLAGS -shared core.c $LDFLAGS -o {prefix}/lib/libcore.so'
"""


def built(tmp_path, text, **options):
    need_linux("gcc")
    result = cli_json("build", pipeline(tmp_path, PLAIN + text), "--no-cache", cwd=tmp_path, **options)
    assert result["cells"][0]["profile"]
    files = members(tmp_path / "dist" / result["files"][0]["name"])
    return {
        name.rpartition("/")[2][:4]: b".text.hot" in data or b".text.unlikely" in data
        for name, data in files.items()
        if data[:4] == b"\x7fELF"
    }


def with_a_library(folder):
    loop = "long triangle(long n) { long s = 0; for (long i = 1; i <= n; i++) s = (s + i) % 1000003; return s; }"
    loop += "\nlong never_called(long n) { return n * 3; }"
    setup = SETUP.format('libraries=["core"]', "")
    start, end = EXTENSION.index("static long triangle"), EXTENSION.index("static PyObject *total")
    source = f"{EXTENSION[:start]}long triangle(long);\n{EXTENSION[end:]}"
    write(setuptools_project(folder), {"core.c": loop, "setup.py": setup, "demo.c": source})


def test_clang_profiles_a_library_of_the_steps(tmp_path):
    need_linux("clang")
    with_a_library(tmp_path)
    assert built(tmp_path, f"{TRAINING}{IN_A_LIBRARY}environment: {{CC: clang}}")["libc"]


def test_gcc_profiles_a_library_of_the_steps_in_a_container(tmp_path, engine):
    with_a_library(tmp_path)
    assert built(tmp_path, f"{TRAINING}{IN_A_LIBRARY}builder: cibuildwheel", env=engine)["libc"]


@pytest.mark.exhaustive
def test_meson_applies_the_profile(tmp_path):
    pyproject = PYPROJECT.format("meson-python", "mesonpy")
    meson = "project('demo', 'c')\npy = import('python').find_installation(pure: false)\n"
    meson += "py.extension_module('demo', 'demo.c', install: true)"
    write(tmp_path, {"pyproject.toml": pyproject, "meson.build": meson, "demo.c": EXTENSION})
    assert built(tmp_path, TRAINING) == {"demo": True}


@pytest.mark.exhaustive
def test_the_sample_is_trained_under_scikit_build_core(sample_toolchains, tmp_path):
    file = copy_sample(tmp_path, trained=True)
    result = cli_json("build", file, "--cell", "cpu-linux-x86_64-cp311", "--no-smoke", "-o", tmp_path / "dist")
    assert [bool(cell["profile"]) for cell in result["cells"] if cell["status"] == "built"] == [True]


@pytest.mark.exhaustive
def test_rust_applies_the_profile(tmp_path):
    need_linux("cargo")
    pyproject = PYPROJECT.format("maturin", "maturin")
    main = "fn main() { let n = std::env::args().count() as u64 * 100000;"
    main += ' println!("{}", (1..n).fold(0, |s, i| (s + i) % 1000003)) }'
    files = {"Cargo.toml": '[package]\nname = "demo"\nversion = "1.0.0"', "src/main.rs": main}
    write(tmp_path, files | {"pyproject.toml": f'{pyproject}\n[tool.maturin]\nbindings = "bin"'})
    assert built(tmp_path, "pgo: demo\nlto: true") == {"demo": True}


@pytest.mark.parametrize(
    ("training", "setup", "words"),
    [
        ("1 / 0", "", "the training run `python -c '1 / 0'` failed"),
        ("import demo", "", "reached no native code"),
        (
            "import demo; demo.total(100000)",
            "options={'build': {'build_temp': tempfile.mkdtemp(dir='.')}}",
            "did not apply",
        ),
    ],
)
def test_a_profile_that_is_of_no_use_fails_the_build(tmp_path, training, setup, words):
    need_linux("gcc")
    script = SETUP.format("", setup)
    write(setuptools_project(tmp_path), {"setup.py": script})
    assert (
        words in cli("build", pipeline(tmp_path, f'{PLAIN}pgo: python -c "{training}"'), cwd=tmp_path, status=1).stdout
    )
    assert not list(tmp_path.glob("dist/*.whl"))


def test_the_gain_is_measured_against_a_plain_build(tmp_path):
    bench = "import json\njson.dump({'benchmarks': [{'fullname': 'a', 'stats': {'min': 1}}]}, open('a.json', 'w'))"
    write(setuptools_project(tmp_path), {"bench.py": bench})
    file = pipeline(tmp_path, f"{PLAIN}{TRAINING}benchmarks: python {{project}}/bench.py")
    need_linux("gcc")
    result = cli_json("build", file, "--measure-gain", cwd=tmp_path)
    assert [(row["previous"], row["ratio"]) for row in result["benchmarks"]] == [("a plain build", 1)]
    assert not result["cells"][0]["was_tried"]
    assert 'id="speed"' in (tmp_path / "dist" / "report.html").read_text(encoding="utf-8")


def test_plan_announces_a_cell_that_cannot_be_trained(tmp_path):
    file = pipeline(setuptools_project(tmp_path), f"{TRAINING}platforms: linux-aarch64\nbuilder: cross")
    assert "it is built without a profile, as a cross build is not trained" in cli("plan", file).stdout


@pytest.mark.quick
def test_link_time_optimization_reaches_each_compiler_and_the_steps(tmp_path):
    plan = shipway.plan(pipeline(tmp_path, "lto: true\nbefore: make\nplatforms: [linux-x86_64, windows-x86_64]"))
    spec = specify(plan.release, plan.cells[0])
    steps = with_toolchain(spec.steps, Toolchain())
    assert all("-flto" in each.recipe.flags[name] for each in (spec, steps) for name in ("CXXFLAGS", "LDFLAGS"))
    assert spec.recipe.variables["CARGO_PROFILE_RELEASE_LTO"] == "fat"
    assert "/GL" in plan.flags(plan.cells[1])["msvc"]
