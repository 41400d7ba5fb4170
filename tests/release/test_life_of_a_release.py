"""One project from its release to its withdrawal, with pip and `dotnet restore` as the witnesses at each step."""

import os
import subprocess

import pytest

from clients import dotnet_restore, pip_download
from dotnet_projects import CMAKE, PYPROJECT, project
from shipway.release.publishing.rehearsal import web_server
from support import cli, cli_json, command, commit, path_with_pythons, pipeline, run, write

SETTINGS = """
python: {pythons}
abi: cpython
trials: []
dotnet: {{project: cs/Tally/Tally.csproj, natives: "*tallycore*"}}
publish: {{pypi: {{repository: ./site/stable}}, nuget: {{source: "{feed}"}}, github-release: true}}
ci: {{nightly: {{pypi: {{repository: ./site/nightly}}, nuget: {{source: "{nightly_feed}"}}}}}}
"""


def unlisting(forge):
    """Make the proxy unlist and relist as the public gallery does. Gitea itself can only delete."""
    unlisted = set()

    def answer(method, path):
        if "/nuget/" not in path or method not in ("POST", "DELETE"):
            return None
        (unlisted.add if method == "DELETE" else unlisted.discard)(path.partition("/nuget/")[2])
        return 204

    forge.on_request = answer
    return unlisted


@pytest.mark.exhaustive
def test_a_release_an_added_python_a_nightly_and_a_yank(sample_toolchains, forge, tmp_path):
    owner, nightly_owner = forge.new_owner(), forge.new_owner()
    feed, nightly_feed = (f"{forge.url}api/packages/{name}/nuget/index.json" for name in (owner, nightly_owner))
    variables = forge.variables(owner) | {"NUGET_API_KEY": forge.token, "PATH": path_with_pythons("3.11", "3.12")}
    home = tmp_path / "tally"

    def set_pythons(pythons):
        files = {"pyproject.toml": PYPROJECT.replace('wheel.py-api = "py3"', ""), ".gitignore": "dist\nsite"}
        return project(home, SETTINGS.format(pythons=pythons, feed=feed, nightly_feed=nightly_feed), files)

    def shipway(*arguments, **options):
        return cli_json(*arguments, cwd=home, env=variables, **options)

    def github_release():
        return forge.api("GET", f"repos/{owner}/demo/releases/tags/v1.2.0")

    with web_server(home / "site") as site:

        def pip_takes(python, requirement="tally", index="stable"):
            found = pip_download(site + index, requirement, "--python-version", python, "--pre")
            return found and found[0].rsplit("-", 2)[0]

        file = set_pythons('"3.11"')
        forge.push(commit(home, "v1.2.0"), owner)
        shipway("release", file)
        restored = dotnet_restore(feed, "Tally", "*")
        assert restored == ("tally.1.2.0.nupkg", (home / "dist" / "Tally.1.2.0.nupkg").read_bytes())
        assert [pip_takes(python) for python in ("3.11", "3.12")] == ["tally-1.2.0-cp311", None]

        set_pythons('["3.11", "3.12"]')
        write(home, {"CMakeLists.txt": f"{CMAKE}# changed"})
        refusal = shipway("release", file, "--only-missing", status=1)["error"]
        assert "Compared with the tag v1.2.0, these differ: CMakeLists.txt" in refusal
        run("git", "checkout", "CMakeLists.txt", cwd=home)
        commit(home)
        added = shipway("release", file, "--only-missing", "--output", tmp_path / "added")
        assert [cell["id"] for cell in added["cells"] if cell["builder"] != "published"] == ["cpu-linux-x86_64-cp312"]
        assert sorted(row["state"] for row in added["published"]) == ["already there"] * 4 + ["published"]
        assert [pip_takes(python) for python in ("3.11", "3.12")] == ["tally-1.2.0-cp311", "tally-1.2.0-cp312"]
        assert dotnet_restore(feed, "Tally", "*") == restored
        assets = [asset["name"] for asset in github_release()["assets"]]
        assert [sum(text in name for name in assets) for text in ("cp311", "cp312", "SHA256SUMS")] == [1, 1, 2]
        assert shipway("release", file, "--only-missing")["published"] == []

        set_pythons('"3.11"')
        commit(home)
        nightly = shipway("release", file, "--nightly", "--output", tmp_path / "nightly")["version"]
        assert nightly.startswith("1.2.1.dev20")
        assert pip_takes("3.11", index="nightly") == f"tally-{nightly}-cp311"
        assert dotnet_restore(nightly_feed, "Tally", "*-*")[0] == f"tally.1.2.1-0.dev.{nightly[-14:]}.nupkg"
        assert "is there already" in cli("release", file, "--nightly", cwd=home, env=variables).stderr

        def yank(*options, status=0):
            rows = shipway("yank", file, "1.2.0", *options, status=status)["packages"]
            return {row["package"]: row["state"] for row in rows}

        before = github_release()
        assert set(yank("--reason", "x", "--dry-run", status=4).values()) == {"would be yanked", "left to do by hand"}
        assert pip_takes("3.12") == "tally-1.2.0-cp312"
        assert yank("--reason", "It *crashes*.", status=4) == {
            **dict.fromkeys(["tally", "GitHub release"], "yanked"),
            **dict.fromkeys(["Tally", "Tally.Managed"], "left to do by hand"),
        }
        unlisted = unlisting(forge)
        assert set(yank("--reason", "It *crashes*.", "--allow-deletion").values()) == {"yanked", "deleted or unlisted"}
        assert unlisted == {"Tally/1.2.0", "Tally.Managed/1.2.0"}
        assert [pip_takes("3.12", wanted) for wanted in ("tally", "tally==1.2.0")] == [None, "tally-1.2.0-cp312"]
        assert dotnet_restore(feed, "Tally", "1.2.0") == restored
        marked = github_release()
        assert (marked["name"], marked["prerelease"]) == ("[YANKED] tally 1.2.0", True)
        assert marked["body"].count(r"It \*crashes\*") == 1
        assert "is yanked on" in shipway("release", set_pythons('"3.13"'), "--only-missing", status=1)["error"]

        assert set(yank("--undo").values()) == {"restored"}
        assert (unlisted, pip_takes("3.12")) == (set(), "tally-1.2.0-cp312")
        assert dotnet_restore(feed, "Tally", "*") == restored
        assert [github_release()[key] for key in ("name", "body", "prerelease")] == [
            before["name"],
            before["body"],
            False,
        ]


PAGE = '<a href="demo-1.0.tar.gz">demo-1.0.tar.gz</a><a href="demo-1.0+cu129-py3-none-any.whl">cu129</a>'


@pytest.fixture
def yankable(tmp_path):
    write(tmp_path, {"site/demo/index.html": PAGE})
    return pipeline(tmp_path, "abi: pure\npublish: {pypi: {repository: ./site}}")


@pytest.mark.quick
@pytest.mark.parametrize(("version", "marks"), [("1.0", 2), ("v1.0.0", 2), ("1.0+cu129", 1)])
def test_a_version_includes_its_variants_and_a_label_names_one(yankable, tmp_path, version, marks):
    cli("yank", yankable, version, "--reason", "broken", cwd=tmp_path)
    assert (tmp_path / "site/demo/index.html").read_text().count('data-yanked="broken"') == marks


@pytest.mark.quick
def test_a_yank_needs_a_reason_and_a_published_version(yankable, tmp_path):
    assert "--reason" in cli("yank", yankable, "1.0", cwd=tmp_path, status=2).stderr
    assert "demo 1.1 is not published" in cli("yank", yankable, "1.1", "--reason", "x", cwd=tmp_path, status=3).stderr
    elsewhere = cli("yank", yankable, "1.0", "--reason", "x", cwd=tmp_path / "site", status=3).stderr
    assert f"{tmp_path / 'site' / 'site'} (which does not exist)" in elsewhere
    assert "is not yanked" in cli("yank", yankable, "1.0", "--undo", cwd=tmp_path).stdout
    assert "Did you mean" in cli("yank", yankable, "1.0", "--undo", "--package", "dem", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(("answer", "status"), [(b"n\n", 1), (b"y\n", 0)])
def test_at_a_terminal_a_yank_asks_first(yankable, tmp_path, answer, status):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    os.write(keyboard, answer)
    done = subprocess.run(
        command("yank", yankable, "1.0", "--reason", "x"), cwd=tmp_path, stdin=terminal, capture_output=True
    )
    for end in (keyboard, terminal):
        os.close(end)
    assert (done.returncode, b"would be yanked" in done.stderr) == (status, True)
    assert ("data-yanked" in (tmp_path / "site/demo/index.html").read_text()) == (status == 0)
