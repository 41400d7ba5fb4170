import json

import pytest

import shipway
from shipway.errors import UsageError
from shipway.release.manifest import StoredPlan, read_manifest
from support import ROOT, write

pytestmark = pytest.mark.quick


@pytest.fixture
def stored():
    return json.loads((ROOT / "tests" / "stored" / "schema-1" / "manifest.json").read_bytes())


def read(folder, document):
    return read_manifest(write(folder, {"manifest.json": json.dumps(document)}))


def test_the_stored_plan_is_the_truth_whatever_the_pipeline_would_give_now(tmp_path, stored):
    del stored["plan"]["cells"][1:]
    stored["plan"]["cells"][0] |= {"id": "named-otherwise", "flags": {"cc": ["-O9"]}}
    cells = [{"cuda": None, "builds_against": [], "build_from": None} | cell for cell in stored["plan"]["cells"]]
    assert read(tmp_path, stored).expanded().to_json() == stored["plan"] | {"cells": cells}


def test_a_plan_is_stored_whole():
    plan = shipway.plan(ROOT / "pipelines" / "release.yml")
    restored = StoredPlan.of(plan).restored(plan.release)
    assert (restored, list(map(type, restored.cells))) == (plan, list(map(type, plan.cells)))
    assert shipway.Cell(**vars(plan.cells[0])) == plan.cells[0]


@pytest.mark.parametrize("kind", ["signature", "conda"])
def test_a_wheel_cannot_pass_for_another_kind(tmp_path, stored, kind):
    stored["files"][0]["kind"] = kind
    with pytest.raises(UsageError, match=f'is not a file of the kind "{kind}"'):
        read(tmp_path, stored)


def test_a_cell_of_an_unknown_kind_is_an_error(tmp_path, stored):
    stored["plan"]["cells"][0]["kind"] = "conda"
    with pytest.raises(UsageError, match='does not know the kind "conda"'):
        read(tmp_path, stored)
