"""The cache, the output folder, failures and interruptions."""

import shutil
import signal
import subprocess
import time

import psutil
import pytest

from shipway.host.environment import relevant_environment
from shipway.release.manifest import read_manifest
from support import (
    EXTENSION,
    ROOT,
    cli,
    cli_json,
    command,
    need_compiler,
    need_linux,
    pipeline,
    setuptools_project,
    write,
)

TWO_VARIANTS = "sdist: false\nvariants: {cpu: {}, other: {name: demo-other, environment: {MODE: other}}}\n"


@pytest.fixture
def project(tmp_path):
    need_compiler()
    # The comment keeps an earlier run of the tests out of the cache.
    return setuptools_project(tmp_path / "project", f"# {time.time_ns()}")


def before_setup(project, code):
    (project / "setup.py").write_text(f"import os, subprocess\n{code}\n{(project / 'setup.py').read_text()}")


def cached(project, *options, env=None):
    result = cli_json("build", project / "release.yml", "--output", project / "out", *options, env=env)
    return [cell["cached"] for cell in result["cells"]]


def test_another_shell_rebuilds_nothing_and_a_change_to_one_variant_only_that(project):
    pipeline(project, TWO_VARIANTS)
    assert cached(project) == [False, False]
    assert cached(project, env={"SHLVL": "7", "OLDPWD": "elsewhere"}) == [True, True]
    pipeline(project, TWO_VARIANTS.replace("MODE: other", "MODE: third"))
    assert cached(project) == [True, False]


def test_a_variable_and_no_cache_rebuild(project):
    pipeline(project, "sdist: false")
    cached(project)
    assert cached(project, env={"ANY_SWITCH": "1"}) == [False]
    assert cached(project, "--no-cache") == [False]


def test_an_edit_rebuilds_and_replaces_the_earlier_packages(project):
    pipeline(project, TWO_VARIANTS)
    cached(project)
    pipeline(write(project, {"demo.c": EXTENSION.replace("42", "43")}), "sdist: false")
    assert cached(project) == [False]
    assert [file.name.partition("-")[0] for file in (project / "out").glob("*.whl")] == ["demo"]


def test_a_change_anywhere_in_shipways_own_code_rebuilds(project, tmp_path):
    pipeline(project, "sdist: false")
    own = shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    cached(project, env={"PYTHONPATH": str(own)})
    table = own / "shipway" / "pipeline" / "configurations.py"
    table.write_bytes(table.read_bytes().replace(b'("-O3", "-DNDEBUG")', b'("-O2", "-DNDEBUG")'))
    assert cached(project, env={"PYTHONPATH": str(own)}) == [False]


@pytest.mark.parametrize("name", ["HISTOGRAM_BINS", "TERMINAL_UI", "TOKENIZER_KIND", "WTF_DEBUG", "SSH_BACKEND"])
@pytest.mark.quick
def test_a_variable_that_only_resembles_a_shells_or_a_secret_counts_for_the_cache(monkeypatch, name):
    monkeypatch.setenv(name, "on")
    assert relevant_environment()[name] == "on"


def test_another_compiler_under_the_same_name_rebuilds(project, tmp_path):
    need_linux()
    pipeline(project, "sdist: false")
    for flags, expected in (("", False), (None, True), ("-fno-common", False)):
        if flags is not None:
            (write(tmp_path, {"mycc": f'#!/bin/sh\nexec gcc {flags} "$@"\n'}) / "mycc").chmod(0o755)
        assert cached(project, env={"CC": str(tmp_path / "mycc")}) == [expected]


def test_the_compiler_that_a_cell_names_is_in_the_key_and_in_the_manifest(project, tmp_path):
    wrapper = write(tmp_path, {"own-cc": f'#!/bin/sh\nexec {need_linux("clang")} "$@"\n'}) / "own-cc"
    wrapper.chmod(0o755)
    pipeline(project, f"sdist: false\nenvironment: {{CC: '{wrapper} -Wall'}}")
    assert cached(project) + cached(project) == [False, True]
    assert "clang" in read_manifest(project / "out").files[0].tools["cc"]
    wrapper.write_text(f'#!/bin/sh\nexec {need_linux("gcc")} "$@"\n')
    assert cached(project) == [False]
    assert "clang" not in read_manifest(project / "out").files[0].tools["cc"]


def test_the_users_own_files_in_the_output_folder_stay(project):
    own = {"SHA256SUMS": "1234  data.bin\n", "report.html": "<p>Coverage", "receipt.json": "{}"}
    pipeline(write(project, {f"out/{name}": text for name, text in own.items()}), "sdist: false")
    for _ in range(2):
        before_setup(project, "")
        cached(project)
    assert {name: (project / "out" / name).read_text() for name in own} == own
    assert "demo-1.0" in (project / "out" / "shipway-SHA256SUMS").read_text()
    assert (project / "out" / "shipway-report.html").is_file()


def test_a_package_of_the_users_under_the_same_name_is_not_replaced(project):
    file = pipeline(write(project, {"dist/demo-1.0.tar.gz": "mine"}))
    assert "did not put there" in cli("build", file, "-o", project / "dist", status=2).stderr
    assert (project / "dist/demo-1.0.tar.gz").read_text() == "mine"


def test_two_builds_of_different_cells_in_one_folder_lose_nothing(project):
    file = pipeline(project, TWO_VARIANTS)
    runs = [subprocess.Popen(command("build", file, "-o", project / "out", "--variant", v)) for v in ("cpu", "other")]
    assert [run.wait() for run in runs] == [0, 0]
    assert read_manifest(project / "out").complete


def test_the_cache_can_be_cleaned_and_heals_itself(project, tmp_path):
    pipeline(project, "sdist: false")
    own = {"SHIPWAY_CACHE_DIR": str(write(tmp_path / "cache", {"keep.txt": "mine"}))}
    cached(project, env=own)
    next((tmp_path / "cache").glob("cells/*/*.whl")).write_bytes(b"damaged")
    assert cached(project, env=own) == [False]
    cli("cache", "clean", "--all", env=own)
    assert sorted(path.name for path in (tmp_path / "cache").iterdir()) == ["keep.txt", "locks"]


def test_two_runs_at_once(project, tmp_path):
    file = pipeline(project, TWO_VARIANTS)
    outputs = [tmp_path / "a", tmp_path / "a", tmp_path / "b"]
    runs = [
        subprocess.Popen(command("build", file, "--output", o), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for o in outputs
    ]
    assert [run.wait() for run in runs] == [0, 0, 0]
    first, second = read_manifest(tmp_path / "a"), read_manifest(tmp_path / "b")
    assert first.altered_files(tmp_path / "a") == second.altered_files(tmp_path / "b") == []
    assert [file.sha256 for file in first.files] == [file.sha256 for file in second.files]


def test_cells_add_up_in_one_folder_and_other_files_are_left_alone(project):
    file = pipeline(project, TWO_VARIANTS)
    write(project, {"out/mine-1.0-py3-none-any.whl": "mine"})
    arguments = ["build", file, "--output", project / "out"]
    assert not cli_json(*arguments, "--variant", "cpu")["complete"]
    assert "neither checked nor published: mine-1.0" in cli(*arguments, "--variant", "other").stdout
    assert read_manifest(project / "out").complete
    assert len(list((project / "out").glob("*.whl"))) == 3
    assert "holds the project" in cli("build", file, "--output", project, status=2).stderr
    write(project, {"src/a.py": ""})
    assert "holds source files, such as a.py" in cli("build", file, "--output", project / "src", status=2).stderr


def test_a_failed_cell_shows_its_error_hides_secrets_and_stops_no_other(project):
    need_linux()
    before_setup(project, "print(os.environ['MY_TOKEN'], 'TWINE_PASSWORD' in os.environ)")
    file = pipeline(project, TWO_VARIANTS.replace("MODE: other", "CFLAGS: -DANSWER=undeclared_thing"))
    secrets = {"MY_TOKEN": "hunter2hunter2", "TWINE_PASSWORD": "swordfish"}
    done = cli("build", file, "--output", project / "out", status=1, env=secrets)
    assert "failed: other-" in done.stdout
    assert "undeclared_thing" in done.stdout
    assert [cell.status for cell in read_manifest(project / "out").cells] == ["built", "failed"]
    written = done.output + "".join(f.read_text(encoding="utf-8") for f in (project / "out").rglob("*.[lj]*"))
    assert "*** False" in written
    assert "hunter2" not in written


def test_one_variants_leftovers_never_reach_another(project):
    before_setup(
        project, "open('seen-' + os.environ.get('MODE', 'cpu'), 'w')\nassert str(os.listdir()).count('seen-') == 1"
    )
    cli("build", pipeline(project, TWO_VARIANTS), "--output", project / "out", "--jobs", "1")
    assert not list(project.glob("seen-*"))


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_child_and_no_half_package_and_the_build_resumes(project, tmp_path, interruption):
    need_linux()
    marker = tmp_path / "started"
    stall = "p = subprocess.Popen(['sleep', '600'], start_new_session=True); "
    stall += f"open({str(marker)!r}, 'w').write(str(p.pid)); p.wait()"
    before_setup(project, f"if os.environ.get('MODE') and not os.path.exists({str(marker)!r}): {stall}")
    arguments = ["build", pipeline(project, TWO_VARIANTS), "--output", project / "out", "--jobs", "1"]
    process = subprocess.Popen(
        command(*arguments),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (marker.exists() and marker.read_text()):
        assert process.poll() is None
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(interruption)
    said = process.communicate(timeout=60)[1]
    assert "Traceback" not in said
    assert said.endswith("interrupted\n")
    assert process.returncode == 130
    assert int(marker.read_text()) in [child.pid for child in children]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=2)[1])
    assert [path.name for path in (project / "out").iterdir()] == ["logs"]
    assert [cell["cached"] for cell in cli_json(*arguments)["cells"]] == [True, False]
