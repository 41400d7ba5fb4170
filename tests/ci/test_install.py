"""A runner gets shipway from a place that the user chose, and never by its name."""

import json
from types import SimpleNamespace

import pytest

import shipway
from shipway.ci import install, locking
from shipway.errors import UsageError
from support import cli, commit, pipeline, run, write

COMMIT = "0123456789abcdef" * 2 + "01234567"
PINNED = f"shipway @ git+https://forge.invalid/us/shipway.git@{COMMIT}"


def installing(folder, entries, more=""):
    return pipeline(folder, f"python: 3.12\nplatforms: linux-x86_64\n{more}\nci: {json.dumps({'install': entries})}")


def installed_from(monkeypatch, origin):
    text = origin and json.dumps(origin)
    monkeypatch.setattr(install, "distribution", lambda _: SimpleNamespace(read_text=lambda _: text))


@pytest.mark.quick
@pytest.mark.parametrize("command", [["lock"], ["ci", "--provider", "github"], ["ci", "--provider", "azure"]])
@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        *((name, "on no index") for name in ("shipway", "shipway==0.2", "Shipway[all]", "ship-way", None)),
        *(([name, "./tool"], "on no index") for name in (" SHIPWAY [a, b] >=0.1", "shipway(>=1)", "shipway;os_name")),
        (["--index-url", "https://index.invalid/simple", "shipway~=0.2"], "on no index"),
        (["-r", "ci/tools.txt"], "a list of requirements"),
        (f"shipway @ git+file:///home/me/shipway@{COMMIT}", "cannot reach"),
        *((path, "cannot reach") for path in ("/opt/shipway", "../shipway", "~/shipway", "C:\\shipway", "file:///a")),
        ("shipway[all]@http://localhost:8000/shipway-0.2-py3-none-any.whl", "cannot reach"),
    ],
)
def test_a_source_that_is_unsafe_or_out_of_reach_is_refused_but_still_loads(tmp_path, command, entries, cause):
    file = installing(tmp_path, entries)
    assert shipway.plan(file).cells
    refusal = cli(*command, file, status=2).stderr
    assert cause in refusal
    assert 'install: "shipway @ git+' in refusal


@pytest.mark.quick
@pytest.mark.parametrize(
    "entries",
    [
        [PINNED, "keyring", "shipway-plugin"],
        f"git+ssh://git@forge.invalid/us/shipway@{COMMIT}",
        "./shipway[all]",
        "shipway-0.2.0-py3-none-any.whl",
        "shipway @ https://files.invalid/shipway-0.2.0.tar.gz",
    ],
)
def test_a_url_or_a_path_in_the_repository_is_taken(tmp_path, entries):
    cli("ci", installing(tmp_path, entries), "--provider", "github", "-o", "-")


@pytest.mark.quick
def test_the_users_own_runners_may_have_a_local_source(tmp_path):
    file = installing(tmp_path, f"git+file:///srv/shipway@{COMMIT}", "overrides: {runner: [self-hosted, linux]}")
    cli("ci", file, "--provider", "github", "-o", "-")


@pytest.mark.quick
def test_a_lock_never_pins_a_shipway_from_an_index():
    with pytest.raises(UsageError, match="depends on shipway"):
        locking._with_hashes("shipway==9 \\\n    --hash=sha256:00\n./plugin\n", 1)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://forge.invalid/us/shipway.git", (PINNED,)),
        ("https://me:PLANTED@forge.invalid/us/shipway.git?token=PLANTED", (PINNED,)),
        ("ssh://git@forge.invalid:22/us/shipway.git", (PINNED,)),
        ("file:///home/me/shipway", None),
        ("http://127.0.0.1:3000/us/shipway", None),
        (None, None),
    ],
)
def test_init_pins_the_commit_that_was_installed_or_says_what_to_write(tmp_path, monkeypatch, url, expected):
    installed_from(monkeypatch, url and {"url": url, "vcs_info": {"vcs": "git", "commit_id": COMMIT}})
    cli("init", "--no-index", write(tmp_path, {"pyproject.toml": '[project]\nname = "demo"\nversion = "1"\n'}))
    file = tmp_path / "pipelines" / "release.yml"
    assert shipway.load(file).release.settings.ci.install == expected
    assert ("git+URL@COMMIT" in file.read_text()) == (expected is None)


def test_a_checkout_gives_its_remote_and_its_commit_once_that_is_pushed(tmp_path, monkeypatch):
    commit(write(tmp_path, {"a": ""}))
    run("git", "remote", "add", "origin", "git@forge.invalid:us/shipway.git", cwd=tmp_path)
    installed_from(monkeypatch, {"url": tmp_path.as_uri(), "dir_info": {}})
    assert install.own_source() is None
    run("git", "update-ref", "refs/remotes/origin/main", "HEAD", cwd=tmp_path)
    assert install.own_source() == PINNED.replace(COMMIT, run("git", "rev-parse", "HEAD", cwd=tmp_path).strip())
