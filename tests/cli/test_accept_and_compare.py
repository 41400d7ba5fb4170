"""`check --accept` lets a team start from today, and `check --compare` fetches the previous release."""

import pytest

from shipway.release.publishing.rehearsal import web_server
from shipway.rules.acceptance import waivers_for
from shipway.rules.rule import Finding
from support import cli, cli_json, library, wheel, write


def test_accepted_findings_stay_accepted_in_the_next_release_and_new_ones_fail(tmp_path):
    slow, accepted = library(tmp_path / "slow.so", flags=["-O0"]), tmp_path / "accepted.yml"

    def release(version, digest, python, *further):
        paths = [f"demo.libs/libz[1]-{digest}.so.{version}", f"demo/_c.cpython-{python}-x86_64-linux-gnu.so", *further]
        members = dict.fromkeys([*paths, f"demo-{version}.data/platlib/liba.so"], slow) | {"tests/a.py": ""}
        return wheel(tmp_path / version, members, version=version, python=f"cp{python}-cp{python}")

    first = release("1.9", "0a1b2c3d", 311)
    cli("check", first, status=1)
    assert "added 4 waivers" in cli("check", first, "--accept", accepted).stderr
    accepted.write_text(f"# Ours.\n{accepted.read_text()}")
    report = cli_json("check", release("1.10.1", "99ffee00", 312), "--waivers", accepted)
    assert [bool(finding["waived"]) for finding in report["findings"]] == [True] * 4
    worse = release("2.0", "99ffee00", 312, "demo/libnew.so")
    report = cli_json("check", worse, "--waivers", accepted, status=1)
    assert [finding["path"] for finding in report["findings"] if not finding["waived"]] == ["demo/libnew.so"]
    assert "added 1 waiver " in cli("check", worse, "--accept", accepted).stderr
    assert accepted.read_text().startswith("# Ours.")
    # A job that checks another platform is not told to remove them.
    assert not cli_json("check", wheel(tmp_path, {"a.py": ""}, "win_amd64"), "--waivers", accepted)["findings"]


@pytest.mark.quick
def test_what_cannot_be_accepted_or_has_no_place():
    findings = [
        Finding("error", "a.whl", None, "This could not be checked.", "", rule="readable"),
        Finding("note", "a.whl", "b", "Fine.", "", rule="symbols"),
        Finding("warning", "a.whl", None, "It is 12.5 MB [large].", "", rule="index-ready"),
    ]
    assert [(w["rule"], w["message"]) for w in waivers_for(findings)] == [("index-ready", "It is * MB [[]large].")]


@pytest.mark.quick
def test_a_file_that_cannot_be_extended_is_left_as_it_is(tmp_path):
    text = "waivers: [{rule: symbols, reason: ours}]\n"
    file = write(tmp_path, {"accepted.yml": text}) / "accepted.yml"
    assert "cannot be added" in cli("check", wheel(tmp_path, {}), "--accept", file, status=2).stderr
    assert file.read_text() == text


def test_the_previous_release_is_fetched_from_the_users_index(tmp_path):
    page, files = tmp_path / "index" / "demo", {"demo/__init__.py": "", "demo/table.csv": ""}
    for version, extra in (("0.8", "demo/ancient.py"), ("0.9", "demo/use.py"), ("1.1", "demo/later.py")):
        wheel(page, files | {extra: ""}, version=version)
    # Only its name is needed, so it is never downloaded.
    links = [*(file.name for file in page.iterdir()), "demo-0.9-cp311-abi3-win_amd64.whl"]
    write(page, {"index.html": "".join(f'<a href="{name}">{name}</a>' for name in links)})
    now = wheel(tmp_path / "dist", {"demo/__init__.py": ""})
    with web_server(tmp_path / "index") as url:
        reports = [cli_json("check", path, "--compare", env={"PIP_INDEX_URL": url}) for path in (now, now.parent)]
        first = cli("check", wheel(tmp_path, files, version="0.1"), "--compare", env={"PIP_INDEX_URL": url})
    lost = [[item for change in report["changes"] for item in change["items"]] for report in reports]
    assert lost == [["demo/use.py", "demo/table.csv"], ["windows-x86_64", "demo/use.py", "demo/table.csv"]]
    assert "no release of demo before 0.1" in first.stderr
