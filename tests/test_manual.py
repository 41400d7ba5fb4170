import re

import pytest

import shipway
from shipway.ci.feasibility import refuse_what_must_fail
from support import ROOT, write

pytestmark = pytest.mark.quick
RECIPES = dict(re.findall(r"(?s)## (\S+)\n.*?```yaml\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text("utf-8")))


@pytest.mark.parametrize(
    ("name", "wheels"),
    [("cuvec", 9), ("argon2-cffi-bindings", 25), ("pyyaml", 9), ("llama-cpp-python", 1), ("xgboost", 8)],
)
def test_each_recipe_plans_and_can_run_on_hosted_runners(tmp_path, name, wheels):
    write(tmp_path, {"pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"', "release.yml": RECIPES[name]})
    pipeline = shipway.load(tmp_path / "release.yml")
    refuse_what_must_fail(pipeline, "github")
    assert sum(cell.kind == "wheel" for cell in shipway.plan(pipeline).cells) == wheels
