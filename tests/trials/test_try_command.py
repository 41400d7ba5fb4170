"""What `shipway try` takes: sdists, folders, names on an index, waivers and bad input."""

import tarfile

import pytest
from packaging.tags import parse_tag

from shipway.machines.installable import tag_admits
from shipway.release.publishing.rehearsal import web_server
from support import EXTENSION, cli, cli_json, need, need_compiler, setuptools_project, write
from tried import found, only_from, pure, statuses, tried


def sdist(folder, source):
    project = write(setuptools_project(folder / "demo-1.0"), {"demo.c": source, "PKG-INFO": "Name: demo\nVersion: 1.0"})
    with tarfile.open(folder / "demo-1.0.tar.gz", "w:gz") as archive:
        archive.add(project, project.name)
    return folder / "demo-1.0.tar.gz"


@pytest.mark.parametrize(
    ("start", "status", "words"),
    [
        ("", 0, None),
        ('#include "left_out.h"', 1, "left_out.h"),
        ("#include <anothers/library.h>", 3, "this machine lacks something that the build needs"),
        (
            "#include <stdlib.h>\n__attribute__((constructor)) static void f(void) { abort(); }",
            1,
            "`import demo` fails",
        ),
    ],
    ids=["sound", "lacks its header", "needs a system library", "builds a wheel that crashes"],
)
def test_an_sdist_is_built_and_its_wheel_is_imported(tmp_path, start, status, words):
    need_compiler()
    (trial,) = tried(sdist(tmp_path, f"{start}\n{EXTENSION}"), status=status)["trials"]
    assert words in trial["reason"] if words else trial["status"] == "passed"


def test_crates_that_cannot_be_fetched_are_not_the_sdists_fault(tmp_path):
    need("cargo")
    with web_server(tmp_path) as url:
        pass
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": "import subprocess\ndef build_wheel(*_, **__): subprocess.run(['cargo', 'fetch'], check=True)",
        "Cargo.toml": '[package]\nname = "demo"\n[dependencies]\nother = {version = "1", registry = "closed"}',
        ".cargo/config.toml": f'net.retry = 0\nhttp.proxy = ""\nregistries.closed.index = "sparse+{url}"',
        "src/lib.rs": "",
        "PKG-INFO": "Name: demo\nVersion: 1.0",
    }
    with tarfile.open(tmp_path / "demo-1.0.tar.gz", "w:gz") as archive:
        archive.add(write(tmp_path / "demo-1.0", files), "demo-1.0")
    (trial,) = tried(tmp_path / "demo-1.0.tar.gz", status=1)["trials"]
    assert (trial["status"], trial["obstacle"]) == ("not run", "went wrong")


def test_a_name_is_fetched_from_the_users_index_whose_password_stays_hidden(tmp_path):
    page = tmp_path / "index" / "demo"
    for version, code in (("1.0", "import absent"), ("2.0", "")):
        pure(page, {"demo.py": code}, version=version)
    write(page, {"index.html": "".join(f'<a href="{file.name}">{file.name}</a>' for file in page.glob("*.whl"))})
    with web_server(tmp_path / "index") as url:
        index = {"PIP_INDEX_URL": url.replace("://", "://user:hunter2-token@")}
        broken = cli("try", "Demo==1.0", "--verbose", status=1, env=index)
        assert "reproduce: shipway try Demo==1.0 --only clean" in broken.stdout
        assert statuses(tried("demo==2.0", env=index))["clean"] == "passed"
        absent = cli("try", "demo==3", status=2, env=index)
    assert "the index has no demo==3. Its latest versions are 1.0, 2.0" in absent.stderr
    assert "hunter2" not in broken.output + absent.output


def test_a_wheel_gets_its_sibling_from_the_same_folder_and_a_failure_can_be_waived(tmp_path):
    pure(tmp_path / "index", {"core.py": ""}, name="core", version="5")
    pure(tmp_path / "dist", {"core.py": "OURS = True"}, name="core")
    pure(tmp_path / "dist", {"demo.py": "from core import OURS", "extra.py": "import absent"}, requires=["core"])
    options = {"env": only_from(tmp_path / "index"), "cwd": tmp_path}
    assert [finding["path"] for finding in found(tried("dist", status=1, **options), "error")] == ["extra.py"]
    write(tmp_path, {"waivers.yml": "waivers: [{rule: trial, symbol: absent, reason: known}]"})
    assert [f["waived"] for f in tried("dist", "--waivers", "waivers.yml", **options)["findings"]] == ["known"]
    assert cli_json("check", "dist", "--waivers", "waivers.yml", cwd=tmp_path)["findings"] == []


@pytest.mark.quick
@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["empty"], 3, "nothing was tried"),
        (["dits"], 2, "dits is not a file or a folder. To fetch a package, write NAME==VERSION"),
        (["absent.whl"], 2, "No such file"),
        (["cut-1-py3-none-any.whl"], 2, "not a zip archive"),
        (["demo-1.0-py3-none-any (1).whl"], 2, "this one was renamed"),
        (["Demo.1.0.nupkg"], 2, "the file is empty"),
        (["empty/notes.txt"], 2, "only wheels (.whl), sdists (.tar.gz) and NuGet packages"),
        (["empty", "--only", "oldest"], 2, 'Did you mean "oldest-machine"?'),
        (["empty", "--python", "three"], 2, "--python: "),
        (["empty", "--run", "a && b"], 2, "the option once for each command"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, arguments, status, words):
    write(tmp_path, {"empty/notes.txt": "", "cut-1-py3-none-any.whl": "text", "Demo.1.0.nupkg": ""})
    pure(tmp_path, {"demo.py": ""}).rename(tmp_path / "demo-1.0-py3-none-any (1).whl")
    assert words in " ".join(cli("try", *arguments, status=status, cwd=tmp_path).output.split())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("tag", "admitted"),
    [
        ("py3-none", "3.9 3.13 3.13t pypy3.11 graalpy3.12"),
        ("py310-none", "3.13 3.13t pypy3.11 graalpy3.12"),
        ("cp310-abi3", "3.13"),
        ("cp313-cp313", "3.13"),
        ("cp313-cp313t", "3.13t"),
        ("pp311-pypy311_pp73", "pypy3.11"),
        ("graalpy312-graalpy250_312_native", "graalpy3.12"),
        ("cp27-cp27mu", ""),
    ],
)
def test_which_pythons_a_tag_admits(tag, admitted):
    (parsed,) = parse_tag(f"{tag}-any")
    assert [p for p in ("3.9", "3.13", "3.13t", "pypy3.11", "graalpy3.12") if tag_admits(parsed, p)] == admitted.split()
