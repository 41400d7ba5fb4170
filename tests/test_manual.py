import re

import pytest

import shipway
from shipway.ci.feasibility import refuse_what_must_fail
from support import ROOT, cli, write

pytestmark = pytest.mark.quick
RECIPES = dict(re.findall(r"(?s)## (\S+)\n.*?```yaml\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text("utf-8")))


@pytest.mark.parametrize(
    ("name", "wheels"),
    [
        ("cuvec", 9),
        ("argon2-cffi-bindings", 25),
        ("pyyaml", 9),
        ("llama-cpp-python", 1),
        ("xgboost", 8),
        ("torch-scatter", 6),
    ],
)
def test_each_recipe_plans_and_can_run_on_hosted_runners(tmp_path, name, wheels):
    write(tmp_path, {"pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"', "release.yml": RECIPES[name]})
    pipeline = shipway.load(tmp_path / "release.yml")
    refuse_what_must_fail(pipeline, "github")
    assert sum(cell.kind == "wheel" for cell in shipway.plan(pipeline).cells) == wheels


def test_flash_attentions_whole_matrix_is_short_and_gets_a_workflow(tmp_path):
    file = write(tmp_path, {"setup.py": "import torch", "release.yml": RECIPES["flash-attn"]}) / "release.yml"
    assert len(RECIPES["flash-attn"].splitlines()) <= 25
    assert len(shipway.plan(file).cells) == (9 * 2 - 1) * 4
    shown = cli("plan", file).stdout
    assert len(shown.splitlines()) < 35
    assert "68 installations of torch" in shown
    assert "--trials" in cli("ci", file, "--provider", "github", "-o", "-").stdout
    assert cli("plan", file, "--matrix", "github").stdout.count('"cells"') == 68


def test_the_workflow_that_the_manual_translates_is_generated(tmp_path):
    manual = (ROOT / "docs" / "ci.md").read_text("utf-8")
    text = re.search(r"(?s)## A hand-written workflow.*?```yaml\n(.*?)```", manual)[1]
    write(tmp_path, {"pyproject.toml": '[project]\nname = "a"\nversion = "1"', "release.yml": text})
    workflow = cli("ci", tmp_path / "release.yml", "--provider", "github", "-o", "-").stdout
    assert 'name: "release-pypi"' in workflow
    assert "id-token: write" in workflow


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
            anchor
        )
