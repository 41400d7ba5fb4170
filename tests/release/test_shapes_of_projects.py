"""Small projects in the shapes of public ones, each rehearsed."""

import json
import re

import pytest
from native_project import PROJECT

import shipway
from container_engine import IMAGES
from github_runner import Run
from support import (
    EXTENSION,
    THIS_PYTHON,
    THREE,
    archive,
    cli,
    cli_json,
    commit,
    device_code,
    embedding,
    members,
    need_linux,
    path_with_pythons,
    pipeline,
    smoke_results,
    wheel,
    with_true_record,
    write,
)

TWO_PYTHONS = "python: ['3.11', '3.12']\n"


@pytest.fixture(autouse=True)
def _compiler():
    need_linux("gcc")


def rehearse(file, **options):
    manifest = cli_json("release", file, "--dry-run", "--strict", "--output", file.parent / "dist", **options)
    return manifest, sorted("-".join(f["name"].split("-")[2:4]) for f in manifest["files"] if f["kind"] == "wheel")


def statuses(manifest):
    return {cell: [status for status, _ in results] for cell, results in smoke_results(manifest).items()}


def test_a_pure_wheel_beside_compiled_ones_is_tried_itself_and_has_lost_nothing(tmp_path):
    """This is the shape of charset_normalizer."""
    text = """
    variants:
      pure: {abi: pure}
      stable: {abi: abi3, environment: {BUILD: pkg/demo.so=demo.c, STABLE_FROM: "3.9", CFLAGS: -DANSWER=3}}
      cpu: {environment: {BUILD: pkg/demo.so=demo.c}}
    trials: [clean, sdist]
    smoke:
      - {variant: cpu, run: python -c "from pkg import demo; assert demo.answer() == 42"}
      - {variant: stable, run: python -c "from pkg import demo; assert demo.answer() == 3"}
      - {variant: pure, run: python -c "from pkg import demo; assert demo.answer() == 'slow'"}
    """
    file = pipeline(write(tmp_path, PROJECT | {"src/pkg/demo.py": "def answer(): return 'slow'"}), text)
    manifest, tags = rehearse(file)
    own = THIS_PYTHON.replace("3.", "cp3")
    assert tags == [f"{own}-{own}", "cp39-abi3", "py3-none"]
    assert list(statuses(manifest).values()) == [["passed"]] * 3
    wheels = sorted((tmp_path / "dist").glob("*.whl"))
    earlier = [archive(tmp_path / "earlier" / each.name, members(each)) for each in wheels]
    assert shipway.check(wheels, previous=earlier).findings == shipway.check(wheels).findings == ()


def test_older_pythons_have_their_own_wheels_beside_one_for_the_stable_abi(tmp_path):
    """This is the shape of python-soxr."""
    text = """abi: cp312-abi3
environment: {BUILD: pkg/demo.so=demo.c, STABLE_FROM: "3.12"}
sdist: false
trials: [clean]"""
    file = pipeline(write(tmp_path, PROJECT), TWO_PYTHONS + text)
    assert rehearse(file, env={"PATH": path_with_pythons("3.11", "3.12")})[1] == ["cp311-cp311", "cp312-abi3"]


MERGED = """
abi: none
sdist: false
trials: [clean]
variants:
  cpu: {merge: "sm*", environment: {BUILD: pkg/libcpu.so=cpu.c}}
  "sm{gpu}":
    matrix: {gpu: [80, 90]}
    accelerator: cuda
    architectures: "{gpu}"
    environment: {BUILD: "pkg/libsm{gpu}.so=sm{gpu}.c"}
smoke:
  run: python -c "import ctypes, pkg; ctypes.CDLL(pkg.__path__[0] + '/libsm90.so')"
  variant: sm90
"""


def test_several_builds_in_one_wheel_are_each_held_to_their_own_variant(tmp_path):
    """This is the shape of bitsandbytes."""
    kernels = {f"sm{n}.c": embedding(device_code(tmp_path / "a.fatbin", architectures=[n])) for n in ("80", "90")}
    file = pipeline(write(tmp_path / "project", PROJECT | kernels | {"cpu.c": THREE}), MERGED, "RelWithDebInfo")
    manifest, tags = rehearse(file)
    assert tags == ["py3-none"]
    assert list(statuses(manifest).values()) == [["passed"]]
    (merged,), (symbols,) = (list(file.parent.glob(f"dist/{name}")) for name in ("*.whl", "symbols/*"))
    whole = members(merged)
    record = "demo-1.0.dist-info/merged.json"
    assert json.loads(whole[record]) == {"sm80": ["pkg/libsm80.so"], "sm90": ["pkg/libsm90.so"]}
    assert len(members(symbols)) == 3
    cli("check", file.parent / "dist", "--pipeline", file)

    def errors(contents):
        changed = archive(tmp_path / merged.name, with_true_record(contents))
        found = shipway.check(changed, pipeline=file).findings
        return [(finding.rule, finding.variant) for finding in found if finding.severity == "error"]

    merged_elsewhere = {name: data for name, data in whole.items() if name != record}
    assert errors(merged_elsewhere) == []
    for contents in (whole, merged_elsewhere):
        assert errors(contents | {"pkg/libsm90.so": whole["pkg/libcpu.so"]}) == [("gpu-coverage", "sm90")]
    swapped = {"pkg/libsm80.so": whole["pkg/libsm90.so"], "pkg/libsm90.so": whole["pkg/libsm80.so"]}
    assert sorted(errors(whole | swapped)) == [("gpu-coverage", "sm80"), ("gpu-coverage", "sm90")]
    assert errors(whole | {"pkg/libcpu.so": whole["pkg/libsm80.so"]}) == [("cpu-only", "cpu")]


def test_a_merge_fails_if_two_builds_disagree_or_one_adds_nothing(tmp_path):
    text = """
    sdist: false
    environment: {BUILD: pkg/demo.so=demo.c}
    variants:
      one: {merge: differs}
      two: {merge: same, name: two}
      differs: {environment: {CFLAGS: -DANSWER=1}}
      same: {}
    """
    manifest = cli_json("build", pipeline(write(tmp_path, PROJECT), text), cwd=tmp_path, status=1)
    disagreeing, idle = (cell["reason"] for cell in manifest["cells"] if cell["status"] == "failed")
    assert "the variants one and differs disagree on pkg/demo.so" in disagreeing
    assert "the variant same adds no file" in idle


GENERATOR = """
import shutil, subprocess, sys, sysconfig
shutil.copytree("template", "out/wheel")
include = "-I" + sysconfig.get_path("include")
subprocess.run(["cc", "-shared", "-fPIC", "-O2", include, f"-DANSWER={sys.version_info.minor}", "demo.c",
                "-o", "out/wheel/src/pkg/demo.so"], check=True)
"""
GENERATED = """name: demo
project: .
before: {run: python generate.py, python: "*"}
build-from: out/wheel
trials: [clean]
smoke:
  run: python -c "import sys, pkg.demo; assert pkg.demo.answer() == sys.version_info.minor"
"""


def generated_project(folder, text):
    template = {f"template/{name}": content for name, content in PROJECT.items()}
    own = {"generate.py": GENERATOR, "demo.c": EXTENSION, "release.yml": f"configuration: Release\n{GENERATED}{text}"}
    return write(folder, template | own) / "release.yml"


def test_the_steps_generate_the_project_with_each_python(tmp_path):
    """This is the shape of onnxruntime-genai."""
    manifest, tags = rehearse(generated_project(tmp_path, TWO_PYTHONS), env={"PATH": path_with_pythons("3.11", "3.12")})
    assert tags == ["cp311-cp311", "cp312-cp312"]
    assert list(statuses(manifest).values()) == [["passed"], ["passed"]]


def test_a_project_is_generated_in_its_container(tmp_path, engine):
    file = generated_project(tmp_path, f"python: '3.12'\noverrides: {{image: {IMAGES['x86_64']}}}")
    manifest = cli_json("build", file, "--trials", cwd=tmp_path, env=engine)
    assert [cell["builder"] for cell in manifest["cells"]] == ["cibuildwheel"]
    assert list(statuses(manifest).values()) == [["passed"]]


def test_the_build_gets_the_requirements_that_a_step_has_written(tmp_path):
    wheel(tmp_path / "wheels", {"helper.py": ""}, "any", "shipway-test-helper", python="py3-none")
    switched = PROJECT["pyproject.toml"].replace("[]", '["shipway-test-helper"]')
    backend = b"import helper\n" + PROJECT["native_backend.py"]
    text = "abi: pure\nsdist: false\nenvironment: {PIP_FIND_LINKS: wheels}\nbefore: cp switched.toml pyproject.toml"
    file = pipeline(write(tmp_path, PROJECT | {"switched.toml": switched, "native_backend.py": backend}), text)
    (built,) = cli_json("build", file, cwd=tmp_path, env={"PIP_NO_INDEX": "1"})["files"]
    assert built["tools"]["shipway-test-helper"] == "1.0"


def test_steps_that_generate_no_project_are_named(tmp_path):
    file = pipeline(write(tmp_path, PROJECT), "sdist: false\nbuild-from: out")
    assert "/out is not a directory" in cli("build", file, cwd=tmp_path, status=1).output


def test_ci_builds_the_parts_in_one_stage_and_merges_them_in_the_next(tmp_path):
    text = """
    python: "3.11"
    platforms: linux-x86_64
    builder: host
    sdist: false
    trials: []
    variants:
      cpu: {merge: extra, environment: {BUILD: pkg/demo.so=demo.c}}
      extra: {environment: {BUILD: pkg/libextra.so=extra.c}}
    ci: {install: ., lock: false}
    """
    repository = write(tmp_path / "repository", PROJECT | {"extra.c": THREE})
    cli("ci", pipeline(repository, text), "--provider", "github")
    event = {"event_name": "pull_request", "ref_type": "branch"}
    run = Run(commit(repository), ".github/workflows/release.yml", tmp_path / "run", event, {}, {})
    assert [run.results[job] for job in ("build", "build2", "collect")] == ["success"] * 3, run.log
    assert {"pkg/demo.so", "pkg/libextra.so"} <= set(members(next(run.artifacts.glob("release/*.whl"))))
    assert not re.search(r"(?m)^extra-linux\S+ +host +passed", run.log)
