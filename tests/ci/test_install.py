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
