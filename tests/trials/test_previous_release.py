"""What used to import has to import still, and what never did is excused unless no user can do without it."""

import pytest

from pypi_server import PyPI
from shipway.machines.installable import read_installable
from shipway.release.publishing.rehearsal import web_server
from shipway.trials.previous import _is_earlier, earlier_wheel
from support import cli, cli_json, pipeline, setuptools_project, write
from tried import by_module, found, only_from, pure, tried

SCRIPTS = "[console_scripts]\nbad = demo:gone"


def test_each_failure_is_held_against_the_previous_release(tmp_path):
    def release(version, **modules):
        files = {f"demo/{name}.py": text for name, text in {"__init__": "", **modules}.items()}
        files[f"demo-{version}.dist-info/entry_points.txt"] = SCRIPTS
        return pure(tmp_path / version, files, version=version, requires=["plotting; extra == 'plots'"])

    always = {"lacks": "import demo.absent", "crashes": "import os; os.abort()", "raises": "1 / 0"}
    always |= {"a_spoils": "import demo; demo.spoilt = 1", "spoilt": "import demo; assert not hasattr(demo, 'spoilt')"}
    release("1", **always, needs="", breaks="", moved="", differs="import demo.one")
    now = {"needs": "import undeclared", "breaks": "[][0]", "moved": "import plotting", "differs": "import demo.other"}
    file = release("2", **always, **now, new="import demo.absent")
    options = ["--only=clean", "--previous", tmp_path / "1", "--run", "python -c 'raise SystemExit(1)'"]
    report = tried(file, *options, status=1, env=only_from(tmp_path))
    assert by_module(report, "error") == {"breaks", "differs", "needs", "new", "__init__", None}
    assert by_module(report, "warning") == {"moved"}
    (note,) = found(report, "note")
    assert "fails in the same way in the previous release" in note["message"]
    assert "2 more files: lacks.py, raises.py" in note["message"]
    assert sum("It works in the previous release" in error["message"] for error in found(report, "error")) == 2


def test_a_main_package_that_never_imported_is_not_excused(tmp_path):
    old, new = (pure(tmp_path / n, {"demo.py": "import absent"}, version=n) for n in "12")
    assert by_module(tried(new, "--previous", old, status=1), "error") == {"demo"}


def test_compare_reads_the_index_and_a_remembered_pass_does_not_hide_a_regression(tmp_path):
    pure(tmp_path / "index", {"demo/__init__.py": "", "demo/use.py": ""})
    file = pure(tmp_path, {"demo/__init__.py": "", "demo/use.py": f"import absent # {tmp_path}"}, version="2")
    cli("try", file, "--only=clean", env=only_from(tmp_path / "index"))
    shown = cli("try", file, "--only=clean", "--compare", status=1, env=only_from(tmp_path / "index")).stdout
    assert "--compare --only clean" in " ".join(shown.split())


def test_a_previous_release_that_cannot_be_read_excuses_nothing(tmp_path):
    write(tmp_path, {"index/demo/index.html": '<a href="demo-1.0-py3-none-any.whl">demo-1.0-py3-none-any.whl</a>'})
    file = pure(tmp_path, {"demo/__init__.py": "", "demo/use.py": "import demo.absent"}, version="2")
    with web_server(tmp_path / "index") as url:
        report = tried(file, "--only=clean", "--compare", status=1, env={"PIP_INDEX_URL": url})
    assert "were not compared with the previous release" in found(report, "note")[0]["message"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("options", "words"), [(["--previous", "absent"], "does not exist"), (["--previous", ".", "--compare"], "one of")]
)
def test_a_wrong_previous_release_is_refused_at_once(tmp_path, options, words):
    assert words in cli("try", pure(tmp_path, {}), *options, status=2, cwd=tmp_path).stderr


def test_a_grave_loss_stops_a_rehearsal_and_a_release_until_it_is_accepted(tmp_path):
    old = pure(tmp_path / "old", {"demo/__init__.py": "", "demo/__init__.pyi": "", "demo/a.py": ""}, version="0.9")
    project = write(setuptools_project(tmp_path / "project"), {"demo/__init__.py": ""})
    write(project, {"setup.py": "import setuptools\nsetuptools.setup(packages=['demo'])"})
    file = pipeline(project, "abi: pure\nsdist: false\ntrials: []\n")
    with PyPI() as index:
        index.take(old.name, ("demo", "0.9", ""), old.read_bytes())
        where = {"cwd": project, "env": index.variables | {"SHIPWAY_INDEX_URL": f"{index.url}simple/"}}
        for options in (["--dry-run"], []):
            assert "shipway accept 1.0 stubs" in cli("release", file, *options, **where, status=1).output
        assert list(index.files) == [old.name]
        cli("accept", "1.0", "stubs", "--in", file)
        assert "demo/a.py" in cli("release", file, "--strict", **where, status=1).output
        cli("release", file, **where)
        assert len(index.files) == 2


def test_a_rehearsal_compares_without_credentials_and_publish_makes_up_for_a_build_that_did_not(tmp_path, monkeypatch):
    old = pure(tmp_path / "old", {"demo/__init__.py": "", "demo/use.py": ""}, version="0.9")
    files = {"demo/__init__.py": "", "demo/use.py": "import undeclared"}
    project = write(setuptools_project(tmp_path / "project"), files)
    write(project, {"setup.py": "import setuptools\nsetuptools.setup(packages=['demo'])"})
    settings = "abi: pure\nsdist: false\ntrials: clean\n"
    file = pipeline(project, settings)
    cli("build", file, "--trials", cwd=project)
    # A destination with no previous release says nothing about the next one.
    cli("publish", "dist", "--repository-url", tmp_path / "site", "--dry-run", cwd=project)
    with PyPI() as index:
        index.take(old.name, ("demo", "0.9", ""), old.read_bytes())
        logins = []
        get = index.RequestHandlerClass.do_GET
        monkeypatch.setattr(
            index.RequestHandlerClass, "do_GET", lambda self: (logins.append(self.headers["Authorization"]), get(self))
        )
        env = index.variables | {"SHIPWAY_INDEX_URL": f"{index.url}simple/"}
        assert "It works in the previous release" in cli("publish", "dist", cwd=project, env=env, status=1).output
        logins.clear()
        stated = f"publish: {{pypi: {{repository: '{index.url}legacy/'}}, regressions: %s}}"
        for policy, status in (("ignore", 0), ("warn", 1)):
            pipeline(project, settings + stated % policy)
            cli_json("release", file, "--dry-run", "-o", policy, cwd=project, env=env, status=status)
        assert (set(logins), list(index.files)) == ({None}, [old.name])


@pytest.mark.quick
def test_a_folder_of_releases_gives_the_one_before_and_never_the_wheel_itself(tmp_path):
    files = {version: pure(tmp_path, {}, version=version) for version in ("1.10", "1.9", "1.2", "2", "3")}
    wheel = read_installable(files["2"])
    assert earlier_wheel(wheel, list(files.values()), "3.12").metadata.version == "1.10"
    assert not any(_is_earlier(read_installable(files[version]), wheel) for version in "23")
    rebuilt = pure(tmp_path / "rebuilt", {"demo.py": ""}, version="2")
    assert earlier_wheel(wheel, [rebuilt], "3.12").file == rebuilt.resolve()
