"""A secret is hidden in every spelling, and reaches only what needs it."""

import base64
import json
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import shipway
from servers import index_server
from shipway import secrets
from support import cli, commit, need, need_linux, pipeline, write

MARK = "PLANTED"


@pytest.mark.quick
@given(
    st.text(st.characters(min_codepoint=33, max_codepoint=0x24F, exclude_categories=["C", "Z"]), min_size=4),
    st.text("ab", max_size=5),
)
def test_every_spelling(tail, user):
    secret = f"{MARK}{tail}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOME_TOKEN", secret)
        for spelling in (
            secret,
            repr(secret),
            ascii(secret),
            repr(secret.encode()),
            json.dumps(secret),
            quote(secret, safe=""),
        ):
            assert MARK not in secrets.redact(f"a {spelling} b")
        hidden = secrets.redact(base64.b64encode(f"{user}:{secret}".encode()).decode())
    assert len(hidden) <= 2 * len(user) + 12
    assert "***" in hidden


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("http://me:p@ss@host/a", "http://***@host/a"),
        ("https://ghp_0123456789abcdef@host/a.git", "https://***@host/a.git"),
        ("http://host/?a=1&access_token=abc&sig=def#x", "http://host/?a=1&access_token=***&sig=***#x"),
        ("git+ssh://git@host/a.git@v1", "git+ssh://git@host/a.git@v1"),
        ("http://host:8080/a@b", "http://host:8080/a@b"),
    ],
)
def test_addresses(text, shown):
    assert secrets.redact(text) == shown


@pytest.mark.quick
@pytest.mark.parametrize(
    "setting",
    [
        "environment: {PIP_INDEX_URL: 'http://u:PLANTED@localhost/'}",
        "environment: {CMAKE_ARGS: -DA=1 -DAPI_KEY=PLANTED}",
        "variants: {cpu: {cmake: {LICENSE_TOKEN: PLANTED}}}",
        "overrides: {config-settings: {my.password: PLANTED}}",
        "variants: {cpu: {dependencies: 'x @ http://localhost/x.zip?token=PLANTED'}}",
        "sign: {packages: 'sign {file} --certificate-password PLANTED'}",
        "sign: {binaries: 'signtool sign /p PLANTED {file}'}",
        "publish: {nuget: {source: 'http://localhost/index.json?token=PLANTED'}}",
    ],
)
def test_a_secret_in_a_pipeline_is_hidden_with_a_warning(tmp_path, setting):
    file = pipeline(tmp_path, setting)
    for options in ([], ["--format", "json"]):
        done = cli("plan", file, *options)
        assert MARK not in done.output
        assert "release.yml:2:" in done.stderr
    assert MARK not in repr(shipway.load(file).release.without_secrets())
    assert MARK not in json.dumps(shipway.plan(file).to_json())


@pytest.mark.quick
@pytest.mark.parametrize(
    "setting",
    [
        "environment: {TOKEN_FILE: /run/token, USE_TOKEN: true, TOKENIZERS_PARALLELISM: disabled}",
        "sign: {packages: 'sign {file} --certificate-password @{secret-file:PIN} -passin env:PIN'}",
        "smoke: {run: 'demo --token {word}', with: {word: [longer-word]}}",
    ],
)
def test_what_only_points_at_a_secret_is_none(tmp_path, setting):
    assert shipway.load(pipeline(tmp_path, setting)).warnings == ()


@pytest.mark.quick
def test_a_workflow_never_holds_one_and_passes_those_that_signing_names(tmp_path):
    text = (
        "python: 3.12\nplatforms: linux-x86_64\nsign: {packages: 'sign {file} {secret-file:PIN}'}\n"
        "ci: {install: '%s', lock: false}"
    )
    refused = cli(
        "ci", pipeline(tmp_path, text % "git+https://a:PLANTED@localhost/x"), "--provider", "github", status=2
    )
    assert MARK not in refused.output
    cli("ci", pipeline(tmp_path, text % "."), "--provider", "github")
    assert "secrets.PIN" in (tmp_path / ".github/workflows/release.yml").read_text(encoding="utf-8")


TELLS_ALL = """
import base64, os, sys, urllib.parse
for text in [*(v for v in os.environ.values() if "PLANT" + "ED" in v), *sys.argv]:
    print(text, repr(text), urllib.parse.quote(text, safe=""), base64.b64encode(text.encode()).decode())
"""


def test_a_secret_in_every_place_reaches_nothing_that_shipway_writes(tmp_path):
    need_linux()
    signer = "assert open(sys.argv[2]).read() == os.environ['PIN']\nassert sys.argv[4].endswith('sign')"
    project = write(
        tmp_path / "project",
        {
            "pyproject.toml": '[build-system]\nrequires = ["setuptools>=77"]\n[project]\nname = "demo"\nversion = "1"',
            "setup.py": f"{TELLS_ALL}\nimport setuptools\nsetuptools.setup(py_modules=['demo'])",
            "demo.py": f"{TELLS_ALL}\nassert __name__ != '__main__' or sys.argv[2].endswith('smoke')",
            "sign.py": f"{TELLS_ALL}\n{signer}",
        },
    )
    settings = {
        "abi": "pure",
        "sdist": False,
        "environment": {"MIRROR": "http://u:PLANTED-mirror@localhost/", "BUILD_TOKEN": "PLANTED\\typed"},
        "smoke": {"run": "python -m demo --password PLANTED-smoke"},
        "sign": {"packages": [sys.executable, "sign.py", "{file}", "{secret-file:PIN}", "-pass", "PLANTED-sign"]},
    }
    file = pipeline(project, "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items()))
    commit(project)
    spy = write(tmp_path / "bin", {"git": f'#!/bin/sh\nenv >> {tmp_path}/git-saw\nexec {need("git")} "$@"\n'})
    (spy / "git").chmod(0o755)
    with index_server(tmp_path / "index") as url:
        address = url.replace("//", "//u:PLANTED%2Fpypirc@") + "?token=PLANTED-query"
        pypirc = f"[distutils]\nindex-servers = own\n[own]\nrepository = {address}\n"
        variables = {
            "HOME": str(write(tmp_path / "home", {".pypirc": pypirc})),
            "PATH": f"{spy}:{need('sh').rpartition('/')[0]}",
            "TWINE_REPOSITORY": "own",
            "PIN": "PLANTED pin",
            "NUGET_API_KEY": "PLANTED-nuget",
            "GH_TOKEN": "PLANTED'\"\\é",
        }
        done = cli("release", file, "-o", tmp_path / "dist", "--format", "json", env=variables)
    assert json.loads(done.stdout)["published"][0]["state"] == "published"
    written = [path for path in (*(tmp_path / "dist").rglob("*"), tmp_path / "git-saw") if path.is_file()]
    assert {"manifest.json", "receipt.json", "report.html", "cpu-any-py3.log"} <= {path.name for path in written}
    # The mark, and its base64 after none, one and two other bytes.
    spellings = [MARK, "UExBTlRF", "BMQU5URU", "QTEFOVEVE"]
    for name, content in [("the terminal", done.output.encode()), *((p.name, p.read_bytes()) for p in written)]:
        assert not any(spelling.encode() in content for spelling in spellings), name
