import json

import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import shipway
from shipway.pipeline.schema import pipeline_schema
from support import ROOT, cli, pipeline, write

pytestmark = pytest.mark.quick

CLEAN = """\
python: ["3.10", "3.11"]
platforms: [linux-x86_64]
variants:
  cpu: {}
  gpu: {accelerator: cuda, architectures: ["80"], cmake: {CUDA: "ON", LEVEL: "010"}}
"""
TYPED = """\
x-shared: &shared {accelerator: CUDA, architectures: sm_80}
python: [3.10, 3.11]   # a comment
platforms: Linux-x86_64
dotnet:
variants:
  cpu:
  gpu:
    <<: *shared
    cmake: {CUDA: ON, LEVEL: 010}
"""


def fault(file):
    with pytest.raises(shipway.PipelineError) as caught:
        shipway.load(file)
    return str(caught.value).removeprefix(str(file))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_yaml_as_people_type_and_save_it(tmp_path, encoding, newline):
    expected = shipway.plan(pipeline(tmp_path, CLEAN))
    file = tmp_path / "typed.yml"
    file.write_bytes(f"---\nconfiguration: release\n{TYPED}".replace("\n", newline).encode(encoding))
    plan = shipway.plan(file)
    assert plan.cells == expected.cells
    assert plan.cells[2].python == "3.10"
    assert plan.cells[2].cmake == {"CMAKE_CUDA_ARCHITECTURES": "80", "CUDA": "ON", "LEVEL": "010"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("platfroms: [linux-x86_64]", ':2:1: unknown key "platfroms". Did you mean "platforms"?'),
        ("platforms: [linux-x86_64, macos-arm]", ':2:27: unknown platform "macos-arm". Did you mean "macos-arm64"?'),
        ("variants:\n  gpu: {acelerator: cuda}", ':3:9: unknown key "acelerator". Did you mean "accelerator"?'),
        ("exclude: {variant: cpuu}", ':2:20: unknown variant "cpuu". Did you mean "cpu"?'),
        ("python: 3.11\npython: 3.12", ':3:1: the key "python" is repeated (first on line 2)'),
        ("python: 3.1", ':2:9: "3.1" is not a Python version'),
        ("python:\u00a03.11", ":2:8: this is a no-break space"),
        ("schema: 2", ":2:9: this shipway reads schema 1, not 2"),
        ("variants:\n\tcpu: {}", ":3:1: invalid YAML"),
        ("variants: {GPU: {}}", ':2:12: "GPU" is not a variant name'),
        ("variants: {a: {}, b: {}}", ':2:22: the variants "a" and "b" would both be named "demo"'),
        ("cmake: {CMAKE_BUILD_TYPE: Debug}", ':2:8: CMAKE_BUILD_TYPE comes from "configuration"'),
        ("smoke: {run: a && b}", ":2:14: commands run without a shell"),
        ("waivers: {rule: native-exports, reason: x}", ':2:10: a "native-exports" waiver has to name symbols'),
        ("waivers: {rule: cpu-only, reason: x, expires: 01/02/2027}", ':2:47: write the date "01/02/2027" as year'),
        ("waivers: {rule: cpu-only}", ':2:10: "reason" is required'),
        ("publish: {pypi: {repository: 'http://me:pw@localhost/'}}", ":2:30: an address cannot hold credentials"),
        ("project: nowhere", ":2:10: "),
        ("x-a: &a [*a]", ":2:6: values are nested deeper"),
        ("---\npython: 3.11", ":3:1: a second YAML document"),
    ],
)
def test_errors_give_the_place_and_the_cause(tmp_path, text, expected):
    assert fault(pipeline(tmp_path, text)).startswith(expected)


def test_a_misspelt_configuration_gets_the_nearest_word(tmp_path):
    done = cli("plan", pipeline(tmp_path, configuration="RelWithDebug"), status=2)
    assert done.stderr.endswith(':1:16: unknown configuration "RelWithDebug". Did you mean "RelWithDebInfo"?\n')


def test_another_encoding_is_named_as_the_cause(tmp_path):
    file = pipeline(tmp_path)
    file.write_bytes("configuration: Release\n# café\n".encode("cp1252"))
    assert fault(file).startswith(":2:1: this is not UTF-8")


def test_extends_merges_mappings_and_replaces_the_rest(tmp_path):
    base = "project: ../code\nconfiguration: Debug\npython: [3.11, 3.12]\nvariants: {cpu: {cmake: {A: 1, B: 2, C: 3}}}"
    top = (
        "extends: ..\\..\\shared\\base.yml\nconfiguration: Release\npython: 3.13\nvariants: {cpu: {cmake: {B: 5, C: }}}"
    )
    write(tmp_path, {"shared/base.yml": base, "a/b/top.yml": top, "code/pyproject.toml": "[project]\nname='x'"})
    wheel, _ = shipway.plan(tmp_path / "a/b/top.yml").cells
    assert (wheel.name, wheel.configuration, wheel.python, wheel.cmake) == (
        "x",
        "Release",
        "3.13",
        {"A": "1", "B": "5"},
    )


def test_a_fault_in_a_base_is_reported_in_the_base(tmp_path):
    write(tmp_path, {"base.yml": "abi: abi4"})
    assert 'base.yml:1:6: unknown abi "abi4"' in fault(pipeline(tmp_path, "extends: base.yml"))


def test_a_cycle_of_extends_is_an_error(tmp_path):
    write(tmp_path, {"base.yml": "extends: release.yml"})
    assert "cycle: release.yml -> base.yml -> release.yml" in fault(pipeline(tmp_path, "extends: base.yml"))


def test_alias_expansion_is_limited(tmp_path):
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 15)]
    assert "limit of 100,000 values" in fault(pipeline(tmp_path, "\n".join(["x-0: &a0 x", *levels])))


def test_a_version_that_nuget_cannot_express_is_refused_before_building(tmp_path):
    write(tmp_path, {"pyproject.toml": "[project]\nname='x'\nversion='1.0.post1'", "X.csproj": "<Project/>"})
    assert "has a post-release" in fault(pipeline(tmp_path, "dotnet: {project: X.csproj}"))


KEYS = st.sampled_from([*sorted(pipeline_schema()["properties"]), "run", "with", "rule", "reason", "variant", "pypi"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=6) | st.sampled_from(["Release", "3.11", "cpu", "*"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_document_gives_a_plan_or_a_located_error(tmp_path, document):
    file = pipeline(tmp_path)
    file.write_text(yaml.safe_dump({"configuration": "Release"} | document), encoding="utf-8")
    try:
        assert shipway.plan(file).to_json()["schema"] == 1
    except shipway.PipelineError as error:
        assert str(error).startswith(f"{file}:")


def test_the_schema_for_editors_is_current_and_agrees_with_the_loader():
    schema = json.loads((ROOT / "docs" / "pipeline.schema.json").read_bytes())
    assert schema == pipeline_schema(), "run: python dev.py generate"
    validator = jsonschema.Draft202012Validator(schema)
    texts = [file.read_text(encoding="utf-8") for file in (ROOT / "pipelines").glob("*.yml")]
    for text in (*texts, f"configuration: release\n{TYPED}"):
        validator.validate(yaml.safe_load(text))
    for wrong in ({}, {"configuration": "Fast"}, {"configuration": "Release", "platfroms": []}):
        assert not validator.is_valid(wrong)
