"""Several projects in one release, of which one is built against another."""

import pytest

import shipway
from shipway.ci import matrix
from support import (
    cli_json,
    commit,
    pipeline,
    smoke_results,
    write,
)

CORE_AND_PLUGIN = {
    "pyproject.toml": '[project]\nname = "shipway-test-core"\nversion = "2.0"',
    "src/core.py": "NUMBER = 5",
    "plugin/pyproject.toml": """
        [build-system]
        requires = ["setuptools", "shipway-test-core"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "shipway-test-plugin"
        version = "0.3"
        dependencies = ["shipway-test-core>=2"]""",
    "plugin/setup.py": """
        import core, setuptools
        open("plugin.py", "w").write(f"BUILT_WITH = {core.NUMBER}")
        setuptools.setup(py_modules=["plugin"])""",
}


SIBLINGS = """
abi: pure
variants:
  plugin: {project: plugin, abi: pure}
  core: {}
smoke: {variant: plugin, run: [python, -c, "import core, plugin; assert plugin.BUILT_WITH == core.NUMBER"]}
"""


def test_a_plugin_is_built_against_the_fresh_core_and_released_with_it(tmp_path):
    result = cli_json("release", pipeline(write(tmp_path, CORE_AND_PLUGIN), SIBLINGS), "--dry-run", cwd=tmp_path)
    assert [row["file"].rpartition("_")[2].removesuffix("-py3-none-any.whl") for row in result["published"]] == [
        "core-2.0",
        "plugin-0.3",
        "core-2.0.tar.gz",
        "plugin-0.3.tar.gz",
    ]
    assert list(smoke_results(result).values()) == [[("passed", "native")]] * 4


@pytest.mark.quick
def test_a_plugin_gets_a_later_stage_in_ci(tmp_path):
    plan = shipway.plan(pipeline(write(tmp_path, CORE_AND_PLUGIN), SIBLINGS))
    assert [[cell.id for cell in cells] for cells in matrix.stages(plan).values()] == [
        ["core-any-py3", "sdist"],
        ["plugin-any-py3", "sdist-plugin"],
    ]


def test_an_unchanged_project_keeps_its_files_and_a_pinned_sibling_has_nightlies(tmp_path):
    pinned = {
        name: text.replace('core"]', 'core==2.0"]').replace(">=2", "==2.0") for name, text in CORE_AND_PLUGIN.items()
    }
    pinned["pyproject.toml"] = CORE_AND_PLUGIN["pyproject.toml"]
    settings = "trials: []\npublish: {pypi: {repository: ./site}}\nci: {nightly: {pypi: {repository: ./site/nightly}}}"
    file = pipeline(write(tmp_path, pinned | {".gitignore": "dist\nsite"}), SIBLINGS + settings)
    commit(tmp_path, "v2.0")
    cli_json("release", file, cwd=tmp_path)
    commit(write(tmp_path, {"plugin/pyproject.toml": pinned["plugin/pyproject.toml"].replace("0.3", "0.4")}))
    rows = cli_json("release", file, cwd=tmp_path, env={"SOURCE_DATE_EPOCH": "1700000000"})["published"]
    assert {row["state"] for row in rows if "plugin" in row["file"]} == {"published"}
    assert {row["state"] for row in rows if "core" in row["file"]} == {"unchanged since its release"}
    assert len(cli_json("release", file, "--nightly", cwd=tmp_path)["published"]) == 2
    commit(write(tmp_path, {"src/core.py": "NUMBER = 6"}))
    assert "conflict" in cli_json("release", file, cwd=tmp_path, status=1)["error"]


def test_a_wheel_that_changes_with_its_sibling_is_not_taken_for_unchanged(tmp_path):
    settings = "trials: []\npublish: {pypi: {repository: ./site}}"
    file = pipeline(write(tmp_path, CORE_AND_PLUGIN), SIBLINGS + settings)
    cli_json("release", file, cwd=tmp_path)
    bumped = CORE_AND_PLUGIN["pyproject.toml"].replace("2.0", "2.1")
    write(tmp_path, {"pyproject.toml": bumped, "src/core.py": "NUMBER = 6"})
    assert "has shipway_test_plugin-0.3-py3" in cli_json("release", file, cwd=tmp_path, status=1)["error"]
