"""A package that holds the value of a known secret is refused."""

import gzip
import shutil

import pytest

import shipway
from shipway.inspect import leaks
from support import archive, cli, commit, findings, nupkg, pipeline, wheel, write

VALUE = "PLANTED-4f9c/2a"


def packages(folder, text):
    pure = {"tag": "any", "python": "py3-none"}
    write(folder / "tree/demo-1.0", {"PKG-INFO": "Metadata-Version: 2.1\nName: demo\nVersion: 1.0", "a": text})
    return {
        "demo/a.py": wheel(folder, {"demo/a.py": text}, **pure),
        "demo/a.gz!/a": wheel(folder / "nested", {"demo/a.gz": gzip.compress(bytes(1 << 21) + text.encode())}, **pure),
        "lib/strings": nupkg(folder, "Demo", {"lib/strings": text.encode("utf-16")}),
        "a.txt": archive(folder / "demo-1.0-py3-none-any.symbols.zip", {"a.txt": text}),
        "demo-1.0/a": shutil.make_archive(folder / "demo-1.0", "gztar", folder / "tree", "demo-1.0"),
    }


@pytest.mark.quick
def test_every_kind_of_package_is_searched_and_the_value_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("GH_PAT", VALUE)
    for path, file in packages(tmp_path, f"key = '{VALUE}'").items():
        (finding,) = findings(file, "leaked-secret")
        assert (finding.path, finding.symbol) == (path, "GH_PAT")
        assert "PLANTED" not in repr(finding)


@pytest.mark.quick
@pytest.mark.parametrize("value", ["postgres", "Disabled", "12345678", "a-1"])
def test_a_plain_word_is_no_secret(tmp_path, monkeypatch, value):
    monkeypatch.setenv("POSTGRES_PASSWORD", value)
    assert findings(packages(tmp_path, value)["demo/a.py"], "leaked-secret") == []


@pytest.mark.quick
@pytest.mark.parametrize("size", [1, 7, 100])
def test_a_value_is_found_across_chunks(size):
    text, found = f"some text {VALUE} more".encode(), set()
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    assert b"".join(leaks.watching(chunks, "a", {VALUE.encode(): "PIN"}, found)) == text
    assert [leak.secret for leak in found] == ["PIN"]


@pytest.mark.quick
def test_a_waiver_accepts_only_the_file_that_it_names(tmp_path, monkeypatch):
    monkeypatch.setenv("GH_PAT", VALUE)
    file = wheel(tmp_path, dict.fromkeys(["a.py", "b.py", "c.py"], VALUE), "any", python="py3-none")
    write(tmp_path, {"waivers.yml": "waivers: {rule: leaked-secret, path: a.py, reason: a test's key}"})
    found = [f for f in shipway.check(file, waivers=tmp_path / "waivers.yml").findings if f.rule == "leaked-secret"]
    assert [(f.severity, f.path) for f in found] == [("error", "b.py"), ("note", "a.py")]


def test_publish_finds_the_secrets_that_the_build_never_saw(tmp_path):
    file = pipeline(write(tmp_path / "project", {"demo.py": f"KEY = '{VALUE}'"}), "abi: pure\ntrials: []")
    commit(file.parent)
    cli("build", file, cwd=tmp_path)
    pypirc = f"[distutils]\nindex-servers = own\n[own]\nrepository = http://127.0.0.1:9/\npassword = {VALUE}\n"
    for variables in (
        {"TWINE_REPOSITORY_URL": "./site", "TWINE_PASSWORD": VALUE},
        {"TWINE_REPOSITORY": "own", "HOME": str(write(tmp_path / "home", {".pypirc": pypirc}))},
    ):
        shown = cli("publish", "dist", cwd=tmp_path, env=variables, status=1).output
        assert (shown.count("leaked-secret: "), "PLANTED" in shown) == (2, False)
    assert not (tmp_path / "site").exists()
