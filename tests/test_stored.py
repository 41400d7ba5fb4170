"""What users stored with each released schema opens whole. The files in stored/ are never edited."""

import json
import shutil

import pytest

import shipway
from shipway.release.manifest import read_manifest
from support import ROOT, copy_sample

FOLDERS = sorted((ROOT / "tests" / "stored").iterdir())
pytestmark = [pytest.mark.quick, pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)]


def assert_kept(stored, now, where="manifest"):
    """A later release may add keys, and nothing else."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_kept(value, now[key], f"{where}.{key}")
    elif isinstance(stored, list):
        for index, (old, new) in enumerate(zip(stored, now, strict=True)):
            assert_kept(old, new, f"{where}[{index}]")
    else:
        assert stored == now, where


def stored_manifest(folder):
    return json.loads((folder / "manifest.json").read_bytes())


def test_the_manifest_loses_nothing_and_still_names_its_cells(folder):
    manifest = read_manifest(folder)
    assert_kept(stored_manifest(folder), manifest.model_dump(mode="json"))
    assert [cell.id for cell in manifest.expanded().cells] == [cell.id for cell in manifest.cells]


def test_the_pipeline_means_what_it_meant_when_that_manifest_was_written(folder, tmp_path):
    file = shutil.copy(folder / "pipeline.yml", copy_sample(tmp_path).parent)
    settings = shipway.load(file).release.settings.model_dump(mode="json")
    assert_kept(stored_manifest(folder)["pipeline"]["settings"], settings)
