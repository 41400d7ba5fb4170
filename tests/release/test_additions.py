"""`release --only-missing`, and what shows that the sources are the released ones."""

import shutil

import pytest

from clients import pip_download
from shipway.release.publishing.rehearsal import web_server
from support import THIS_PYTHON, cli, cli_json, commit, path_with_pythons, pipeline, pure_project, write

SETTINGS = "abi: pure\ntrials: []\npublish: {{pypi: {{repository: ./site}}}}\nvariants: {{{}}}\n{}"
FIRST, BOTH = "cpu: {}", "cpu: {}, cu130: {local: cu130}"
FROM_GIT = """
[build-system]
requires = ["setuptools>=77", "setuptools-scm"]
[project]
name = "demo"
dynamic = ["version"]
[tool.setuptools_scm]
"""


def test_a_version_from_git_stays_the_tags_and_each_install_line_gets_its_own_variant(tmp_path):
    write(tmp_path, {"pyproject.toml": FROM_GIT, "src/demo.py": "", ".gitignore": "dist\nsite"})
    file = pipeline(tmp_path, SETTINGS.format(FIRST, ""))
    commit(tmp_path, "v1.0")
    assert "no release to add to" in cli("release", file, "--only-missing", cwd=tmp_path, status=1).stderr
    cli("release", file, cwd=tmp_path)
    pipeline(tmp_path, SETTINGS.format(BOTH, ""))
    commit(write(tmp_path, {".github/workflows/release.yml": ""}))
    result = cli_json("release", file, "--only-missing", cwd=tmp_path)
    assert [row["file"] for row in result["published"] if row["state"] == "published"] == [
        "demo-1.0+cu130-py3-none-any.whl"
    ]
    with web_server(tmp_path / "site") as url:
        taken = [pip_download(url, line.split('"')[1])[0] for line in result["install"]]
    assert taken == ["demo-1.0-py3-none-any.whl", "demo-1.0+cu130-py3-none-any.whl"]
    commit(write(tmp_path, {"src/demo.py": "changed = 1"}))
    refusal = cli("release", file, "--only-missing", cwd=tmp_path, status=1).stderr
    assert "differ from those of the tag v1.0 in src/demo.py" in refusal


@pytest.mark.parametrize(
    ("more", "in_git", "keeps_folder", "witness"),
    [
        ("", False, False, "the published sdist, these differ: src/demo.py"),
        ("sdist: false", True, True, "the commit in the receipt of dist, these differ: src/demo.py"),
        ("sdist: false", False, True, "the release that dist holds"),
    ],
)
def test_without_a_tag_the_sdist_or_the_receipt_shows_a_change(tmp_path, more, in_git, keeps_folder, witness):
    file = pipeline(write(pure_project(tmp_path), {".gitignore": "dist\nsite"}), SETTINGS.format(FIRST, more))
    if in_git:
        commit(tmp_path)
    cli("release", file, cwd=tmp_path)
    if not keeps_folder:
        shutil.rmtree(tmp_path / "dist")
    pipeline(write(tmp_path, {"src/demo.py": "changed = 1"}), SETTINGS.format(BOTH, more))
    assert witness in cli("release", file, "--only-missing", cwd=tmp_path, status=1).stderr
    write(tmp_path, {"src/demo.py": ""})
    cli("release", file, "--only-missing", cwd=tmp_path)
    assert len(list(tmp_path.glob("site/demo/*.whl"))) == 2


def test_a_tag_excuses_neither_an_untracked_file_nor_what_the_sdist_disproves(tmp_path):
    file = pipeline(write(pure_project(tmp_path), {".gitignore": "dist\nsite"}), SETTINGS.format(FIRST, ""))
    cli("release", file, cwd=tmp_path)
    shutil.rmtree(tmp_path / "dist")
    pipeline(write(tmp_path, {"src/demo.py": "changed = 1"}), SETTINGS.format(BOTH, ""))
    write(commit(tmp_path, "v1.0"), {"src/table.json": "{}"})
    assert "these differ: src/table.json" in cli("release", file, "--only-missing", cwd=tmp_path, status=1).stderr
    (tmp_path / "src" / "table.json").unlink()
    refusal = cli("release", file, "--only-missing", cwd=tmp_path, status=1).stderr
    assert "the published sdist, these differ: src/demo.py" in refusal


def test_nothing_is_added_to_a_release_whose_sources_nothing_shows(tmp_path):
    write(pure_project(tmp_path), {".gitignore": "dist\nsite"})
    file = pipeline(tmp_path, SETTINGS.format(FIRST, "sdist: false"))
    cli("release", file, cwd=tmp_path)
    shutil.rmtree(tmp_path / "dist")
    pipeline(tmp_path, SETTINGS.format(BOTH, "sdist: false"))
    assert "Tag the commit" in cli("release", file, "--only-missing", cwd=tmp_path, status=1).stderr
    cli("release", file, "--only-missing", cwd=commit(tmp_path, "v1.0"))


def test_a_yanked_label_takes_no_new_python(project):
    settings = "sdist: false\ntrials: []\npublish: {pypi: {repository: ./site}}\n"
    settings += "variants: {cpu: {}, fast: {local: fast}}"
    file = pipeline(write(project, {".gitignore": "dist\nsite"}), f"{settings}\npython: '{THIS_PYTHON}'")
    commit(project, "v1.0")
    cli("release", file, cwd=project)
    cli("yank", file, "1.0+fast", "--reason", "broken", cwd=project)
    page = (project / "site/demo/index.html").read_bytes()
    other = "3.12" if THIS_PYTHON != "3.12" else "3.11"
    pipeline(project, f"{settings}\npython: ['{THIS_PYTHON}', '{other}']")
    refused = cli("release", file, "--only-missing", cwd=project, env={"PATH": path_with_pythons(other)}, status=1)
    assert "1.0+fast is yanked on" in refused.stderr
    assert (project / "site/demo/index.html").read_bytes() == page
    assert len(list(project.glob("site/demo/*.whl"))) == 2
