"""Publishing to real servers on loopback: pypiserver with a folder feed, and Gitea for both kinds."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from servers import Proxy, index_server
from shipway.errors import PublishError
from shipway.files import sha256
from shipway.publish.destination import Address, Upload
from shipway.publish.python_index import PythonServer
from shipway.publish.routing import destination_at
from shipway.release.manifest import read_manifest
from shipway.release.output import Packages
from shipway.release.publishing import preflight
from shipway.rules.trial_results import Status, TrialResult
from support import ROOT, archive, cli, cli_json, command, dotnet, members, nupkg, run, wheel, with_true_record, write

FILES = ["Sample.Managed.1.2.0.nupkg", "Sample.Managed.1.2.0.snupkg", "Sample.1.2.0.nupkg", "Sample.Gpu.1.2.0.nupkg"]


@dataclass
class Servers:
    proxy: Proxy
    options: list
    env: dict
    index: str
    feed: str
    uploads: int
    """How many of a release's files go through the proxy."""

    def publish(self, folder, *options, status=0, env=None):
        return cli_json("publish", folder, *self.options, *options, status=status, env=self.env | (env or {}))

    def states(self, folder, *options):
        return [row["state"] for row in self.publish(folder, *options)["files"]]

    def refusal(self, folder, *options, status=1, env=None):
        before = len(self.proxy.uploads)
        error = self.publish(folder, *options, status=status, env=env)["error"]
        assert len(self.proxy.uploads) == before
        return error


@pytest.fixture
def visibility():
    return "public"


@pytest.fixture
def on_gitea(forge, visibility):
    proxy, token = forge, forge.token
    base = f"{proxy.url}api/packages/{forge.new_owner(visibility)}"
    options = ["--repository-url", f"{base}/pypi", "--nuget-source", f"{base}/nuget/index.json"]
    secrets = {"TWINE_USERNAME": "release", "TWINE_PASSWORD": token, "NUGET_API_KEY": token}
    return Servers(proxy, options, secrets, f"{base}/pypi/simple/", options[-1], 7)


@pytest.fixture
def on_pypiserver(tmp_path):
    with Proxy() as proxy, index_server(tmp_path / "index") as url:
        proxy.upstream = url
        options = ["--repository-url", proxy.url, "--nuget-source", tmp_path / "feed"]
        yield Servers(
            proxy,
            options,
            {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"},
            f"{proxy.url}simple/",
            str(tmp_path / "feed"),
            3,
        )
        proxy.shutdown()


@pytest.fixture(params=["on_pypiserver", "on_gitea"])
def servers(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def dist(small_release, tmp_path):
    return shutil.copytree(small_release, tmp_path / "dist")


def edit_manifest(folder, change):
    manifest = read_manifest(folder)
    change(manifest)
    manifest.save(folder)


def repack(folder, pattern, changes):
    """Another build of the same version, whose manifest is in order."""
    file = next(folder.glob(pattern))
    archive(file, with_true_record(members(file) | changes))
    edit_manifest(folder, lambda m: setattr(next(f for f in m.files if f.name == file.name), "sha256", sha256(file)))


def test_a_whole_release_arrives_in_order_and_installs(servers, dist, tmp_path):
    assert servers.states(dist, "--dry-run") == ["would be uploaded"] * 7
    assert servers.proxy.uploads == []
    assert not (dist / "receipt.json").exists()
    rows = servers.publish(dist)["files"]
    assert [row["file"] for row in rows[:2]] == FILES[:2]
    assert rows[-1]["file"] == "sample-1.2.0.tar.gz"
    assert {row["state"] for row in rows if not row["file"].endswith("snupkg")} == {"published"}
    receipt = json.loads((dist / "receipt.json").read_bytes())
    assert (receipt["complete"], receipt["files"]) == (True, rows)
    assert servers.states(dist) == ["already there"] * 7
    assert len(servers.proxy.uploads) == servers.uploads

    isolated = {"PIP_CONFIG_FILE": os.devnull, "PATH": os.environ["PATH"]}
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--index-url",
        servers.index,
        "--target",
        tmp_path / "site",
        "sample-gpu",
        env=isolated,
    )
    assert run(sys.executable, "-m", "sample.selftest", cwd=tmp_path / "site").startswith("ok")
    project = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType>
    <UseAppHost>false</UseAppHost>
    <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
    <RestorePackagesPath>../packages</RestorePackagesPath></PropertyGroup>
    <ItemGroup><PackageReference Include="Sample" Version="1.2.0" /></ItemGroup></Project>"""
    source = f'<clear /><add key="a" value="{servers.feed}" allowInsecureConnections="true" />'
    program = (ROOT / "packaging/sample/dotnet/SelfTest/Program.cs").read_bytes()
    config = f"<configuration><packageSources>{source}</packageSources></configuration>"
    app = write(tmp_path / "app", {"App.csproj": project, "Program.cs": program, "nuget.config": config})
    assert "ok: 70.5 0 8" in dotnet("run", "--", "2", cwd=app)


@pytest.mark.parametrize("count", [1, 2, 5, 7], ids=["a NuGet package", "its symbols", "a wheel", "the last file"])
def test_a_kill_after_any_kind_of_upload_is_healed(on_gitea, dist, count):
    on_gitea.proxy.after_upload = lambda number: number == count and process.kill()
    process = subprocess.Popen(
        command("publish", dist, *on_gitea.options), env=os.environ | on_gitea.env, stderr=subprocess.DEVNULL
    )
    assert process.wait() != 0
    assert on_gitea.states(dist).count("already there") == count
    assert len(on_gitea.proxy.uploads) == 7


@pytest.mark.parametrize("fault", [503, "lose"])
def test_a_passing_fault_is_retried(servers, dist, fault):
    servers.proxy.on_upload = lambda number: fault if number in (1, servers.uploads) else None
    assert set(servers.states(dist)) <= {"published", "accepted"}
    # A file whose reply was lost is found at the destination, and is not sent again.
    assert len(servers.proxy.uploads) == servers.uploads + (2 if fault == 503 else 0)


def test_a_lasting_503_says_how_far_it_got_and_running_again_finishes(on_pypiserver, dist):
    on_pypiserver.proxy.on_upload = lambda number: 503 if number > 1 else None
    assert "5 of 7 files are done. Run the same command again" in on_pypiserver.publish(dist, status=1)["error"]
    assert json.loads((dist / "receipt.json").read_bytes())["complete"] is False
    on_pypiserver.proxy.reset()
    assert sorted(on_pypiserver.states(dist)) == ["already there"] * 5 + ["published"] * 2


def test_an_index_that_lists_nothing_is_no_success_and_no_conflict(servers, dist):
    servers.proxy.on_read = lambda path: 404 if "sample" in path else None
    for _ in range(2):
        assert servers.publish(dist, "--wait", "0", status=4)["files"][-1]["state"] == "accepted, not yet visible"
        assert json.loads((dist / "receipt.json").read_bytes())["complete"] is False
    servers.proxy.reset()
    assert servers.states(dist) == ["already there"] * 7


def test_verification_waits_for_the_index(on_pypiserver, dist):
    proxy, reads = on_pypiserver.proxy, []
    proxy.on_read = lambda path: 404 if proxy.uploads and (reads.append(path) or len(reads) < 4) else None
    assert on_pypiserver.states(dist) == ["published"] * 7


@pytest.mark.parametrize("pattern", ["sample_gpu-*.whl", "Sample.Gpu.*.nupkg"])
def test_other_bytes_under_the_same_name_stop_everything(servers, dist, tmp_path, pattern):
    earlier = shutil.copytree(dist, tmp_path / "earlier")
    repack(earlier, pattern, {"extra.txt": "other bytes"})
    servers.publish(earlier)
    assert re.search(r"conflict: .* already has \S*[Gg]pu\S*, with other bytes", servers.refusal(dist))


def test_other_bytes_behind_a_mistyped_index_stop_the_release(on_pypiserver, dist, tmp_path):
    earlier = shutil.copytree(dist, tmp_path / "earlier")
    repack(earlier, "sample_gpu-*.whl", {"sample/extra.txt": "other bytes"})
    on_pypiserver.publish(earlier)
    mistyped = ["--index-url", f"{on_pypiserver.proxy.url}smiple/", "--wait", "0"]
    assert "already exists" in on_pypiserver.publish(dist, *mistyped, status=1)["error"]


def test_a_gallerys_own_signature_is_no_conflict(on_pypiserver, dist, tmp_path):
    archive(tmp_path / "feed" / FILES[0], members(dist / FILES[0]) | {".signature.p7s": "signed"})
    assert on_pypiserver.states(dist)[0] == "already there"


def drop_cell(manifest):
    manifest.files = [file for file in manifest.files if file.cell != "gpu-linux-x86_64-cp311"]


def fail_smoke(manifest):
    manifest.cells[0].smoke = [TrialResult(command="python -m sample", status=Status.FAILED)]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda d: (d / FILES[2]).write_bytes((d / FILES[2]).read_bytes() + b"x"), "has changed since it was built"),
        (lambda d: (d / FILES[2]).unlink(), "is missing"),
        (lambda d: edit_manifest(d, drop_cell), "Nothing fills the cell gpu-linux-x86_64-cp311"),
        (lambda d: edit_manifest(d, lambda m: setattr(m.cells[0], "status", "not built")), "is missing (not built)"),
        (lambda d: edit_manifest(d, lambda m: setattr(m.gate, "ok", False)), "did not pass the gate"),
        (lambda d: edit_manifest(d, fail_smoke), "A smoke test failed. python -m sample"),
        (lambda d: repack(d, "sample-*.whl", {"sample/cut.so": b"\x7fELF"}), "readable: "),
        (lambda d: repack(d, "sample-*.whl", {"sample-1.2.0.dist-info/METADATA": BAD_DESCRIPTION}), "twine check"),
        (
            lambda d: write(
                d, {"manifest.json": (d / "manifest.json").read_bytes().replace(b"RelWithDebInfo", b"Debug")}
            ),
            "Debug",
        ),
    ],
)
def test_a_spoilt_release_uploads_nothing(on_pypiserver, dist, tmp_path, spoil, cause):
    spoil(dist)
    assert cause in on_pypiserver.refusal(dist)
    assert not (tmp_path / "feed").exists()


BAD_DESCRIPTION = (
    "Metadata-Version: 2.1\nName: sample\nVersion: 1.2.0\nDescription-Content-Type: text/x-rst\n\n`broken\n"
)


@pytest.mark.parametrize("name", ["TWINE_PASSWORD", "NUGET_API_KEY"])
@pytest.mark.parametrize("visibility", ["private"])
def test_a_wrong_or_absent_token_is_named_before_any_upload(on_gitea, dist, name):
    wrong = on_gitea.refusal(dist, env={name: "0123456789" * 4})
    assert "the credentials are wrong" in wrong
    assert name in wrong
    assert "0123456789" not in wrong
    assert re.search(f"no credentials for .*{name}", on_gitea.refusal(dist, env={name: ""}))


@pytest.mark.parametrize("visibility", ["private"])
def test_the_token_reaches_no_output_and_no_file(on_gitea, dist):
    done = cli("publish", dist, *on_gitea.options, env=on_gitea.env)
    token = on_gitea.env["NUGET_API_KEY"]
    assert token not in done.output
    assert not any(token.encode() in file.read_bytes() for file in dist.rglob("*") if file.is_file())


def test_names_from_pypirc_and_nuget_config(on_pypiserver, dist, tmp_path):
    pypirc = (
        f"[distutils]\nindex-servers = own\n[own]\nrepository = {on_pypiserver.proxy.url}\nusername = a\npassword = b\n"
    )
    config = '<configuration><packageSources><add key="Company" value="the feed" /></packageSources></configuration>'
    home = write(tmp_path / "home", {".pypirc": pypirc, "NuGet.Config": config})
    environment = {"HOME": str(home), "TWINE_REPOSITORY": "own"}
    cli("publish", dist, "--nuget-source", "company", cwd=home, env=environment)
    assert len(on_pypiserver.proxy.uploads) == 3
    assert len(list((home / "the feed").iterdir())) == 4
    assert (
        'Did you mean "company"?'
        in cli("publish", dist, "--nuget-source", "compny", cwd=home, env=environment, status=2).stderr
    )


def test_no_file_in_the_output_folder_is_run(on_pypiserver, dist):
    write(dist, {"twine.py": "open('ran', 'w')"})
    on_pypiserver.publish(dist, "--dry-run")
    assert not (dist / "ran").exists()


def test_attestations_are_passed_on(on_pypiserver, dist):
    write(dist, {"sample-1.2.0.tar.gz.publish.attestation": '{"version": 1, "envelope": "marker"}'})
    on_pypiserver.publish(dist)
    assert [b'"envelope": "marker"' in body for body in on_pypiserver.proxy.uploads] == [False, False, True]


def test_there_is_no_default_destination_and_no_guessing_at_an_index(on_pypiserver, dist):
    assert "no destination for the wheels" in cli("publish", dist, status=2).stderr
    assert "no destination for the NuGet" in cli("publish", dist, *on_pypiserver.options[:2], status=2).stderr
    assert "disagrees with the version 1.2.0" in on_pypiserver.refusal(dist, "--tag", "sample-v1.3.0")
    on_pypiserver.proxy.on_read = lambda path: 404
    assert "--index-url" in on_pypiserver.refusal(dist)


def test_host_built_code_leaves_this_machine_only_if_the_pipeline_names_the_builder(dist):
    manifest = read_manifest(dist)
    # Only its address is looked at. Nothing connects to it.
    elsewhere = PythonServer(Address("https://index.invalid/"))
    uploads, _ = preflight.check_packages(Packages(dist, manifest), {}, rehearsal=False)
    for upload in uploads:
        if upload.cell in ("sdist", "nuget-managed"):
            preflight.check_builders(manifest, {upload: elsewhere})
        else:
            with pytest.raises(PublishError, match='set "builder: host"'):
                preflight.check_builders(manifest, {upload: elsewhere})
    on_this_machine = dict.fromkeys(uploads, PythonServer(Address("http://127.0.0.1:9/")))
    preflight.check_builders(manifest, on_this_machine)
    with pytest.raises(PublishError, match="to publish it to a GitHub release"):
        preflight.check_builders(manifest, on_this_machine, to_github=True)
    named = type(manifest).model_validate_json(manifest.model_dump_json().replace('builder":"auto"', 'builder":"host"'))
    preflight.check_builders(named, dict.fromkeys(uploads, elsewhere))


def test_preflight_compares_with_the_release_that_the_destinations_hold(servers, dist, tmp_path):
    def with_policy(policy):
        document = json.loads((dist / "manifest.json").read_bytes())
        document["pipeline"]["settings"]["publish"]["regressions"] = policy
        (dist / "manifest.json").write_text(json.dumps(document), encoding="utf-8")
        return "publish", dist, *servers.options

    assert "has no release of sample before" in cli(*with_policy("refuse"), "--dry-run", env=servers.env).stderr
    library = next(data for name, data in members(dist / FILES[2]).items() if name.endswith(".so"))
    older = (
        ("python", servers.options[1], "sample", wheel(tmp_path, {"sample/a.py": ""}, "win_amd64", "sample", "1.1.0")),
        (
            "nuget",
            str(servers.feed),
            "Sample",
            nupkg(tmp_path, "Sample", {"runtimes/linux-s390x/native/a.so": library}, "1.1.0"),
        ),
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in servers.env.items():
            patch.setenv(name, value)
        for ecosystem, address, name, file in older:
            destination = destination_at(ecosystem, Address(address))
            destination.connect()
            destination.upload(Upload(file, "nuget" if ecosystem == "nuget" else "wheel", "", "", name, "1.1.0"))
    assert set(re.findall(r"platform: ([\w-]+)", servers.refusal(dist))) == {"windows-x86_64", "linux-s390x"}
    assert (
        "warning: sample: Something that the previous release had is gone"
        in cli(*with_policy("warn"), env=servers.env).stderr
    )
    page = (dist / "report.html").read_text(encoding="utf-8")
    assert all(
        text in page
        for text in ("<h1>sample 1.2.0", "RelWithDebInfo", "Changes since 1.1.0", ">published<", "glibc 2.")
    )
