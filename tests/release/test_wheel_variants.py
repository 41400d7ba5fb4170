"""Wheel variants, from the pipeline to the real uv and pip."""

import json
import os
import shutil
import sys

import pytest
from uv import find_uv_bin

import shipway
from shipway.errors import PipelineError
from shipway.pipeline import labels, wheel_variants
from shipway.pipeline.wheel_variants import MachineNeeds, document_for
from shipway.release.publishing.rehearsal import web_server
from support import (
    ROOT,
    SOURCES,
    cli,
    cli_json,
    device_code,
    embedding,
    findings,
    library,
    members,
    pipeline,
    run,
    setuptools_project,
    wheel,
)

NUMERIC = (SOURCES / "numeric.c").read_text(encoding="utf-8")
GPU = "accelerator: cuda, architectures: [80, 90a]"
PLAIN = "sdist: false\ntrials: []\nplatforms: linux-x86_64\n"


def labelled(folder, files, needs, label="own", document=None):
    files = files | {"demo-1.0.dist-info/variant.json": document or document_for(label, needs)}
    file = wheel(folder, files, "linux_x86_64", python="py3-none")
    return file.rename(file.with_name(f"{file.stem}-{label}.whl"))


def installed(url, folder, name, options=(), variables=None):
    """Return the label of the wheel that the real uv installs, or None for the plain one."""
    shutil.rmtree(folder, ignore_errors=True)
    own = [*wheel_variants.UV_OPTION.split(), "--no-config", "--no-cache", "--python", sys.executable, *options]
    run(
        find_uv_bin(),
        "pip",
        "install",
        *own,
        "--index-url",
        url,
        "--target",
        folder,
        name,
        env=os.environ | (variables or {}),
    )
    return next((min(json.loads(file.read_bytes())["variants"]) for file in folder.glob("*/variant.json")), None)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("a-1-py3-none-any.whl", None),
        ("a-1-2-py3-none-any.whl", None),
        ("a-1-cp311-abi3-linux_x86_64-cu12.9.whl", "cu12.9"),
        ("a-1-2b-py3-none-any-3.whl", "3"),
    ],
)
def test_a_label_is_told_from_a_build_tag(name, label):
    assert wheel_variants.label_of(name) == label
    assert wheel_variants.parse_wheel_name(name)[0] == "a"


@pytest.mark.quick
def test_the_properties_follow_from_the_settings(tmp_path):
    variants = f"""
platforms: [linux-x86_64, macos-arm64]
variants:
  cpu: {{}}
  v3: {{label: v3, baseline: x86-64-v3}}
  old: {{label: old, cuda: "12.6", {GPU}}}
  gpu: {{cuda: "12.9", baseline: x86-64-v3, {GPU}}}
  new: {{label: new, copy-of: gpu}}
"""
    plan = shipway.plan(pipeline(tmp_path, variants))
    cells = {cell.variant: cell for cell in plan.cells if cell.variant in ("v3", "old", "new")}
    assert {(cell.name, cell.platform) for cell in cells.values()} == {("demo", "linux-x86_64")}
    documents = [document_for(name, labels.needs_of(plan.release, cell)) for name, cell in cells.items()]
    gpus = ["80_real", "90_real"]
    assert json.loads(wheel_variants.merged(documents))["variants"] == {
        "v3": {"x86_64": {"level": ["v3"]}},
        "old": {"nvidia": {"cuda_version_lower_bound": ["12.0"], "sm_arch": gpus}},
        "new": {"nvidia": {"cuda_version_lower_bound": ["12.9"], "sm_arch": gpus}, "x86_64": {"level": ["v3"]}},
    }


@pytest.mark.quick
@pytest.mark.parametrize(
    ("variants", "words"),
    [
        ("{v3: {label: v3, baseline: x86-64-v3}}", "without a label"),
        ("{cpu: {}, b: {label: b}}", "installers choose only by"),
        ("{cpu: {}, b: {label: b, accelerator: cuda}}", "installers choose only by"),
        ("{cpu: {}, b: {label: b, accelerator: rocm, architectures: gfx90a}}", "installers choose only by"),
        ("{cpu: {}, b: {label: B}}", "is not a label"),
        ("{cpu: {}, b: {copy-of: cpu, name: b, cmake: {A: 1}}}", "a copy can set only"),
        ("{b: {copy-of: cpu, name: b}, cpu: {}}", "earlier variant"),
        ("{cpu: {}, a: {label: a, baseline: x86-64-v3}, b: {label: a, baseline: x86-64-v4}}", "would both be named"),
    ],
)
def test_a_label_that_cannot_work_is_refused(tmp_path, variants, words):
    with pytest.raises(PipelineError, match=words):
        shipway.load(pipeline(tmp_path, f"{PLAIN}variants: {variants}"))


@pytest.mark.quick
@pytest.mark.parametrize("document", [b"[]", b"{", document_for("other", MachineNeeds())])
def test_a_wheel_has_to_describe_its_own_label(tmp_path, document):
    (finding,) = findings(labelled(tmp_path, {"demo.py": ""}, None, document=document), "variant-properties")
    assert "variant.json" in finding.message


def test_the_gate_holds_the_properties_against_the_bytes(tmp_path):
    gpu = {"demo/gpu.so": library(tmp_path / "gpu.so", embedding(device_code(tmp_path / "k.fatbin")))}
    honest = labelled(tmp_path / "a", gpu, MachineNeeds(None, "99.0", ("80", "86")))
    assert shipway.check(honest).ok
    boastful = labelled(tmp_path / "b", gpu, MachineNeeds(None, "11.0", ("80", "90")))
    assert [finding.detail[:24] for finding in findings(boastful, "variant-properties")] == [
        "It needs a driver for CU",
        "It has no code for the G",
    ]
    wide = {"demo/wide.so": library(tmp_path / "wide.so", NUMERIC, ["-O2", "-march=x86_64_v3", "-rtlib=none"])}
    assert not findings(labelled(tmp_path / "c", wide, MachineNeeds("x86-64-v3")), "cpu-baseline")
    (finding,) = findings(labelled(tmp_path / "d", wide, MachineNeeds()), "variant-properties")
    assert "needs x86-64-v3" in finding.detail


def test_the_sample_goes_out_both_ways_and_each_machine_gets_its_wheel(sample_toolchains, tmp_path):
    shutil.copytree(ROOT / "packaging", tmp_path / "packaging")
    shutil.copytree(ROOT / "pipelines", tmp_path / "pipelines")
    file = tmp_path / "pipelines" / "test.yml"
    file.write_text(
        "extends: variants.yml\nsdist: false\ntrials: [clean]\npublish: {pypi: {repository: ./usual}}", "utf-8"
    )
    result = cli_json("release", file, cwd=tmp_path)
    assert [row[1:2] + row[3:] for row in result["choices"]] == [
        ["x86-64-v2", "none", "the plain wheel"],
        ["x86-64-v3", "none", "v3"],
        *([level, gpu, "cuda"] for gpu in ("80", "90") for level in ("x86-64-v2", "x86-64-v3")),
    ]
    assert result["install"][-1].startswith('uv pip install --preview-features wheel-variants "sample==1.2.0"')
    assert sorted(file.parent.name for file in tmp_path.glob("usual/*/*.whl")) == ["sample", "sample-gpu"]
    named, copy = (members(next(tmp_path.glob(f"dist/{pattern}"))) for pattern in ("sample_gpu*", "*-cuda.whl"))
    assert named["sample/libsamplecore.so"] == copy["sample/libsamplecore.so"]

    driver = result["choices"][-1][2]
    with web_server(tmp_path / "site") as url:
        run(sys.executable, "-m", "pip", "--isolated", "install", "-i", url, "--target", tmp_path / "pip", "sample")
        assert not list(tmp_path.glob("pip/*/variant.json"))
        # The machines that a rehearsal describes get what uv's own provider chooses for such a GPU.
        for version, gpu in ((driver, 86), (driver, 120), ("11.8", 80)):
            forced = {"CUDA_DRIVER_VERSION": version, "SM_ARCH": f"{gpu // 10}.{gpu % 10}"}
            forced = {f"NV_VARIANT_PROVIDER_FORCE_{name}": value for name, value in forced.items()}
            (target := tmp_path / "machine.toml").write_text(wheel_variants.target_file("v2", version, gpu, [driver]))
            described = installed(url, tmp_path / "uv", "sample", [f"--variants-target={target}"])
            assert (
                (described == "cuda")
                == (installed(url, tmp_path / "uv", "sample", (), forced) == "cuda")
                == (gpu == 86)
            )


def test_a_variant_is_added_to_a_release_and_withdrawn_with_it(tmp_path):
    text = (
        PLAIN + "publish: {pypi: {repository: ./site}}\nvariants:\n  cpu: {}\n  v3: {label: v3, baseline: x86-64-v3}\n"
    )
    folder = setuptools_project(tmp_path / "project")
    file = pipeline(folder, text)
    cli("release", file, cwd=folder)
    file = pipeline(folder, text + "  v4: {label: v4, baseline: x86-64-v4}\n")
    cli("release", file, "--only-missing", cwd=folder)
    assert list(json.loads((folder / "site/demo/demo-1.0-variants.json").read_bytes())["variants"]) == ["v3", "v4"]
    cli("yank", file, "1.0", "--reason", "test", "--yes", cwd=folder)
    page = (folder / "site/demo/index.html").read_text(encoding="utf-8")
    assert (page.count("data-yanked"), page.count(">demo-1.0-variants.json<")) == (3, 1)

    twin = pipeline(folder, text + "  twin: {label: twin, copy-of: v3}\n")
    assert "no machine gets" in cli("release", twin, "--dry-run", "-o", "twin", cwd=folder, status=1).stderr
    refused = cli("publish", "dist", "--repository-url", "http://127.0.0.1:9/", "--dry-run", cwd=folder, status=1)
    assert "only a static index can take a wheel variant" in refused.stderr
