"""What rebuilds a cell, and what does not."""

import shutil

import pytest

from extension_builds import TWO_VARIANTS, before_setup, cached
from shipway.child_environment import for_cache_keys
from shipway.release.manifest import read_manifest
from support import (
    EXTENSION,
    ROOT,
    cli,
    cli_json,
    need_linux,
    pipeline,
    write,
)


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
    assert for_cache_keys()[name] == "on"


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


def test_the_cache_can_be_cleaned_and_heals_itself(project, tmp_path):
    pipeline(project, "sdist: false")
    own = {"SHIPWAY_CACHE_DIR": str(write(tmp_path / "cache", {"keep.txt": "mine"}))}
    cached(project, env=own)
    next((tmp_path / "cache").glob("cells/*/*.whl")).write_bytes(b"damaged")
    assert cached(project, env=own) == [False]
    cli("cache", "clean", "--all", env=own)
    assert sorted(path.name for path in (tmp_path / "cache").iterdir()) == ["keep.txt", "locks"]


def test_one_variants_leftovers_never_reach_another(project):
    before_setup(
        project, "open('seen-' + os.environ.get('MODE', 'cpu'), 'w')\nassert str(os.listdir()).count('seen-') == 1"
    )
    cli("build", pipeline(project, TWO_VARIANTS), "--output", project / "out", "--jobs", "1")
    assert not list(project.glob("seen-*"))


def test_the_manifest_records_what_the_cell_was_built_with(project):
    need_linux()
    text = (
        "sdist: false\nexternal: libfoo*\nbefore: python -V\nconfig-settings: {a: '{b}'}\nenvironment: {CFLAGS: -Wall}"
    )
    spec = cli_json("build", pipeline(project, text), cwd=project, env={"PRIVATE_MATTER": "mine"})["cells"][0]["spec"]
    assert spec["variables"]["CFLAGS"].startswith("-Wall -O3 -DNDEBUG")
    assert (spec["steps"], spec["requirements"]) == ([["python", "-V"]], ["setuptools>=77"])
    assert (spec["unbundled"], spec["config_settings"]) == (["libfoo*"], {"a": ["{b}"]})
    assert "PRIVATE_MATTER" not in (project / "dist" / "manifest.json").read_text(encoding="utf-8")


def test_an_sdist_that_holds_the_pipeline_is_rebuilt_with_it(project):
    write(project, {"MANIFEST.in": "include release.yml"})
    for comment in ("# one", "# two"):
        pipeline(project, comment)
        assert not cached(project, "--cell", "sdist")[1]
