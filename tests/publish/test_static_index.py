import os
import re
import sys
from dataclasses import replace

import pytest
from uv import find_uv_bin

from shipway import files
from shipway.errors import PublishError
from shipway.publish.destination import Address, Upload
from shipway.publish.receipt import Receipt
from shipway.publish.static_index import StaticIndex
from shipway.publish.throwaway_index import index_server, web_server
from shipway.publish.uploading import Publication
from support import cli, cli_json, copy_sample, pipeline, run, wheel, write

PURE = {"pyproject.toml": '[project]\nname = "demo"\nversion = "1.0"\nrequires-python = ">=3.9"', "demo.py": ""}


def upload(folder, version="1.0", content=""):
    core = "Metadata-Version: 2.1\nRequires-Python: >=3.9, <4"
    file = wheel(folder, {"demo.py": content}, "any", "My_Demo", version, core=core, python="py3-none")
    return Upload(file, "wheel", "cell", files.sha256(file), "My_Demo", version)


def publish(site, one, **address):
    publication = Publication(Receipt({one: StaticIndex(Address(str(site), **address), print)}, None), print)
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


def test_pip_and_uv_install_both_variants_of_the_sample(sample_toolchains, tmp_path):
    own = "{local: cu130, platforms: linux-x86_64, publish: {pypi: {repository: ./site/cu130}}}"
    settings = f"platforms: linux-x86_64\ndotnet:\nsmoke: []\nprove-sdist: false\nvariants: {{gpu: {own}}}\n"
    file = copy_sample(tmp_path, settings + "publish: {pypi: {repository: ./site/cpu}}")
    cli("release", file, cwd=tmp_path)
    isolated = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
    installers = {
        "pip": [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"],
        "uv": [find_uv_bin(), "pip", "install", "--no-config", "--no-cache", "--python", sys.executable],
    }
    with web_server(tmp_path / "site") as url:
        for name, command in installers.items():
            for index, version in (("cpu", "1.2.0"), ("cu130", "1.2.0+cu130")):
                target = tmp_path / f"{name}-{index}"
                run(*command, "--index-url", url + index, "--target", target, "sample", env=isolated)
                assert (target / f"sample-{version}.dist-info").is_dir()
                run(sys.executable, "-m", "sample.selftest", cwd=target)


OWN_INDEX = """
abi: pure
publish: {{pypi: {{repository: pypi}}}}
variants:
  cpu: {{}}
  cu129: {{local: cu129, publish: {{pypi: {own}}}}}
smoke: {{run: python -c "import demo"}}
"""


def test_the_rehearsal_applies_pypis_rules_only_to_what_goes_there_and_says_what_users_type(tmp_path):
    own = "{repository: ./site/cu129, index: 'https://demo.example.invalid/cu129'}"
    result = cli_json("release", pipeline(write(tmp_path, PURE), OWN_INDEX.format(own=own)), "--dry-run", cwd=tmp_path)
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
        file = pipeline(write(tmp_path / "p", PURE), OWN_INDEX.format(own=f"{{repository: '{own}'}}"))
        cli("build", file, "-o", tmp_path / "dist")
        command, secrets = (
            ["publish", tmp_path / "dist", "--repository-url", usual],
            {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"},
        )
        assert "set SHIPWAY_CU129_USERNAME" in cli(*command, env=secrets, status=1).stderr
        assert not any((tmp_path / "usual").iterdir())
        cli(*command, env=secrets | {"SHIPWAY_CU129_USERNAME": "c", "SHIPWAY_CU129_PASSWORD": "d"})
    assert [len(list((tmp_path / name).iterdir())) for name in ("usual", "own")] == [2, 1]
