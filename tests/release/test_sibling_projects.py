"""Several projects in one release, of which one is built against another."""

import pytest

import shipway
from shipway.ci import matrix
from support import (
    cli_json,
    commit,
    pipeline,
    pure_project,
    smoke_results,
    write,
)

HOOK = """import core; open("src/shipway_test_plugin.py", "w").write(f"BUILT_WITH = {core.NUMBER}")"""


def core(folder, version="2.0", number=5):
    return write(pure_project(folder, name="shipway-test-core", version=version), {"src/core.py": f"NUMBER = {number}"})


def plugin(folder, version="0.3", needs=">=2"):
    needed = [f"shipway-test-core{needs}"]
    own = pure_project(folder / "plugin", f"dependencies = {needed}", "shipway-test-plugin", version, needed)
    return write(own, {"hook.py": HOOK}).parent


SIBLINGS = """
abi: pure
variants:
  plugin: {project: plugin, abi: pure}
  core: {}
smoke:
  variant: plugin
  run: [python, -c, "import core, shipway_test_plugin as plugin; assert plugin.BUILT_WITH == core.NUMBER"]
"""


def test_a_plugin_is_built_against_the_fresh_core_and_released_with_it(tmp_path):
    result = cli_json("release", pipeline(plugin(core(tmp_path)), SIBLINGS), "--dry-run", cwd=tmp_path)
    assert [row["file"].rpartition("_")[2].removesuffix("-py3-none-any.whl") for row in result["published"]] == [
        "core-2.0",
        "plugin-0.3",
        "core-2.0.tar.gz",
        "plugin-0.3.tar.gz",
    ]
    assert smoke_results(result) == {"plugin-any-py3": [("passed", "native")]}
    assert [cell["trials"][0]["status"] for cell in result["cells"]] == ["passed"] * 4


@pytest.mark.quick
def test_a_plugin_gets_a_later_stage_in_ci(tmp_path):
    plan = shipway.plan(pipeline(plugin(core(tmp_path)), SIBLINGS))
    assert [[cell.id for cell in cells] for cells in matrix.stages(plan).values()] == [
        ["core-any-py3", "sdist"],
        ["plugin-any-py3", "sdist-plugin"],
    ]


def test_an_unchanged_project_keeps_its_files_and_a_pinned_sibling_has_nightlies(tmp_path):
    settings = "trials: []\npublish: {pypi: {repository: ./site}}\nci: {nightly: {pypi: {repository: ./site/nightly}}}"
    file = pipeline(write(plugin(core(tmp_path), needs="==2.0"), {".gitignore": "dist\nsite"}), SIBLINGS + settings)
    commit(tmp_path, "v2.0")
    cli_json("release", file, cwd=tmp_path)
    commit(plugin(tmp_path, "0.4", "==2.0"))
    rows = cli_json("release", file, cwd=tmp_path, env={"SOURCE_DATE_EPOCH": "1700000000"})["published"]
    assert {row["state"] for row in rows if "plugin" in row["file"]} == {"published"}
    assert {row["state"] for row in rows if "core" in row["file"]} == {"unchanged since its release"}
    assert len(cli_json("release", file, "--nightly", cwd=tmp_path)["published"]) == 2
    commit(core(tmp_path, number=6))
    assert "conflict" in cli_json("release", file, cwd=tmp_path, status=1)["error"]


def test_a_wheel_that_changes_with_its_sibling_is_not_taken_for_unchanged(tmp_path):
    settings = "trials: []\npublish: {pypi: {repository: ./site}}"
    file = pipeline(plugin(core(tmp_path)), SIBLINGS + settings)
    cli_json("release", file, cwd=tmp_path)
    core(tmp_path, "2.1", 6)
    assert "has shipway_test_plugin-0.3-py3" in cli_json("release", file, cwd=tmp_path, status=1)["error"]
