"""`build-against`, with a tiny stand-in for torch, and what shipway tells the real one."""

import json
import os
import re
import sys

import pytest

import shipway
from fakes import binary, wheel_facts
from shipway.ci.feasibility import refuse_what_must_fail
from shipway.errors import BuildError, UsageError
from shipway.inspect.facts import Wanted
from shipway.inspect.names import NameTable
from shipway.pipeline import pytorch
from shipway.pipeline.specifying import specify
from shipway.rules.gate import GateOptions, judge
from support import (
    EXTENSION,
    ROOT,
    cli,
    cli_json,
    library,
    members,
    need_linux,
    pipeline,
    pure_project,
    run,
    wheel,
    write,
)

# It imports its dependency without declaring it, as most PyTorch extensions do.
SETUP = """
import os, tiny
from setuptools import Extension, setup
options = dict(libraries=["core"], library_dirs=[os.path.join(tiny.__path__[0], "lib")])
setup(name="demo", version="1.0", py_modules=[], install_requires=["tiny>=1"],
      ext_modules=[Extension("demo", ["demo.c"], define_macros=[("ANSWER", f"series()*100+{tiny.SERIES}")], **options)])
"""
VARIANTS = """
variants:
  "t{tiny.digits}":
    matrix: {tiny: [%s]}
    local: "t{tiny.digits}"
    build-against: {tiny: {version: "{tiny}", index: ../index}}
smoke:
  run: python -c "import demo, tiny; assert demo.answer() == 101 * tiny.SERIES"
"""


def project(folder, pyproject=None):
    need_linux("gcc")
    for version in ("1.1.0", "1.1.3+own", "1.2.0", "1.3.0"):
        series = int(version[2])
        core = library(
            folder / version / "libcore.so",
            f"int series(void) {{ return {series}; }}",
            ["-O2", "-Wl,-soname,libcore.so"],
        )
        files = {"tiny/__init__.py": f"import need\nSERIES = {series}", "tiny/lib/libcore.so": core}
        wheel(folder / "index", files, name="tiny", version=version, requires=["need"], python="py3-none")
    wheel(folder / "index", {"need.py": ""}, "any", name="need", version="900", python="py3-none")
    # Neither may be taken: the own index serves only the dependency, and only that index serves it.
    wheel(folder / "index", {"setuptools.py": "1 / 0"}, "any", name="setuptools", version="999", python="py3-none")
    wheel(folder / "usual", {"tiny.py": "1 / 0"}, "any", name="tiny", version="1.1.9", python="py3-none")
    files = {"setup.py": SETUP, "demo.c": f"int series(void);\n{EXTENSION}"}
    return write(folder / "project", files | ({"pyproject.toml": pyproject} if pyproject else {}))


def requirements(file):
    (metadata,) = (data for name, data in members(file).items() if name.endswith("METADATA"))
    return [line[15:] for line in metadata.decode().splitlines() if line.startswith("Requires-Dist")]


def test_one_version_builds_is_required_and_is_tested(tmp_path):
    # The wheels have the names that a setup.py would download.
    variants = VARIANTS.replace('local: "t{tiny.digits}"', 'local: "t{tiny}abiTRUE"\n    plain-linux-tag: true')
    file = pipeline(project(tmp_path), variants % "1.1, 1.2")
    result = cli_json("release", file, "--dry-run", cwd=tmp_path, env={"PIP_FIND_LINKS": str(tmp_path / "usual")})
    wheels = [record for record in result["files"] if record["kind"] == "wheel"]
    assert re.fullmatch(r"demo-1.0\+t1.1abiTRUE-cp3\d+-cp3\d+-linux_\w+.whl", wheels[0]["name"])
    assert [record["tools"]["tiny"] for record in wheels] == ["1.1.3+own", "1.2.0"]
    assert [requirements(tmp_path / "dist" / r["name"]) for r in wheels] == [["tiny==1.1.*"], ["tiny==1.2.*"]]
    assert not any("libcore" in name for name in members(tmp_path / "dist" / wheels[0]["name"]))
    assert [finding for finding in result["gate"]["findings"] if finding["severity"] != "note"] == []
    ran = [(test["status"], test["reason"]) for cell in result["cells"] for test in cell["smoke"]]
    assert ran == [("passed", None)] * 2
    assert [trial["status"] for cell in result["cells"] for trial in cell["trials"] if trial["trial"] == "clean"] == [
        "passed"
    ] * 2


def test_a_container_mounts_the_dependency_whatever_the_project_asks_for(tmp_path, engine):
    uv = '[tool.cibuildwheel]\nbuild-frontend = "build[uv]"'
    folder = project(tmp_path, f'[build-system]\nrequires = ["setuptools", "tiny==1.3.0"]\n{uv}')
    file = pipeline(folder, f"builder: cibuildwheel\nsdist: false\n{VARIANTS % '1.2'}")
    result = cli_json("build", file, "--strict", cwd=tmp_path, env=engine)
    assert (result["files"][0]["tools"]["tiny"], result["cells"][0]["smoke"][0]["status"]) == ("1.2.0", "passed")


def test_a_backend_that_had_another_version_fails_the_build(tmp_path):
    folder = project(
        tmp_path, '[build-system]\nrequires = ["setuptools"]\nbackend-path = ["vendor"]\nbuild-backend = "own"'
    )
    write(folder / "vendor", members(next(tmp_path.glob("index/tiny-1.3.0*"))))
    write(
        folder / "vendor", {"own.py": "import sys\nsys.path.insert(0, 'vendor')\nfrom setuptools.build_meta import *"}
    )
    done = cli("build", pipeline(folder, f"sdist: false\n{VARIANTS % '1.2'}"), cwd=tmp_path, status=1)
    assert "would declare tiny 1.2.0, and its backend ran with tiny 1.3.0" in done.stdout


def test_a_version_that_the_index_lacks_is_a_clear_failure(tmp_path):
    file = pipeline(project(tmp_path), f"sdist: false\n{VARIANTS % '7.0'}")
    assert (
        'tiny==7.0.*, under "build-against", could not be installed'
        in cli("build", file, cwd=tmp_path, status=1).stdout
    )


def test_a_test_that_needs_the_driver_is_not_run_where_there_is_no_gpu(tmp_path):
    test = "smoke: {run: [python, -c, \"raise ImportError('libcuda.so.1: cannot open shared object file')\"]}"
    text = f"abi: pure\nsdist: false\nvariants: {{gpu: {{accelerator: cuda}}}}\n{test}"
    text += "\nwaivers: {rule: gpu-coverage, reason: a}"
    file = pipeline(pure_project(tmp_path), text)
    (result,) = cli_json("build", file, cwd=tmp_path, env={"PATH": str(tmp_path)})["cells"][0]["smoke"]
    assert (result["status"], result["reason"]) == ("not run", "it needs a GPU, and there is none here")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("stated", "listed"),
    [("[80, 90]", "8.0;9.0+PTX"), ("[80-real, 90a, 120-virtual]", "8.0;9.0a;12.0+PTX"), ("[]", "7.5;8.0;9.0+PTX")],
)
def test_the_architectures_and_the_configuration_reach_torch(tmp_path, stated, listed):
    variant = f"{{accelerator: cuda, architectures: {stated}, build-against: {{torch: 2.14}}}}"
    text = f"platforms: linux-x86_64\nvariants: {{gpu: {variant}}}"
    plan = shipway.plan(pipeline(tmp_path, text))
    recipe = specify(plan.release, plan.cells[0]).recipe
    assert (recipe.variables["TORCH_CUDA_ARCH_LIST"], recipe.flags["NVCC_APPEND_FLAGS"]) == (listed, ["-O3"])


@pytest.mark.quick
@pytest.mark.parametrize(
    ("stated", "version", "words"),
    [
        ("cuda: Optional[str] = None", "2.13.0+cpu", "for the CPU alone"),
        ("cuda: Optional[str] = '12.9'", "2.13.0", 'or set cuda: "12.9"'),
        ("", "2.13.0+cu129", 'or set cuda: "12.9"'),
    ],
)
def test_a_torch_that_does_not_fit_the_toolkit_stops_the_cell(tmp_path, stated, version, words):
    with pytest.raises(BuildError, match=words):
        pytorch.check_cuda(write(tmp_path, {"torch/version.py": stated}), version, "13.0")
    assert len(pytorch.check_cuda(write(tmp_path, {"torch/version.py": "cuda = '13.1'"}), version, "13.0")) == 1


@pytest.mark.quick
def test_init_finds_an_extensions_switches_and_doctor_promises_no_cross_build(tmp_path):
    setup = """
    import os, setuptools
    from torch.utils.cpp_extension import CUDAExtension
    if os.getenv('FORCE_CUDA', '0') == '1' or os.getenv("FORCE_ONLY_CPU", "FALSE") == "TRUE": pass
    setuptools.setup(name="demo", version="1", ext_modules=[])
    """
    cli(
        "init",
        "--no-index",
        write(tmp_path, {"setup.py": setup, "kernel.cu": ""}),
        "--platform",
        "windows-arm64",
        "--platform",
        "linux-x86_64",
    )
    file = tmp_path / "pipelines" / "release.yml"
    variants = shipway.load(file).release.settings.variants.values()
    assert [variant.environment for variant in variants] == [{"FORCE_ONLY_CPU": "TRUE"}, {"FORCE_CUDA": "1"}]
    assert all("torch" in variant.build_against for variant in variants)
    assert '"builder": "cross"' not in json.dumps(cli_json("doctor", file))


@pytest.mark.quick
def test_the_refusal_of_cuda_11_says_why(tmp_path):
    file = pipeline(
        tmp_path, 'platforms: linux-x86_64\nbuilder: host\nvariants: {gpu: {accelerator: cuda, cuda: "11.8"}}'
    )
    assert "not the compiler nvcc itself" in cli("plan", file).stdout


@pytest.mark.quick
@pytest.mark.parametrize(
    ("requires", "library", "symbol", "fails"),
    [
        (["torch>=2.6"], "libc10.so", "_ZN3c105ErrorC2Ev", True),
        ([], "libc10.so", "_ZN3c105ErrorC2Ev", True),
        (["torch>=2.11,<2.13"], "libc10.so", "_ZN3c105ErrorC2Ev", True),
        (["torch==2.*"], "libc10.so", "_ZN3c105ErrorC2Ev", True),
        (["torch~=2.11"], "libc10.so", "_ZN3c105ErrorC2Ev", True),
        (["torch~=2.11.0"], "libc10.so", "_ZN3c105ErrorC2Ev", False),
        (["torch>=2.11.1", "torch<2.12"], "libc10.so", "_ZN3c105ErrorC2Ev", False),
        (["torch==2.11.*"], "libc10.so", "_ZN3c105ErrorC2Ev", False),
        (["torch>=2.6"], "libtorch_cpu.so", "aoti_torch_get_dim", False),
        (["torch>=2.6"], "libtorch_cpu.so", "_ZSt21ios_base_library_initv", False),
        (["torch>=2.6"], "libtorch_cpu.so", "_ZNKRSt7__cxx1115basic_stringbufIcE3strEv", False),
        (["core-lib>=1"], "libcore.so", "_ZN4core3runEv", True),
        (["tbb>=2021"], "libtbb.so.12", "_ZN3tbb6detail2r14waitEv", False),
    ],
)
def test_cplusplus_symbols_need_one_minor_version(requires, library, symbol, fails):
    user = binary(needs=[library], linkage={"wanted": (Wanted(None, NameTable.of([symbol])),)})
    findings = judge([wheel_facts(user, requires=requires)], GateOptions()).findings
    assert [finding.severity for finding in findings if finding.rule == "dependency-abi"] == ["error"] * fails


@pytest.mark.quick
def test_a_switch_that_may_be_for_the_sdist_is_a_question_and_a_download_is_switched_off(tmp_path):
    setup = """
    import os, setuptools
    from torch.utils.cpp_extension import CUDAExtension, CppExtension
    FORCE = os.getenv("DEMO_FORCE_BUILD", "FALSE") == "TRUE"
    SKIP = os.getenv("DEMO_SKIP_CUDA_BUILD", "FALSE") == "TRUE"
    setuptools.setup(name="demo", version="1", ext_modules=[] if SKIP else [CUDAExtension("k", ["k.cu"])])
    """
    cli("init", "--no-index", write(tmp_path, {"setup.py": setup, "k.cu": ""}))
    file = tmp_path / "pipelines" / "release.yml"
    (variant,) = shipway.load(file).release.settings.variants.values()
    assert (variant.accelerator, variant.environment) == ("cuda", {"DEMO_FORCE_BUILD": "TRUE"})
    assert "DEMO_SKIP_CUDA_BUILD may be only for the sdist" in file.read_text(encoding="utf-8")


@pytest.mark.quick
@pytest.mark.parametrize(("torch", "size"), [("2.14", "5.5 GB"), ("{version: 2.14, index: cpu}", "800.0 MB")])
def test_a_cpu_variant_announces_the_torch_that_it_may_get(tmp_path, torch, size):
    file = pipeline(tmp_path, f"platforms: linux-x86_64\nvariants: {{cpu: {{build-against: {{torch: {torch}}}}}}}")
    assert f"up to {size}" in cli("plan", file).stdout


@pytest.mark.quick
@pytest.mark.parametrize(("own", "cells"), [("", 0), (", platforms: windows-arm64", 1)])
def test_cuda_on_windows_for_arm_is_built_on_request(tmp_path, own, cells):
    file = pipeline(tmp_path, f"sdist: false\nplatforms: windows-arm64\nvariants: {{gpu: {{accelerator: cuda{own}}}}}")
    assert len(shipway.plan(file).cells) == cells


@pytest.mark.quick
def test_ci_takes_cuda_on_windows_for_arm_from_a_step(tmp_path):
    text = "sdist: false\npython: '3.12'\nvariants: {gpu: {accelerator: cuda, platforms: windows-arm64}}\n"
    with pytest.raises(UsageError, match="shipway fetches no CUDA for windows-arm64"):
        refuse_what_must_fail(shipway.load(pipeline(tmp_path, text)), "github")
    assert refuse_what_must_fail(shipway.load(pipeline(tmp_path, text + "ci: {before: [{run: get-cuda}]}")), "github")


@pytest.mark.parametrize(("gpus", "seen"), [("8.0 9.0", "True 2 (8, 0)"), ("none", "False 0 None")])
def test_a_build_script_sees_the_variants_gpus_and_torch_sees_the_machines(tmp_path, gpus, seen):
    cuda = "is_available = lambda: 'real'\ndevice_count = get_device_capability = None\nasked = lambda: is_available()"
    write(tmp_path, {"torch/__init__.py": "from . import cuda", "torch/cuda/__init__.py": cuda})
    script = """
import gpus
from torch import cuda
first = cuda.get_device_capability() if cuda.is_available() else None
print(cuda.is_available(), cuda.device_count(), first, cuda.asked())
"""
    variables = os.environ | {"SHIPWAY_GPUS": gpus, "PYTHONPATH": str(ROOT / "src/shipway/builders/templates")}
    assert run(sys.executable, "-Bc", script, cwd=tmp_path, env=variables).strip() == f"{seen} real"


def test_a_cpu_variants_build_script_finds_no_cuda_toolkit(tmp_path):
    write(tmp_path, {"torch/__init__.py": "", "torch/utils/__init__.py": ""})
    write(tmp_path, {"torch/utils/cpp_extension.py": "CUDA_HOME = 'here'"})
    script = """
import gpus, shutil, subprocess, sys
from torch.utils.cpp_extension import CUDA_HOME
try:
    subprocess.call(["nvcc"])
except FileNotFoundError as error:
    print(CUDA_HOME, shutil.which("nvcc"), bool(shutil.which(sys.executable)), error.strerror)
"""
    variables = os.environ | {"SHIPWAY_GPUS": "none", "PYTHONPATH": str(ROOT / "src/shipway/builders/templates")}
    assert run(sys.executable, "-Bc", script, cwd=tmp_path, env=variables).startswith("None None True This variant")
