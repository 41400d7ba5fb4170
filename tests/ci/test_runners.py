"""Each cell gets a runner on which it can work, or is refused with the nearest thing that does."""

import re

import pytest

import shipway
from shipway.builders.selection import Choice
from shipway.ci import matrix
from shipway.ci.feasibility import refuse_what_must_fail
from shipway.ci.registry import CI_PROVIDERS
from shipway.errors import UsageError
from shipway.pipeline import runners
from shipway.release.proving.forecast import obstacles_to_testing
from shipway.toolkits.cuda.releases import RELEASES
from support import cli, pipeline, write

pytestmark = pytest.mark.quick

LINUX, WINDOWS = "platforms: linux-x86_64\n", "platforms: windows-x86_64\n"


def gpu(version, more=""):
    return f"variants: {{gpu: {{accelerator: cuda, cuda: '{version}', {more}}}}}\n"


def planned(folder, text):
    return pipeline(
        folder, f"sdist: false\nci: {{install: .}}\n{text}\n" + ("" if "python:" in text else "python: 3.12")
    )


def only_job(folder, text, provider="github"):
    file = planned(folder, text)
    refuse_what_must_fail(shipway.load(file), provider)
    (job,) = matrix.jobs(shipway.plan(file), provider)
    return job


@pytest.mark.parametrize("provider", CI_PROVIDERS)
@pytest.mark.parametrize("toolkit", RELEASES, ids=lambda toolkit: toolkit.name)
def test_every_toolkit_gets_a_windows_runner_with_a_toolset_that_it_accepts(tmp_path, provider, toolkit):
    job = only_job(tmp_path, WINDOWS + gpu(toolkit.name), provider)
    assert job["runner"] == ["windows-2025" if toolkit.version >= (13, 2) else "windows-2022"]
    assert min(runners.find_runner(provider, job["runner"][0]).toolsets) <= toolkit.newest_msvc
    assert job["cuda"] == toolkit.name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LINUX + "python: 3.8", 'cibuildwheel has no Python 3.8. Use "3.9"'),
        (LINUX + "python: 3.13t", 'cibuildwheel has no Python 3.13t. Use "3.14t"'),
        (LINUX + "python: 3.8\nabi: abi3", 'Use "3.9"'),
        (
            "platforms: musllinux-x86_64\npython: pypy3.11",
            'only for other platforms. Add {python: "pypy3.11", platform: musllinux-x86_64} under "exclude"',
        ),
        (LINUX + gpu("11.8"), 'name an "image"'),
        ("platforms: windows-arm64\npython: '3.10'\nbuilder: host", 'cannot be set up on windows-11-arm. Use "3.11"'),
        (LINUX + gpu("12.7"), 'has CUDA 12.7. Use cuda: "12.8"'),
        (WINDOWS + gpu("11.8"), 'Use cuda: "12.0"'),
        (LINUX + gpu("13.0", "architectures: [70, 80]"), 'cannot compile for 70. Use cuda: "12.9"'),
        (WINDOWS + gpu("12.4", "architectures: 120-real"), 'cannot compile for 120-real. Use cuda: "12.8"'),
        (LINUX + gpu("12.8", "architectures: 100f"), 'Use cuda: "12.9"'),
        (LINUX + gpu("12.9", "architectures: [60, 110]"), "Split them over two variants"),
        ("platforms: windows-x86\nbuilder: host", "the host builder cannot build for windows-x86"),
        (WINDOWS + "variants: {amd: {accelerator: rocm}}", "has no ROCm"),
    ],
)
def test_what_is_sure_to_fail_is_refused_with_the_nearest_that_works(tmp_path, text, expected):
    with pytest.raises(UsageError) as refusal:
        only_job(tmp_path, text)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LINUX + "python: 3.8\nbuilder: host", {"pythons": "3.8\n3.12"}),
        ("platforms: windows-arm64\npython: '3.10'", {"pythons": "3.12"}),
        (LINUX + gpu("12.8"), {"cuda": ""}),
        (LINUX + gpu("12.8") + "builder: host", {"cuda": "12.8"}),
        (LINUX + gpu("13.9"), {"cuda": ""}),
        ("platforms: linux-aarch64\noverrides: {runner: ubuntu-24.04}", {"emulated": True}),
        ("platforms: linux-s390x", {"runner": ["ubuntu-24.04"], "emulated": True}),
        ("platforms: linux-i686", {"runner": ["ubuntu-24.04"], "emulated": False}),
        ("platforms: linux-armv7l", {"runner": ["ubuntu-24.04-arm"], "emulated": False}),
        ("platforms: macos-universal2", {"runner": ["macos-15"], "rustTarget": "x86_64-apple-darwin"}),
        (LINUX + "python: pypy3.11", {"pythons": "pypy3.11\n3.12"}),
        (LINUX + gpu("11.8") + "overrides: {image: own}", {"cuda": ""}),
        (WINDOWS + gpu("13.1") + "overrides: {runner: windows-2025}", {"runner": ["windows-2025"]}),
        (WINDOWS + "variants: {amd: {accelerator: rocm}}\noverrides: {runner: [self-hosted, amd]}", {"cuda": ""}),
    ],
)
def test_what_can_work_is_planned(tmp_path, text, expected):
    job = only_job(tmp_path, text)
    assert {key: job[key] for key in expected} == expected


INSTALLS = "ci: {install: ., lock: false, before: {run: ./install-toolkit, platform: windows-*}}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("platforms: macos-x86_64\noverrides: {runner: macos-13}", 'retired. Use "macos-15-intel"'),
        (WINDOWS + "overrides: {runner: ubuntu-latest}", 'cannot build for Windows. Use the runner "windows-2025"'),
        (LINUX + "overrides: {runner: ubuntu-slim}", "has no container engine"),
        (WINDOWS + "variants: {amd: {accelerator: rocm}}", "windows-2025 has no ROCm"),
        (WINDOWS + gpu("11.8"), "has CUDA 11.8"),
        (LINUX + gpu("11.8") + "before: ./install-toolkit", "has CUDA 11.8"),
    ],
)
def test_a_runner_or_a_toolkit_of_the_users_own_gets_a_warning_and_a_workflow(tmp_path, text, expected):
    done = cli("ci", pipeline(tmp_path, f"python: 3.12\n{text}\n{INSTALLS}"), "--provider=github", "--output=-")
    assert re.search(f"warning: .* may fail in CI: .*{expected}", done.stderr)
    assert "shipway build" in done.stdout


def test_a_cuda_that_no_step_has_installed_is_named():
    assert 'no step under "ci.before"' in cli("setup-cuda", "11.8", "--provider=github", status=2).stderr


@pytest.mark.parametrize("provider", CI_PROVIDERS)
@pytest.mark.parametrize("backend", ["setuptools.build_meta", "maturin"])
def test_the_cells_of_a_runner_share_a_job_unless_they_are_slow(tmp_path, backend, provider):
    write(tmp_path, {"pyproject.toml": f'[build-system]\nbuild-backend = "{backend}"\n[project]\nname = "demo"'})
    text = """
    python: [3.11, 3.12, 3.13]
    platforms: [linux-x86_64, musllinux-x86_64, linux-s390x, linux-ppc64le, windows-x86_64, windows-x86]
    variants: {cpu: {}, gpu: {accelerator: cuda, platforms: linux-x86_64}}
    ci: {group-pythons: %s}
    """

    def sizes(setting):
        jobs = matrix.jobs(shipway.plan(pipeline(tmp_path, text % setting)), provider)
        return sorted(len(job["cells"].split(",")) for job in jobs)

    assert sizes("null") == [1, 1, 1, 1, 3, 3, 6, 6]
    assert sizes("true") == [1, 3, 3, 3, 6, 6]
    assert sizes("false") == [1] * 22


def test_azure_cross_compiles_for_arm(tmp_path):
    assert only_job(tmp_path, "platforms: macos-arm64", "azure")["rustTarget"] == "aarch64-apple-darwin"
    meson = '[build-system]\nbuild-backend = "mesonpy"\n[project]\nname = "demo"\n'
    with pytest.raises(UsageError, match="without a --cross-file"):
        only_job(write(tmp_path, {"pyproject.toml": meson}), "platforms: windows-arm64", "azure")


def test_only_the_commands_for_ci_refuse(tmp_path):
    file = planned(tmp_path, LINUX + "python: 3.8")
    assert "cpu-linux-x86_64-cp38" in cli("plan", file).stdout
    for command in (["plan", file, "--matrix", "github"], ["ci", file, "--provider", "azure"]):
        assert "cpu-linux-x86_64-cp38: cibuildwheel has no Python 3.8" in cli(*command, status=2).stderr


def test_plan_and_ci_announce_the_tests_that_will_not_run(tmp_path):
    text = """
    python: "3.12"
    platforms: [linux-x86_64, windows-x86, macos-arm64, musllinux-x86_64]
    variants: {gpu: {accelerator: cuda, platforms: linux-x86_64}, cpu: {}}
    smoke: {run: python -V, gpu: true}
    ci: {install: ., lock: false}
    """
    file = pipeline(tmp_path, text)
    warnings = cli("ci", file, "--provider=github", "--output=-").stderr.splitlines()
    assert [re.search(r"tests of (\S+)-cp3", line)[1] for line in warnings if "will not run in CI" in line] == [
        "gpu-linux-x86_64",
        "cpu-windows-x86",
    ]
    plan = shipway.plan(file)
    found = obstacles_to_testing(plan, {cell.id: Choice("cross") for cell in plan.cells})
    assert [reasons for cell, reasons in found.items() if "musl" in cell] == [
        ["this machine cannot run code for musllinux-x86_64"]
    ]
