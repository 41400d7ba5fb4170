"""Builds add up in the output folder, and leave the user's own files alone."""

import subprocess

from extension_builds import ONE_PURE, TWO_PURE, TWO_VARIANTS, before_packing, cached
from shipway.release.manifest import read_manifest
from support import (
    cli,
    cli_json,
    command,
    pipeline,
    write,
)


def test_the_users_own_files_in_the_output_folder_stay(pure):
    own = {"SHA256SUMS": "1234  data.bin\n", "report.html": "<p>Coverage", "receipt.json": "{}"}
    pipeline(write(pure, {f"out/{name}": text for name, text in own.items()}), ONE_PURE)
    for edit in ("# one", "# two"):
        before_packing(pure, edit)
        cached(pure)
    assert {name: (pure / "out" / name).read_text() for name in own} == own
    assert "demo-1.0" in (pure / "out" / "shipway-SHA256SUMS").read_text()
    assert (pure / "out" / "shipway-report.html").is_file()


def test_a_package_of_the_users_under_the_same_name_is_not_replaced(pure):
    file = pipeline(write(pure, {"dist/demo-1.0.tar.gz": "mine"}), "abi: pure")
    assert "did not put there" in cli("build", file, "-o", pure / "dist", status=2).stderr
    assert (pure / "dist/demo-1.0.tar.gz").read_text() == "mine"


def test_two_builds_of_different_cells_in_one_folder_lose_nothing(pure):
    file = pipeline(pure, TWO_PURE)
    runs = [subprocess.Popen(command("build", file, "-o", pure / "out", "--variant", v)) for v in ("cpu", "other")]
    assert [run.wait() for run in runs] == [0, 0]
    assert read_manifest(pure / "out").complete


def test_two_runs_at_once(project, tmp_path):
    file = pipeline(project, TWO_VARIANTS)
    outputs = [tmp_path / "a", tmp_path / "a", tmp_path / "b"]
    runs = [
        subprocess.Popen(command("build", file, "--output", o), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for o in outputs
    ]
    assert [run.wait() for run in runs] == [0, 0, 0]
    first, second = read_manifest(tmp_path / "a"), read_manifest(tmp_path / "b")
    assert first.altered_files(tmp_path / "a") == second.altered_files(tmp_path / "b") == []
    assert [file.sha256 for file in first.files] == [file.sha256 for file in second.files]


def test_cells_add_up_in_one_folder_and_other_files_are_left_alone(pure):
    file = pipeline(pure, TWO_PURE)
    write(pure, {"out/mine-1.0-py3-none-any.whl": "mine"})
    arguments = ["build", file, "--output", pure / "out"]
    assert not cli_json(*arguments, "--variant", "cpu")["complete"]
    assert "neither checked nor published: mine-1.0" in cli(*arguments, "--variant", "other").stdout
    assert read_manifest(pure / "out").complete
    assert len(list((pure / "out").glob("*.whl"))) == 3
    assert "holds the project" in cli("build", file, "--output", pure, status=2).stderr
    assert "holds source files, such as demo.py" in cli("build", file, "--output", pure / "src", status=2).stderr
