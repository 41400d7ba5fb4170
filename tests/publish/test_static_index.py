import os
import re
import sys
import threading
from dataclasses import replace

import pytest
from uv import find_uv_bin

import shipway
from servers import index_server
from shipway import files
from shipway.errors import PublishError, UsageError
from shipway.publish.destination import Address, LeftToTheUserError, Upload
from shipway.publish.receipt import Receipt
from shipway.publish.routing import Overrides, find_destinations
from shipway.publish.static_index import StaticIndex, locked
from shipway.publish.uploading import Publication
from shipway.release.publishing.rehearsal import web_server
from shipway.sources.staging import read_sources
from support import cli, cli_json, pipeline, pure_project, run, wheel, write


def upload(folder, version="1.0", content=""):
    core = "Metadata-Version: 2.1\nRequires-Python: >=3.9, <4"
    file = wheel(folder, {"demo.py": content}, "any", "My_Demo", version, core=core, python="py3-none")
    described = {"requires_python": ">=3.9, <4", "core_metadata": core.encode()}
    return Upload(file, "wheel", "cell", files.sha256(file), "My_Demo", version, **described)


def publish(site, one, **address):
    publication = Publication(Receipt({one: StaticIndex(Address(str(site), **address))}, None), print)
    publication.run(0)
    return str(publication.receipt.states[one])


@pytest.mark.quick
def test_pages_have_hashes_and_metadata_and_keep_earlier_releases(tmp_path):
    site = write(tmp_path / "site", {"my-demo/index.html": '<a href="old/My_Demo-0.1.tar.gz" data-yanked="">old</a>'})
    first, second = upload(tmp_path), upload(tmp_path, "1.1+cu129")
    assert [publish(site, one) for one in (first, second, first)] == ["published", "published", "already there"]
    page = (site / "my-demo" / "index.html").read_text()
    metadata = files.sha256(site / "my-demo" / f"{second.file.name}.metadata")
    assert page.startswith('<a href="old/My_Demo-0.1.tar.gz" data-yanked="">')
    assert page.count('data-requires-python="&gt;=3.9, &lt;4"') == 2
    assert f'1.1%2Bcu129-py3-none-any.whl#sha256={second.sha256}"' in page
    assert f'data-core-metadata="sha256={metadata}"' in page
    assert (site / "index.html").read_text().count('href="my-demo/"') == 1


@pytest.mark.quick
def test_other_bytes_are_a_conflict_and_a_lost_file_is_put_back(tmp_path):
    first, site = upload(tmp_path), tmp_path / "site"
    publish(site, first)
    with pytest.raises(PublishError, match="conflict"):
        publish(site, upload(tmp_path / "other", content="changed"))
    (site / "my-demo" / first.file.name).unlink()
    assert publish(site, first) == "published"
    assert (site / "my-demo" / "index.html").read_text().count("<a ") == 1


@pytest.mark.parametrize("writes", range(5))
@pytest.mark.quick
def test_whenever_it_is_interrupted_no_page_lists_a_missing_file(tmp_path, monkeypatch, writes):
    one, site, real, left = upload(tmp_path), tmp_path / "site", files.replacing, iter(range(writes))

    def failing(file):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return real(file)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "replacing", failing)
        publish(site, one)
    for page in site.rglob("index.html"):
        assert all((page.parent / link).exists() for link in re.findall(r'href="([^"#]+)', page.read_text()))
    assert publish(site, one) == "published"
    assert "my-demo" in (site / "index.html").read_text()


def test_files_that_live_elsewhere_are_listed_once_they_are_served(tmp_path):
    one, site = upload(tmp_path), tmp_path / "site"
    with web_server(tmp_path / "assets") as url:
        with pytest.raises(PublishError, match="is not there yet"):
            publish(site, one, files=url + "v{version}")
        files.copy(one.file, tmp_path / "assets" / "v1.0" / one.file.name)
        with pytest.raises(PublishError, match="has other bytes"):
            publish(site, replace(one, sha256="0"), files=url + "v{version}")
        assert not site.exists()
        assert publish(site, one, files=url + "v{version}") == "published"
    assert [file.name for file in (site / "my-demo").iterdir()] == ["index.html"]
    page = (site / "my-demo" / "index.html").read_text()
    assert f'href="{url}v1.0/' in page
    assert "metadata" not in page


def test_pip_and_uv_install_both_variants(tmp_path):
    own = "{local: cu130, publish: {pypi: {repository: ./site/cu130}}}"
    settings = f"abi: pure\ntrials: []\nvariants: {{cpu: {{}}, gpu: {own}}}\n"
    project = pure_project(tmp_path, 'requires-python = ">=3.9"')
    cli("release", pipeline(project, settings + "publish: {pypi: {repository: ./site/cpu}}"), cwd=tmp_path)
    page = (tmp_path / "site/cpu/demo/index.html").read_text()
    assert (page.count('data-requires-python="&gt;=3.9"'), page.count("data-core-metadata")) == (2, 1)
    isolated = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
    installers = {
        "pip": [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"],
        "uv": [find_uv_bin(), "pip", "install", "--no-config", "--no-cache", "--python", sys.executable],
    }
    with web_server(tmp_path / "site") as url:
        for name, command in installers.items():
            for index, version in (("cpu", "1.0"), ("cu130", "1.0+cu130")):
                target = tmp_path / f"{name}-{index}"
                run(*command, "--index-url", url + index, "--target", target, "demo", env=isolated)
                assert (target / f"demo-{version}.dist-info").is_dir()
                run(sys.executable, "-c", "import demo", cwd=target)


OWN_INDEX = """
abi: pure
publish: {{pypi: {{repository: pypi}}, regressions: ignore}}
variants:
  cpu: {{}}
  cu129: {{local: cu129, publish: {{pypi: {own}}}}}
smoke: {{run: python -c "import demo"}}
"""


def test_the_rehearsal_applies_pypis_rules_only_to_what_goes_there_and_says_what_users_type(tmp_path):
    own = "{repository: ./site/cu129, index: 'https://demo.example.invalid/cu129'}"
    result = cli_json("release", pipeline(pure_project(tmp_path), OWN_INDEX.format(own=own)), "--dry-run", cwd=tmp_path)
    assert result["install"] == [
        'pip install "demo==1.0"',
        'pip install "demo==1.0+cu129" --extra-index-url "https://demo.example.invalid/cu129"',
    ]
    assert len({row["destination"] for row in result["published"]}) == 2
    assert not (tmp_path / "site").exists()
    file = pipeline(tmp_path, OWN_INDEX.format(own="{repository: testpypi}"))
    assert "local" in cli("release", file, "--dry-run", cwd=tmp_path, status=1).stdout


def test_one_preflight_covers_all_and_a_variants_server_has_its_own_password(tmp_path):
    with index_server(tmp_path / "usual") as usual, index_server(tmp_path / "own") as own:
        file = pipeline(pure_project(tmp_path / "p"), OWN_INDEX.format(own=f"{{repository: '{own}'}}"))
        cli("build", file, "-o", tmp_path / "dist")
        command, secrets = (
            ["publish", tmp_path / "dist", "--repository-url", usual],
            {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"},
        )
        assert "set SHIPWAY_CU129_USERNAME" in cli(*command, env=secrets, status=1).stderr
        assert not any((tmp_path / "usual").iterdir())
        cli(*command, env=secrets | {"SHIPWAY_CU129_USERNAME": "c", "SHIPWAY_CU129_PASSWORD": "d"})
    assert [len(list((tmp_path / name).iterdir())) for name in ("usual", "own")] == [2, 1]


@pytest.mark.quick
def test_two_runs_with_other_caches_share_one_lock(tmp_path, monkeypatch):
    site, one = tmp_path / "site", upload(tmp_path)
    other_run = threading.Thread(target=publish, args=[site, one])
    with locked(site):
        monkeypatch.setenv("SHIPWAY_CACHE_DIR", str(tmp_path / "another cache"))
        other_run.start()
        other_run.join(0.2)
        assert not (site / "my-demo").exists()
    other_run.join()
    assert (site / "my-demo" / one.file.name).exists()
    assert sorted(path.name for path in site.iterdir()) == ["index.html", "my-demo"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        ({"my-demo/index.html": '<base href="/files/">'}, "has a <base href>"),
        ({"my-demo/index.html": "", "my-demo/index.json": "{}"}, "was written by another tool"),
        ({"my-demo/index.html": '<a href="/elsewhere/My_Demo-1.0-py3-none-any.whl">x</a>'}, "conflict"),
    ],
)
def test_a_page_that_cannot_be_added_to_safely_is_left_alone(tmp_path, pages, cause):
    site = write(tmp_path / "site", pages)
    with pytest.raises(PublishError, match=cause):
        publish(site, upload(tmp_path))
    assert {file.relative_to(site).as_posix(): file.read_text() for file in site.rglob("*.*")} == pages


@pytest.mark.quick
def test_a_yank_marks_only_its_links_and_its_undoing_restores_the_page(tmp_path):
    links = "<A class='x>y' HREF='demo-1.0.tar.gz'>demo-1.0.tar.gz</A>\r\n<a href=demo-1.1.tar.gz>demo-1.1.tar.gz</a>"
    page = write(tmp_path, {"demo/index.html": b"caf\xe9 " + links.encode()}) / "demo" / "index.html"
    index = StaticIndex(Address(str(tmp_path)))
    for reason in ("first", '"café" <b> & co'):
        index.yank("demo", index.published("demo")[:1], reason, dry_run=False)
    assert [package.yanked for package in index.published("demo")] == [True, False]
    assert b' data-yanked="&quot;caf&#233;&quot; &lt;b&gt; &amp; co">' in page.read_bytes()
    index.yank("demo", index.published("demo")[:1], None, dry_run=False)
    assert page.read_bytes().lower() == b"caf\xe9 " + links.lower().encode()


@pytest.mark.quick
def test_an_index_among_the_sources_is_refused_and_other_files_beside_one_stay(tmp_path):
    files = {"src/demo.py": "", "data/table.csv": "", "data/demo/index.html": "", "data/demo/demo-0.9.tar.gz": ""}
    write(tmp_path, files)
    with pytest.raises(UsageError, match=r"holds source files, such as demo\.py"):
        read_sources(
            shipway.load(pipeline(tmp_path, f"publish: {{pypi: {{repository: '{tmp_path / 'src'}'}}}}")),
            tmp_path / "dist",
        )
    loaded = shipway.load(pipeline(tmp_path, f"publish: {{pypi: {{repository: '{tmp_path / 'data'}'}}}}"))
    assert [name for name in read_sources(loaded, tmp_path / "dist").hashes if "data" in name] == ["data/table.csv"]


@pytest.mark.quick
def test_variants_that_share_a_repository_keep_their_own_settings_and_credentials(tmp_path, monkeypatch):
    index = "{{repository: 'http://127.0.0.1:9/', index: 'http://127.0.0.1:9/{}/'}}".format
    variants = ", ".join(f"{name}: {{local: {name}, publish: {{pypi: {index(name)}}}}}" for name in "ab")
    release = shipway.load(pipeline(tmp_path, f"publish: {{pypi: {index('all')}}}\nvariants: {{{variants}}}")).release
    for name, value in {"TWINE_PASSWORD": "shared", "SHIPWAY_B_PASSWORD": "of-b"}.items():
        monkeypatch.setenv(name.replace("PASSWORD", "USERNAME"), "team")
        monkeypatch.setenv(name, value)
    found = find_destinations(release, Overrides()).by_variant
    assert [(each.index_url, each._uploader.credentials()[1]) for each in found.values()] == [
        ("http://127.0.0.1:9/a/", "shared"),
        ("http://127.0.0.1:9/b/", "of-b"),
    ]


@pytest.mark.quick
def test_a_yank_reaches_a_flat_folders_page_and_no_new_file_undoes_it(tmp_path):
    upload(tmp_path / "site")
    index = StaticIndex(Address(str(tmp_path / "site")))
    index.yank("My_Demo", index.published("My_Demo"), "broken", dry_run=False)
    assert 'data-yanked="broken"' in (tmp_path / "site" / "index.html").read_text()
    with pytest.raises(PublishError, match="would bring it back"):
        publish(tmp_path / "site", upload(tmp_path, "1.0+cu129"))
    assert publish(tmp_path / "site", upload(tmp_path, "1.1")) == "published"
    write(tmp_path, {"site/my-demo/index.v1_json": "{}"})
    with pytest.raises(LeftToTheUserError, match=r"index\.v1_json"):
        index.yank("My_Demo", index.published("My_Demo"), "broken", dry_run=False)
