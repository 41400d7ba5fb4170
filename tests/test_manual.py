import json
import re
import textwrap

import pytest
import yaml

import shipway
from shipway.ci.feasibility import refuse_what_must_fail
from support import ROOT, cli, write

pytestmark = pytest.mark.quick
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = {
    f"{page.name}:{page.read_text('utf-8').count(chr(10), 0, found.start()) + 1}": textwrap.dedent(found[1])
    for page in PAGES
    for found in re.finditer(r"(?s)```yaml\n(.*?)```", page.read_text("utf-8"))
}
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
        ("charset-normalizer", 49),
        ("python-soxr", 20),
        ("bitsandbytes", 4),
        ("onnxruntime-genai", 9),
    ],
)
def test_each_recipe_plans_and_can_run_on_hosted_runners(tmp_path, name, wheels):
    write(tmp_path, {"pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"', "release.yml": RECIPES[name]})
    write(tmp_path, {"VERSION_INFO": "1"})
    pipeline = shipway.load(tmp_path / "release.yml")
    refuse_what_must_fail(pipeline, "github")
    assert sum(cell.kind == "wheel" for cell in shipway.plan(pipeline).cells) == wheels


def test_flash_attentions_whole_matrix_is_short_and_gets_a_workflow(tmp_path):
    file = (
        write(tmp_path, {"setup.py": "import torch", "release.yml": RECIPES["flash-attn"].replace("COMMIT", "0" * 40)})
        / "release.yml"
    )
    assert len(RECIPES["flash-attn"].splitlines()) <= 25
    assert len(shipway.plan(file).cells) == (9 * 2 - 1) * 4
    shown = cli("plan", file).stdout
    assert len(shown.splitlines()) < 35
    assert "68 installations of torch" in shown
    assert "--trials" in cli("ci", file, "--provider", "github", "-o", "-").stdout
    assert cli("plan", file, "--matrix", "github").stdout.count('"cells"') == 68


def test_the_workflow_that_the_manual_translates_is_generated(tmp_path):
    manual = (ROOT / "docs" / "how-to" / "move-from-cibuildwheel.md").read_text("utf-8")
    text = re.search(r"(?s)## An example.*?```yaml\n(.*?)```", manual)[1].replace("COMMIT", "0" * 40)
    write(tmp_path, {"pyproject.toml": '[project]\nname = "a"\nversion = "1"', "release.yml": text})
    workflow = cli("ci", tmp_path / "release.yml", "--provider", "github", "-o", "-").stdout
    assert 'name: "release-pypi"' in workflow
    assert "id-token: write" in workflow


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
            anchor
        )


def files_named_by(settings):
    """Return a stub for each file or folder that the settings need to exist."""
    project = '[project]\nname = "{}"\nversion = "1.0"\n'
    files = {"pyproject.toml": project.format("demo"), "release.yml": "configuration: Release\n"}
    for number, table in enumerate([settings, *(settings.get("variants") or {}).values()]):
        if table and table.get("project"):
            files[f"{table['project']}/pyproject.toml"] = project.format(f"other{number}")
    for path in re.findall(r'"([^"]+\.csproj)"', json.dumps(settings, default=str)):
        files[path] = '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><Version>1.0</Version></PropertyGroup></Project>'
    if "version-file" in settings:
        files[settings["version-file"]] = "1.0"
    dotnet = settings.get("dotnet") or {}
    if "version" in dotnet:
        del files["pyproject.toml"]
    for key, name, text in (("cmake", "CMakeLists.txt", ""), ("cargo", "Cargo.toml", '[package]\nname = "demo"\n')):
        if key in dotnet:
            files[f"{dotnet[key]}/{name}"] = text
    return files


@pytest.mark.parametrize("place", EXAMPLES)
def test_every_yaml_example_loads(tmp_path, place):
    example = yaml.safe_load(EXAMPLES[place])
    if isinstance(example, list):
        assert all("run" in step or "uses" in step for step in example), "a list has to be a workflow's steps"
        return
    usual = {"configuration": "Release", "python": '["3.10", "3.12", "3.13"]'}
    usual["platforms"] = "[linux-x86_64, linux-aarch64, windows-x86_64, windows-arm64, macos-arm64]"
    if "pyproject.toml" not in files_named_by(example):
        del usual["python"]
    text = "".join(f"{key}: {value}\n" for key, value in usual.items() if key not in example) + EXAMPLES[place]
    write(tmp_path, files_named_by(example) | {"example.yml": text})
    assert shipway.plan(tmp_path / "example.yml").cells


def test_the_reference_has_every_setting():
    schema = json.loads((ROOT / "docs" / "pipeline.schema.json").read_bytes())
    reference = (ROOT / "docs" / "pipeline.md").read_text("utf-8")
    named = {word for code in re.findall(r"`([^`\n]+)`", reference) for word in re.split(r"[^\w-]+", code)}
    settings = {name for table in (schema, *schema["$defs"].values()) for name in table.get("properties", ())}
    assert settings - named == set()


def test_each_setting_has_a_default_and_an_example():
    reference = (ROOT / "docs" / "pipeline.md").read_text("utf-8")
    sections = re.findall(r"(?ms)^### (`.*?)\n(.*?)(?=^##|\Z)", reference)
    assert len(sections) > 60
    assert [name for name, text in sections if not re.search(r"(?s)(Default:|required).*```yaml", text)] == []


@pytest.mark.parametrize(
    "command",
    re.findall(r"(?m)^\| `([a-z][a-z-]*)[ `]", (ROOT / "docs/commands.md").read_text("utf-8").partition("## Exit")[0]),
)
def test_the_help_of_each_command_has_an_example(command):
    assert re.search(rf"(?s)Example.*shipway\s+{command}\b", cli(command, "--help").stdout)
