"""What rebuilds a cell, and what does not."""

import shutil

import pytest

from extension_builds import ONE_PURE, TWO_PURE, before_packing, cached
from shipway.child_environment import for_cache_keys
from shipway.host import tools
from support import (
    ROOT,
    cli,
    cli_json,
    need_linux,
    pipeline,
    spec_of,
    write,
)


def test_another_shell_rebuilds_nothing_and_a_change_to_one_variant_only_that(pure):
    pipeline(pure, TWO_PURE)
    assert cached(pure) == [False, False]
    assert cached(pure, env={"SHLVL": "7", "OLDPWD": "elsewhere"}) == [True, True]
    pipeline(pure, TWO_PURE.replace("MODE: other", "MODE: third"))
    assert cached(pure) == [True, False]


def test_a_variable_and_no_cache_rebuild(pure):
    pipeline(pure, ONE_PURE)
    cached(pure)
    assert cached(pure, env={"ANY_SWITCH": "1"}) == [False]
    assert cached(pure, "--no-cache") == [False]


def test_an_edit_rebuilds_and_replaces_the_earlier_packages(pure):
    pipeline(pure, TWO_PURE)
    cached(pure)
    pipeline(write(pure, {"src/demo.py": "edited = 1"}), ONE_PURE)
    assert cached(pure) == [False]
    assert [file.name.partition("-")[0] for file in (pure / "out").glob("*.whl")] == ["demo"]


def test_a_change_anywhere_in_shipways_own_code_rebuilds(pure, tmp_path):
    pipeline(pure, ONE_PURE)
    own = shutil.copytree(ROOT / "src", tmp_path / "src")
    cached(pure, env={"PYTHONPATH": str(own)})
    table = own / "shipway" / "pipeline" / "configurations.py"
    table.write_bytes(table.read_bytes().replace(b'("-O3", "-DNDEBUG")', b'("-O2", "-DNDEBUG")'))
    assert cached(pure, env={"PYTHONPATH": str(own)}) == [False]


@pytest.mark.parametrize("name", ["HISTOGRAM_BINS", "TERMINAL_UI", "TOKENIZER_KIND", "WTF_DEBUG", "SSH_BACKEND"])
@pytest.mark.quick
def test_a_variable_that_only_resembles_a_shells_or_a_secret_counts_for_the_cache(monkeypatch, name):
    monkeypatch.setenv(name, "on")
    assert for_cache_keys()[name] == "on"


@pytest.mark.parametrize("in_the_pipeline", [False, True])
def test_another_compiler_under_the_same_name_changes_the_key(project, tmp_path, monkeypatch, in_the_pipeline):
    wrapper = tmp_path / "own-cc"
    file = pipeline(project, f"environment: {{CC: '{wrapper} -Wall'}}" * in_the_pipeline)
    if not in_the_pipeline:
        monkeypatch.setenv("CC", str(wrapper))

    def compiling_with(words):
        (write(tmp_path, {wrapper.name: f'#!/bin/sh\nexec {words} "$@"\n'}) / wrapper.name).chmod(0o755)
        tools.version_of.cache_clear()
        return spec_of(file)

    clang, gcc, changed = map(compiling_with, [need_linux("clang"), need_linux("gcc"), "gcc -fno-common"])
    assert ["clang" in spec.tools["cc"] for spec in (clang, gcc)] == [True, False]
    assert clang.key != gcc.key != changed.key == spec_of(file).key


def test_the_cache_can_be_cleaned_and_heals_itself(pure, tmp_path):
    pipeline(pure, ONE_PURE)
    own = {"SHIPWAY_CACHE_DIR": str(write(tmp_path / "cache", {"keep.txt": "mine"}))}
    cached(pure, env=own)
    next((tmp_path / "cache").glob("cells/*/*.whl")).write_bytes(b"damaged")
    assert cached(pure, env=own) == [False]
    cli("cache", "clean", "--all", env=own)
    assert sorted(path.name for path in (tmp_path / "cache").iterdir()) == ["keep.txt", "locks"]


def test_one_variants_leftovers_never_reach_another(pure):
    before_packing(
        pure, "open('seen-' + os.environ.get('MODE', 'cpu'), 'w')\nassert str(os.listdir()).count('seen-') == 1"
    )
    cli("build", pipeline(pure, TWO_PURE), "--output", pure / "out", "--jobs", "1")
    assert not list(pure.glob("seen-*"))


def test_the_manifest_records_what_the_cell_was_built_with(project):
    need_linux()
    text = (
        "sdist: false\nexternal: libfoo*\nbefore: python -V\nconfig-settings: {a: '{b}'}\nenvironment: {CFLAGS: -Wall}"
    )
    result = cli_json("build", pipeline(project, text), cwd=project, env={"PRIVATE_MATTER": "mine"})
    spec = result["cells"][0]["spec"]
    assert result["files"][0]["tools"]["cc"] == tools.version_of(tools.compiler())
    assert spec["variables"]["CFLAGS"].startswith("-Wall -O3 -DNDEBUG")
    assert (spec["steps"], spec["requirements"]) == ([["python", "-V"]], ["setuptools>=77"])
    assert (spec["unbundled"], spec["config_settings"]) == (["libfoo*"], {"a": ["{b}"]})
    assert "PRIVATE_MATTER" not in (project / "dist" / "manifest.json").read_text(encoding="utf-8")


def test_an_sdist_that_holds_the_pipeline_is_rebuilt_with_it(project):
    write(project, {"MANIFEST.in": "include release.yml"})
    for comment in ("# one", "# two"):
        pipeline(project, comment)
        assert not cached(project, "--cell", "sdist")[1]
