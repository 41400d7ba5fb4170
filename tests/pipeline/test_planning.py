import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import shipway
from shipway.pipeline.versions import check_tag, nuget_version
from support import ROOT, cli, cli_json, pipeline, write

pytestmark = pytest.mark.quick


def ids(file):
    return [cell.id for cell in shipway.plan(file).cells if cell.kind == "wheel"]


def test_the_samples_plan():
    plan = cli_json("plan", ROOT / "pipelines" / "relwithdebinfo.yml")
    cells = {cell["id"]: cell for cell in plan["cells"]}
    gpu = cells["gpu-linux-x86_64-cp311"]
    assert (gpu["kind"], gpu["variant"], gpu["platform"], gpu["name"]) == ("wheel", "gpu", "linux-x86_64", "sample-gpu")
    assert gpu["flags"]["cc"] == ["-O2", "-g", "-DNDEBUG"]
    assert {"-DCMAKE_BUILD_TYPE=RelWithDebInfo", "-DSAMPLE_CUDA=ON"} <= set(gpu["flags"]["cmake"])
    assert cells["nuget-managed"]["flags"]["dotnet"][:4] == [
        "-c",
        "Release",
        "-p:Optimize=true",
        "-p:DebugType=portable",
    ]
    assert [cell["name"] for cell in plan["cells"] if cell["kind"] == "nuget"] == [
        "Sample.Managed",
        "Sample",
        "Sample.Gpu",
    ]
    assert len(cells) == 11
    assert all(cell["builder"] or cell["unavailable"] for cell in plan["cells"])
    assert [(s["variant"], s["platform"], s["reason"]) for s in plan["skipped"]] == [
        ("gpu", "macos-arm64", "CUDA has no macOS runtime")
    ]


def test_the_samples_pipelines_differ_only_in_their_configuration_and_profile():
    release, other = ((ROOT / "pipelines" / name).read_text("utf-8") for name in ("release.yml", "relwithdebinfo.yml"))
    release = re.sub(r"(?m)^(pgo|benchmarks): .*\n", "", release)
    assert release.replace("configuration: Release", "configuration: RelWithDebInfo") == other != release


@pytest.mark.parametrize(
    ("abi", "expected"),
    [
        ("auto", ["cpu-linux-x86_64-cp39", "cpu-linux-x86_64-cp312", "cpu-linux-x86_64-cp314t"]),
        ("abi3", ["cpu-linux-x86_64-cp39", "cpu-linux-x86_64-cp314t"]),
        ("none", ["cpu-linux-x86_64-py3"]),
        ("pure", ["cpu-any-py3"]),
    ],
)
def test_the_abi_decides_how_many_cells_there_are(tmp_path, abi, expected):
    assert ids(pipeline(tmp_path, f"abi: {abi}\npython: [3.14t, 3.12, 3.9]\nplatforms: linux-x86_64")) == expected


def test_exclusions_and_overrides(tmp_path):
    text = """
    python: [3.11, 3.12]
    platforms: [musllinux-x86_64, windows-arm64]
    environment: {A: all, B: all}
    exclude: {platform: windows-*, python: 3.11, reason: no runner}
    overrides:
      - {platform: windows-*, environment: {A: windows}, runner: mine}
      - {python: 3.12, environment: {B: null}, builder: cross}
    """
    plan = shipway.plan(pipeline(tmp_path, text))
    assert [(cell.environment, cell.requested_builder, cell.runner) for cell in plan.cells[:3]] == [
        ({"A": "all", "B": "all"}, "auto", None),
        ({"A": "all"}, "cross", None),
        ({"A": "windows"}, "cross", ("mine",)),
    ]
    assert plan.skipped == (shipway.Skipped("cpu", "windows-arm64", "no runner", "3.11"),)


def test_each_accelerator_is_planned_where_it_runs(tmp_path):
    text = """
    python: 3.12
    platforms: [linux-x86_64, macos-arm64]
    variants: {cu12: {accelerator: cuda, cuda: 12.9}, cu13: {accelerator: cuda}, metal: {accelerator: metal}}
    """
    expected = ["cu12-linux-x86_64-cp312", "cu13-linux-x86_64-cp312", "metal-macos-arm64-cp312"]
    assert ids(pipeline(tmp_path, text)) == expected


def test_a_plan_with_no_cell_does_not_pass(tmp_path):
    file = pipeline(tmp_path, "platforms: macos-arm64\nvariants: {gpu: {accelerator: cuda}}")
    assert "CUDA has no macOS runtime" in cli("plan", file, status=3).stdout
    cli("build", file, "--output", tmp_path / "dist", status=3)


def test_a_dotnet_project_that_declares_the_configuration_is_built_under_it(tmp_path):
    declared = "<Configurations>Debug;Release;RelWithDebInfo</Configurations>"
    write(tmp_path, {"X.csproj": f"<Project><PropertyGroup>{declared}</PropertyGroup></Project>"})
    plan = shipway.plan(pipeline(tmp_path, "dotnet: {project: X.csproj}", "RelWithDebInfo"))
    assert plan.flags(plan.cells[-1])["dotnet"][:3] == ["-c", "RelWithDebInfo", "-p:Optimize=true"]


@pytest.mark.parametrize(
    ("python", "nuget"),
    [
        ("1.2.0rc1", "1.2.0-rc.1"),
        ("2", "2.0.0"),
        ("1.2.3.0", "1.2.3"),
        ("1.2.3.4b2", "1.2.3.4-beta.2"),
        ("1.3rc2.dev4+g1a2b3c4.d20260101", "1.3.0-0.snapshot"),
        ("1.2+3.g1a2b3c4.dirty", "1.2.0-0.snapshot"),
    ],
)
def test_versions_map_to_nuget(python, nuget):
    assert nuget_version(python) == nuget


def semver_key(version):
    numbers, _, label = version.partition("-")
    parts = [(0, int(part), "") if part.isdigit() else (1, 0, part) for part in label.split(".")]
    return [int(number) for number in numbers.split(".")], not label, parts


VERSIONS = st.from_regex(r"[0-2]\.[0-2](\.[0-2])?((a|b|rc|\.dev)1?[0-2])?", fullmatch=True)


@given(VERSIONS, VERSIONS)
def test_the_mapping_keeps_the_order(one, other):
    assert (Version(one) < Version(other)) == (semver_key(nuget_version(one)) < semver_key(nuget_version(other)))


def test_a_tag_has_to_agree_with_the_version():
    check_tag("refs/tags/v1.2.0-rc.1", "v*", "1.2.0rc1")
    for tag in ("v1.2.1", "v1.2.0rc1", "very-new"):
        with pytest.raises(shipway.ShipwayError, match=r"It should be v1\.2\.0"):
            check_tag(tag, "v*", "1.2.0")


@pytest.mark.parametrize("version", ["1.2.0", None])
def test_another_pipelines_tag_does_not_publish_this_one(version):
    check_tag("core-v1.2.0", "core-v*", version)
    for tag in ("1.2.0", "v1.2.0", "tools-v1.2.0"):
        with pytest.raises(shipway.ShipwayError, match="is not one that publishes this pipeline"):
            check_tag(tag, "core-v*", version)


@pytest.mark.parametrize(
    ("backend", "tool", "expected"),
    [
        ("setuptools.build_meta", "cc", ["-O3", "-DNDEBUG", "-fwrapv"]),
        ("mesonpy", "meson", ["-Dbuildtype=release", "-Db_ndebug=true", "--vsenv"]),
        (
            "maturin",
            "cargo",
            ["--profile", "release", "CARGO_PROFILE_RELEASE_OPT_LEVEL=3", "CARGO_PROFILE_RELEASE_DEBUG=false"],
        ),
        ("scikit_build_core.build", "msvc", []),
    ],
)
def test_a_plans_flags_are_those_of_the_recipe(tmp_path, backend, tool, expected):
    write(tmp_path, {"pyproject.toml": f'[build-system]\nbuild-backend = "{backend}"\n[project]\nname = "demo"'})
    plan = shipway.plan(pipeline(tmp_path, "platforms: windows-x86_64"))
    assert plan.flags(plan.cells[0])[tool] == expected
