import json
import shutil

import pytest

from support import cli, cli_json, pipeline, pure_project

pytestmark = pytest.mark.xdist_group("collecting")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collecting")
    file = pipeline(
        pure_project(folder / "project"), "abi: pure\nsdist: false\nvariants: {cpu: {}, other: {name: demo-other}}"
    )
    for variant in ("cpu", "other"):
        cli("build", file, "--variant", variant, "--output", folder / "parts" / variant)
    return folder / "parts"


@pytest.fixture
def parts(built, tmp_path):
    return shutil.copytree(built, tmp_path / "parts")


def refusal(*folders, status=1):
    return cli("collect", *folders, "--output", folders[0].parent / "all", status=status).output


def test_the_parts_make_a_whole(parts, tmp_path):
    assert cli_json("collect", parts, "--output", tmp_path / "all")["complete"]


def test_a_missing_cell_is_named(parts):
    assert "Nothing fills the cell other-" in " ".join(refusal(parts / "cpu").split())


def test_a_doubled_cell(parts):
    assert "is doubled" in refusal(parts / "cpu", shutil.copytree(parts / "cpu", parts / "again"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: {"source": m["source"] | {"revision": "abc"}}, "another source revision"),
        (lambda m: {"source": m["source"] | {"digest": "abc"}}, "other source files"),
        (
            lambda m: {"pipeline": json.loads(json.dumps(m["pipeline"]).replace('"Release"', '"MinSizeRel"'))},
            "another plan",
        ),
        (lambda m: {"plan": m["plan"] | {"cells": m["plan"]["cells"][1:]}}, "another plan"),
    ],
)
def test_another_release(parts, change, cause):
    file = parts / "other" / "manifest.json"
    manifest = json.loads(file.read_bytes())
    file.write_text(json.dumps(manifest | change(manifest)))
    assert cause in refusal(parts)


def test_an_altered_file(parts):
    next(parts.glob("cpu/*.whl")).write_bytes(b"altered")
    assert "has changed since it was built" in refusal(parts / "cpu")


def test_a_folder_that_does_not_exist(parts):
    assert "is not a folder" in refusal(parts / "out", status=2)
