"""No build, step, test or dependency's build sees a credential, and private indexes and feeds still work."""

import base64
import json
import re
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import dotnet_projects
import shipway
from servers import private_index
from shipway.child_environment import Role, child_environment, withheld_from
from support import cli, nupkg, pipeline, write
from tried import pure, statuses, tried

NAMES = "GITHUB_TOKEN GH_TOKEN NUGET_PASSWORD UV_PUBLISH_TOKEN AWS_SECRET_ACCESS_KEY GH_PAT SMTP_PASS AZURE_STORAGE_KEY"
CREDENTIALS = {name: f"PLANTED-{number}" for number, name in enumerate(NAMES.split())}
CREDENTIALS["NuGetPackageSourceCredentials_own"] = "Username=team;Password=PLANTED-feed"
VARIABLES = CREDENTIALS | {"MAX_TOKENS": "4096", "UV_HTTP_TIMEOUT": "99"}
BACKEND = """
import json, os, shutil
json.dump(dict(os.environ), open({record!r}, "w"))
def build_wheel(folder, *_, **__):
    return os.path.basename(shutil.copy({wheel!r}, folder))
"""


def seen_in(record):
    """Return the environment that a child has recorded, which must have no credential."""
    seen = json.loads(record.read_bytes())
    assert [name for name, value in seen.items() if "PLANTED" in value] == []
    assert seen["MAX_TOKENS"] == "4096"
    return seen


@pytest.mark.quick
@pytest.mark.parametrize("role", [Role.TOOL, Role.BUILD, Role.STRANGER])
def test_no_role_but_the_signers_gets_a_credential(monkeypatch, role):
    for name, value in (VARIABLES | {"COPY": "PLANTED-5"}).items():
        monkeypatch.setenv(name, value)
    assert "PLANTED" not in str(environment := child_environment(role))
    assert set(NAMES.split()) <= set(withheld_from(environment))


def test_builds_steps_and_smoke_tests_get_only_the_secrets_that_are_passed(tmp_path):
    def recording(name):
        return f"import json, os; json.dump(dict(os.environ), open({str(tmp_path / name)!r}, 'w'))"

    pure(tmp_path / "index", {"own_backend.py": ""}, name="own-backend")
    built = pure(tmp_path / "built", {"demo.py": ""})
    system = '[build-system]\nrequires = ["own-backend"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {
        "pyproject.toml": f'{system}[project]\nname = "demo"\nversion = "1.0"',
        "backend.py": "import own_backend" + BACKEND.format(record=str(tmp_path / "build"), wheel=str(built)),
    }
    settings = {
        "before": [{"run": ["python", "-c", recording("step")]}],
        "smoke": [{"run": ["python", "-c", recording("smoke")], "requires": "own-backend"}],
    }
    text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
    file = pipeline(write(tmp_path / "project", files), f"{text}abi: pure\nsdist: false\npass-secrets: [SDK_TOKEN]")
    with private_index(tmp_path / "index", "PLANTED-index") as url:
        cli("build", file, cwd=tmp_path, env=VARIABLES | {"PIP_INDEX_URL": url, "SDK_TOKEN": "given-1234"})
    assert [seen_in(tmp_path / name).get("SDK_TOKEN") for name in ("step", "build", "smoke")] == ["given-1234"] * 3
    log = (tmp_path / "dist/logs/cpu-any-py3.log").read_text(encoding="utf-8")
    withheld = [line for line in log.splitlines() if "credentials withheld" in line][-1]
    assert all(name in withheld for name in (*NAMES.split(), "PIP_INDEX_URL"))


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_a_dependencys_build_sees_no_credential_and_not_the_home_folder(tmp_path, variable):
    name = f"stranger{time.time_ns()}"
    built = pure(tmp_path / "built", {"stranger.py": ""}, name=name)
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": BACKEND.format(record=str(tmp_path / "seen"), wheel=str(built)),
    }
    write(tmp_path / f"{name}-1.0", files)
    shutil.make_archive(tmp_path / "index" / f"{name}-1.0", "gztar", tmp_path, f"{name}-1.0")
    ours = pure(tmp_path, {"demo.py": "import stranger"}, requires=[name])
    home = str(write(tmp_path / "home", {"private.txt": ""}))
    with private_index(tmp_path / "index", "PLANTED-index") as url:
        report = tried(ours, env=VARIABLES | {variable: url, "HOME": home, "USERPROFILE": home})
    assert statuses(report)["clean"] == "passed"
    seen = seen_in(tmp_path / "seen")
    assert [name for name, value in seen.items() if re.match("UV_(?!INTERNAL)", name) or value == home] == []


@pytest.fixture
def private_feed(tmp_path):
    """The address of a feed that asks for a password, and has the package Vendor."""
    package = nupkg(tmp_path, "Vendor", {"lib/netstandard2.0/_._": ""}).read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            pages = {
                "/index.json": {"version": "3.0.0", "resources": [{"@type": "PackageBaseAddress/3.0.0", "@id": url}]},
                "/vendor/index.json": {"versions": ["1.0.0"]},
            }
            body = json.dumps(pages[self.path]).encode() if self.path in pages else package
            is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'team:PLANTED-feed').decode()}"
            self.send_response(200 if is_known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="feed"')
            self.send_header("Content-Length", str(len(body) * is_known))
            self.end_headers()
            self.wfile.write(body * is_known)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"{url}index.json"
        server.shutdown()


@pytest.mark.usefixtures("sample_toolchains")
@pytest.mark.parametrize("in_the_config", [False, True])
def test_a_private_feeds_password_reaches_the_restore_and_not_the_build(tmp_path, private_feed, in_the_config):
    config = dotnet_projects.NO_SOURCES.format(
        f'<add key="own" value="{private_feed}" allowInsecureConnections="true"/>'
    )
    variables = CREDENTIALS
    if in_the_config:
        login = '<own><add key="Username" value="team"/><add key="ClearTextPassword" value="%GH_PAT%"/></own>'
        config = config.replace("<audit", f"<packageSourceCredentials>{login}</packageSourceCredentials><audit")
        variables = {"GH_PAT": "PLANTED-feed"}
    values = "".join(f"$({name})" for name in CREDENTIALS)
    check = f"""<Target Name="Check" BeforeTargets="Build"><Error Condition="'{values}' != ''" Text="seen"/></Target>"""
    project = dotnet_projects.csproj(items='<PackageReference Include="Vendor" Version="1.*"/>')
    files = {"nuget.config": config, "cs/Tally/Tally.csproj": project.replace("</Project>", f"{check}</Project>")}
    file = dotnet_projects.project(tmp_path / "project", "dotnet: {project: cs/Tally/Tally.csproj, cmake: .}", files)
    managed = next(cell.id for cell in shipway.plan(file).cells if cell.name == "Tally.Managed")
    places = {name: str(tmp_path / name) for name in ("NUGET_PACKAGES", "NUGET_HTTP_CACHE_PATH")}
    cli("build", file, "--cell", managed, cwd=tmp_path, env=variables | places)
    assert (tmp_path / "NUGET_PACKAGES" / "vendor" / "1.0.0").is_dir()
