"""`init` and `plan --compare` against a last release, which is a folder of empty files, and against workflows."""

import pytest

import shipway
from shipway.builders.cibuildwheel.identifiers import identifier
from shipway.ci.feasibility import refuse_what_must_fail, untested_in_ci
from shipway.ci.placement import place
from shipway.host import package_index
from shipway.inspect.previous import known_by_name
from shipway.rules.gate import with_variant
from shipway.rules.release_complete import fills
from support import cli, cli_json, pipeline, setuptools_project, write

pytestmark = pytest.mark.quick
LINUX = "manylinux_2_28_x86_64"


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Returns a function that publishes wheels with these tags."""
    monkeypatch.setattr(package_index, "addresses", lambda: (None, [], [str(tmp_path / "index")]))
    monkeypatch.setattr(package_index, "uses_indexes", lambda: False)
    return lambda *tags, version="0.9": write(tmp_path / "index", {f"demo-{version}-{tag}.whl": "" for tag in tags})


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def wheels_after_init(project, settings="", *options):
    cli("init", setuptools_project(project, settings), *options)
    cells = shipway.plan(project / "pipelines" / "release.yml").cells
    return {cell.id.removeprefix("cpu-"): cell for cell in cells if cell.kind == "wheel"}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (
            ["cp311-cp311-win32", "cp314-cp314t-musllinux_1_2_i686", f"pp311-pypy311_pp73-{LINUX}"],
            {"windows-x86-cp311": "cpython", "musllinux-i686-cp314t": "cpython", "linux-x86_64-pp311": "cpython"},
        ),
        (
            [f"cp311-cp311-{LINUX}", f"cp312-abi3-{LINUX}", "cp312-abi3-win_arm64"],
            {"linux-x86_64-cp311": "cpython", "linux-x86_64-cp312": "abi3", "windows-arm64-cp312": "abi3"},
        ),
        (
            [f"cp37-abi3-{LINUX}", "cp311-abi3-win_arm64"],
            {"linux-x86_64-cp39": "abi3", "windows-arm64-cp311": "abi3"},
        ),
        (["py3-none-macosx_10_12_x86_64.macosx_11_0_arm64.macosx_10_12_universal2"], {"macos-universal2-py3": "none"}),
        (["py2.py3-none-any"], {"any-py3": "pure"}),
        ([f"cp312-cp312-{LINUX}", "py3-none-any"], {"linux-x86_64-cp312": "cpython", "pure-any-py3": "pure"}),
    ],
)
def test_the_plan_is_the_last_release(published, project, tags, expected):
    published(*tags)
    for other in ("0.8", "1.0rc1", "2.0"):
        published("cp313-cp313-win_amd64", version=other)
    assert {name: cell.abi for name, cell in wheels_after_init(project).items()} == expected
    (compared,) = cli_json("plan", project / "pipelines" / "release.yml", "--compare")["comparison"]
    assert (compared["version"], [row["change"] for row in compared["wheels"]]) == ("0.9", ["keeps"] * len(tags))


def test_the_floors_are_kept_unless_the_project_states_others(published, project):
    published("cp312-cp312-manylinux2014_x86_64", "cp313-cp313-manylinux_2_17_x86_64.manylinux_2_28_x86_64")
    published("cp312-cp312-manylinux2014_aarch64", "cp312-cp312-macosx_14_0_arm64")
    cells = wheels_after_init(project, '[tool.cibuildwheel]\nmanylinux-aarch64-image = "manylinux_2_34"')
    assert {name: cell.image for name, cell in cells.items() if cell.image} == {"linux-x86_64-cp312": "manylinux2014"}
    assert cells["macos-arm64-cp312"].environment == {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    assert "raises 2.17 to 2.34  linux-aarch64" in cli("plan", project / "pipelines/release.yml", "--compare").stdout


def test_settings_add_only_what_they_name_and_what_is_dropped_is_said(published, project):
    published(f"cp310-cp310-{LINUX}", f"cp312-cp312-{LINUX}", "cp313-cp313-manylinux2014_ppc64")
    write(project, {"cibuildwheel.toml": '[tool.cibuildwheel]\nbuild = "cp313-*"\nmacos.archs = ["arm64"]'})
    cells = wheels_after_init(project, 'requires-python = ">=3.11"')
    assert set(cells) == {"linux-x86_64-cp312", "linux-x86_64-cp313", "macos-arm64-cp313"}
    assert "2 wheels of the last release" in (project / "pipelines" / "release.yml").read_text()


def test_phones_browsers_and_graalpy_are_planned_and_their_wheels_fill_the_cells(published, project):
    tags = {
        f"cp313-cp313-{LINUX}": ("linux-x86_64-cp313", "cp313-manylinux_x86_64", "ubuntu"),
        f"graalpy312-graalpy250_312_native-{LINUX}": ("linux-x86_64-gp312", "gp312_250-manylinux_x86_64", "ubuntu"),
        "cp313-cp313-android_24_arm64_v8a": ("android-arm64-cp313", "cp313-android_arm64_v8a", "ubuntu"),
        "cp313-cp313-ios_13_0_arm64_iphoneos": ("ios-arm64-cp313", "cp313-ios_arm64_iphoneos", "macos"),
        "cp313-cp313-ios_13_0_arm64_iphonesimulator": (
            "iossimulator-arm64-cp313",
            "cp313-ios_arm64_iphonesimulator",
            "macos",
        ),
        "cp314-cp314-pyemscripten_2026_0_wasm32": ("pyodide-wasm32-cp314", "cp314-pyodide_wasm32", "ubuntu"),
    }
    published(*tags)
    cells = wheels_after_init(project)
    assert set(cells) == {name for name, _, _ in tags.values()}
    file = project / "pipelines" / "release.yml"
    plan = shipway.plan(file)
    for tag, (name, for_cibuildwheel, system) in tags.items():
        package = with_variant(known_by_name(f"demo-1.0-{tag}.whl", "demo", "1.0"), plan.release)
        assert [cell for cell in plan.cells if fills(package, cell, plan)] == [cells[name]]
        assert identifier(cells[name]) == for_cibuildwheel
        assert place(cells[name], "github").labels[0].startswith(system)
    assert "only cibuildwheel builds for android-arm64" in cli("plan", file, "--verbose", env={"CI": ""}).stdout
    warnings = refuse_what_must_fail(shipway.load(file), "github") + list(untested_in_ci(plan, "github"))
    assert any("cannot run code for pyodide-wasm32" in warning for warning in warnings)


def test_platforms_that_are_asked_for_replace_the_published_ones(published, project):
    published(f"cp312-cp312-{LINUX}", "cp312-cp312-win32")
    assert set(wheels_after_init(project, "", "--platform", "macos-arm64")) == {"macos-arm64-cp312"}


def test_an_index_that_cannot_be_read_does_not_stop_init(published, project, monkeypatch):
    def refuse(self, project):
        raise shipway.errors.UsageError("the index cannot be read")

    monkeypatch.setattr("shipway.host.user_indexes.UserIndexes.published", refuse)
    assert "starting without the last release" in cli("init", setuptools_project(project)).stderr
    cli("plan", project / "pipelines" / "release.yml", "--compare", status=2)


WORKFLOW = """
env: {CIBW_SKIP: "*musllinux*", FORCE_COLOR: 1}
jobs:
  wheels:
    runs-on: ${{ matrix.place[0] }}
    strategy:
      matrix:
        place: [[ubuntu-24.04-arm, auto], [macos-15, universal2]]
        python: [cp312, cp313]
        exclude: [{place: [macos-15, universal2], python: cp313}]
        include: [{place: [windows-11-arm, auto], python: cp314t}]
    steps:
      - run: pip install cibuildwheel
        env: {CIBW_BUILD: "*"}
      - uses: pypa/cibuildwheel@v3
        env:
          CIBW_BUILD: ${{ matrix.python }}-*
          CIBW_ARCHS: ${{matrix.place[1]}}
          CIBW_BEFORE_ALL_LINUX: make lib
          CIBW_MANYLINUX_AARCH64_IMAGE: manylinux2014
          CIBW_TEST_COMMAND: pytest {project}/tests
          CIBW_TEST_REQUIRES: -r tests.txt numpy
          CIBW_TEST_SKIP: "*-win_*"
          CIBW_ENVIRONMENT: KEY=${{ secrets.KEY }}
"""


def test_with_no_release_the_workflow_gives_the_matrix_and_the_settings(published, project):
    cells = wheels_after_init(write(project, {".github/workflows/wheels.yaml": WORKFLOW}))
    assert set(cells) == {
        "linux-aarch64-cp312",
        "linux-aarch64-cp313",
        "macos-universal2-cp312",
        "windows-arm64-cp314t",
    }
    linux = cells["linux-aarch64-cp313"]
    assert (linux.image, linux.environment["CIBW_BEFORE_ALL_LINUX"]) == ("manylinux2014", "make lib")
    assert set(cells["macos-universal2-cp312"].environment) == {
        f"CIBW_TEST_{x}" for x in ("COMMAND", "REQUIRES", "SKIP")
    }
    file = project / "pipelines" / "release.yml"
    (test,) = shipway.load(file).release.settings.smoke
    assert (test.platform, test.requires) == (("linux-aarch64", "macos-universal2"), ("-r tests.txt", "numpy"))
    assert "CIBW_ENVIRONMENT: a workflow computes" in file.read_text()


def test_plan_compare_lists_gains_and_losses(published, project):
    file = pipeline(project, "python: ['3.12', '3.14t']\nabi: abi3\nplatforms: linux-x86_64")
    assert "no release of demo" in cli("plan", file, "--compare").stdout
    published(*(f"cp31{n}-cp31{n}-{LINUX}" for n in (1, 2, 3)), "py3-none-any", "cp313-cp313-pyodide_2025_0_wasm32")
    said = cli("plan", file, "--compare").stdout.partition("keeps 2 of its 5 wheels.\n")[2]
    assert [line.split() for line in said.splitlines()] == [
        ["gains", "linux-x86_64", "3.14t"],
        ["loses", "any", "py3"],
        ["loses", "linux-x86_64", "3.11"],
        ["loses", "pyodide-wasm32", "3.13"],
    ]
    assert "comparison" not in cli_json("plan", file)


def test_a_workflow_whose_variables_cibuildwheel_refuses_is_passed_over(published, project):
    published(f"cp312-cp312-{LINUX}")
    workflow = "jobs: {a: {steps: [{run: cibuildwheel, env: {CIBW_ARCHS: $ARCH}}]}}"
    assert set(wheels_after_init(write(project, {".github/workflows/w.yml": workflow}))) == {"linux-x86_64-cp312"}
    assert "Invalid architecture '$ARCH'" in (project / "pipelines" / "release.yml").read_text()


def test_an_abi3_wheel_beside_one_for_each_python_does_not_replace_them(published, project):
    published(f"cp314-cp314-{LINUX}", f"cp315-cp315-{LINUX}", f"cp314-abi3-{LINUX}")
    assert [cell.abi for cell in wheels_after_init(project).values()] == ["cpython"] * 2
