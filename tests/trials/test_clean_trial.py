"""What the clean and the lowest trial take for an error, a warning and a note."""

import json
import re
import shlex

import jsonschema

from support import ROOT, THIS_PYTHON, cli, need_linux, wheel, write
from tried import extension, found, only_from, pure, statuses, tried

SCRIPTS = "demo-1.0.dist-info/entry_points.txt"
PLATFORM_TESTS = """
from demo._common import AIX
def backend():
    if AIX:
        from . import _aix
    else:
        from . import _here
"""


def test_every_fault_of_a_wheel_is_one_error_and_what_is_optional_is_a_note(tmp_path):
    files = {
        "demo/__init__.py": PLATFORM_TESTS,
        "demo/_common.py": "import os\nAIX = os.name == 'aix'",
        "demo/_aix_helper.py": "import demo._aix_api",
        "demo/_here.py": "import demo._here_api",
        "demo/spoils.py": "import demo; demo.spoilt = True",
        "demo/spoilt.py": "import demo, os\nif demo.__dict__.get('spoilt') is True: os.abort()",
        **{f"demo/user_{n}.py": "from demo.left_out import x" for n in range(40)},
        "demo/sub/__init__.py": "from . import gone",
        "demo/sub/deeper.py": "",
        "demo/table.py": "import os; open(os.path.join(os.path.dirname(__file__), 'table.csv'))",
        "demo/plots.py": "import matplotlib.pyplot",
        "demo/advice.py": "try:\n import matplotlib\nexcept ImportError:\n raise RuntimeError('install it') from None",
        "demo/_aix.py": "from demo import _aix_api, _aix_helper",
        "demo/odd.py": "1 / 0",
        "demo/tests/test_it.py": "import os; os.abort()",
        "demo/__main__.py": "import os; os.abort()",
        "demo/cli.py": "def main(): pass",
        "pytest_demo.py": "import pytest",
        SCRIPTS: "[console_scripts]\ngood = demo.cli:main\nbad = demo.cli:gone\n[pytest11]\ndemo = pytest_demo",
    }
    report = tried(pure(tmp_path, files), status=1)
    jsonschema.validate(report, json.loads((ROOT / "src/shipway/report/report.schema.json").read_bytes()))
    errors = {finding["symbol"]: finding["message"] for finding in found(report, "error")}
    assert list(errors) == ["demo._here_api", "demo.sub.gone", "demo/table.csv", "demo.left_out", None]
    assert "39 more files" in errors["demo.left_out"]
    assert errors[None].startswith("The script bad fails on this machine: AttributeError")
    assert [finding["path"] for finding in found(report, "warning")] == ["demo/odd.py"]
    optional, foreign = (finding["message"] for finding in found(report, "note"))
    assert "wants an optional dependency. Lacking: pytest, matplotlib." in optional
    assert "is imported only on other platforms. Lacking: demo._aix_api." in foreign
    assert "1 more file: _aix_helper.py" in foreign
    assert statuses(report)["clean"] == "failed"


def test_an_undeclared_dependency_fails_and_the_printed_command_shows_it_again(tmp_path):
    # The developer's own environment has it, and so has the Python that comes from conda-forge.
    file = pure(tmp_path / "two words", {"demo/__init__.py": "\nimport packaging.version"})
    shown = cli("try", file, status=1, env={"PYTHONPATH": str(ROOT / "tests")}).stdout
    assert "`import demo` fails on this machine: ModuleNotFoundError: No module named 'packaging'" in shown
    assert "demo/__init__.py:2" in shown
    assert "declare it under dependencies" in shown
    need_linux()
    command = shlex.split(shown.partition("reproduce: ")[2].splitlines()[0])
    assert command == ["shipway", "try", str(file), "--only", "clean", "--python", THIS_PYTHON]
    assert "No module named 'packaging'" in cli(*command[1:], status=1).stdout


def test_a_wheel_has_to_install_and_to_hold_something(tmp_path):
    pure(tmp_path, {}, name="empty")
    pure(tmp_path, {"README.md": ""}, name="text")
    pure(tmp_path, {"demo-stubs/__init__.pyi": ""}, name="stubs")
    pure(tmp_path, {"demo.py": ""}, name="impossible", requires=["other<1", "other>1"])
    report = tried(tmp_path, "--only=clean", status=1, env=only_from(tmp_path))
    assert {error["artifact"].partition("-")[0] for error in found(report, "error")} == {"empty", "text", "impossible"}


def test_a_dependency_that_fails_by_itself_is_not_the_wheels_fault(tmp_path):
    pure(tmp_path / "index", {"broken.py": "raise RuntimeError('mine')"}, name="broken")
    file = pure(tmp_path, {"demo.py": "import broken"}, requires=["broken"])
    (trial,) = tried(file, "--only=clean", status=1, env=only_from(tmp_path / "index"))["trials"]
    assert (trial["status"], trial["obstacle"]) == ("not run", "went wrong")
    assert "broken, which fails by itself" in trial["reason"]


def test_a_waiver_accepts_only_the_module_that_it_names_and_holds_with_any_secret(tmp_path):
    modules = {f"demo/{name}.py": "import demo.lost" for name in ("a_legacy", "postgres")}
    file = pure(tmp_path, {"demo/__init__.py": "", **modules})

    def try_waiving(paths, status):
        write(tmp_path, {"waivers.yml": f"waivers: {{rule: trial, path: {paths}, reason: unused}}"})
        options = ["--only=clean", "--waivers", tmp_path / "waivers.yml"]
        return cli("try", file, *options, status=status, env={"POSTGRES_PASSWORD": "postgres"}).stdout

    assert re.search(r"error\[trial\].*: demo/(postgres|\*\*\*).py", try_waiving("demo/a_legacy.py", 1))
    assert re.search(r"none-any +waived", try_waiving("[demo/a_legacy.py, demo/postgres.py]", 0))


def test_a_lower_bound_that_is_too_low_is_a_warning_that_names_the_dependency(tmp_path):
    for version, text in (("1.0", ""), ("2.0", "NEW = 1")):
        for name in ("helper", "bystander"):
            pure(tmp_path / "index", {f"{name}/__init__.py": text}, name=name, version=version)
    files = {"demo/__init__.py": "", "demo/use.py": "from helper import NEW"}
    # Neither a namesake nor a later version on the index may take the wheel's place.
    for version in ("1.0", "9"):
        pure(tmp_path / "index", {"demo/__init__.py": "raise SystemExit"}, version=version)
    for bound, lowest, named in (("1", "failed", ["helper"]), ("2", "passed", [])):
        file = pure(tmp_path, files, requires=[f"helper>={bound}", "bystander", "absent; extra == 'more'"])
        report = tried(file, env=only_from(tmp_path / "index"))
        assert (statuses(report)["clean"], statuses(report)["lowest"]) == ("passed", lowest)
        assert [f["symbol"] for f in found(report, "warning") if "with helper 1.0:" in f["message"]] == named


def test_a_module_that_fails_in_another_way_with_the_lowest_versions_fails_that_trial_too(tmp_path):
    for version, text in (("1.0", "OLD = 1"), ("2.0", "NEW = 1")):
        pure(tmp_path / "index", {"helper.py": text}, name="helper", version=version)
    files = {"demo/__init__.py": "", "demo/use.py": "from helper import OLD, NEW", "demo/never.py": "1 / 0"}
    report = tried(pure(tmp_path, files, requires=["helper"]), env=only_from(tmp_path / "index"))
    assert [f["path"] for f in found(report, "warning") if "with helper 1.0:" in f["message"]] == ["demo/use.py"]


def test_an_extension_has_to_import_unless_it_is_a_plug_in_that_lacks_its_library(tmp_path):
    need_linux()
    helper = extension(tmp_path / "away", "helper", "int help(void) { return 1; }", ["-Wl,-soname,libhelp.so.1"])
    calls = "int help(void); int use(void) { return help(); }"
    members = {
        "demo/__init__.py": "try:\n from demo import _fast\nexcept ImportError:\n pass",
        "demo/choose.py": "def load():\n try:\n  from demo import _chosen\n except ImportError:\n  pass",
        **{f"demo/{name}.abi3.so": extension(tmp_path, name, calls, [helper]) for name in ("_chosen", "_fast")},
        "demo/_unbound.abi3.so": extension(tmp_path, "_unbound", calls),
        "demo/libplain.so": helper,
    }
    report = tried(wheel(tmp_path, members), "--only", "clean", status=1)
    assert [finding["path"] for finding in found(report, "error")] == ["demo/_fast.abi3.so", "demo/_unbound.abi3.so"]
    assert "libhelp.so.1: cannot open shared object file" in found(report, "error")[0]["message"]
    assert [finding["path"] for finding in found(report, "note")] == ["demo/_chosen.abi3.so"]


def test_a_command_runs_in_the_clean_environment_with_what_it_asks_for(tmp_path):
    pure(tmp_path / "index", {"checker.py": ""}, name="checker")
    file = pure(tmp_path / "dist", {"demo.py": "ANSWER = 42"})
    write(tmp_path, {"demo.py": "ANSWER = 0", "check.py": "import checker, demo\nassert demo.ANSWER == 42"})
    options = {"env": only_from(tmp_path / "index"), "cwd": tmp_path}
    tried(file, "--run", "python check.py", "--with", "checker", **options)
    (error,) = found(tried(file, "--run", "python check.py", status=1, **options), "error")
    assert "No module named 'checker'" in error["message"]


def test_a_passed_trial_is_remembered_until_the_file_or_a_resolved_version_changes(tmp_path):
    counter = tmp_path / "imports.txt"
    code = f"with open({str(counter)!r}, 'a') as stream: stream.write('x')"
    pure(tmp_path / "index", {"helper.py": ""}, name="helper")

    def imports(text, *options):
        counter.write_text("")
        file = pure(tmp_path, {"demo.py": text}, requires=["helper"]) if text else next(tmp_path.glob("*.whl"))
        cli("try", file, "--only", "clean", *options, env=only_from(tmp_path / "index"))
        return len(counter.read_text())

    assert [imports(code), imports(None), imports(None, "--no-cache"), imports(f"{code} ")] == [1, 0, 1, 1]
    pure(tmp_path / "index", {"helper.py": ""}, name="helper", version="2")
    assert imports(None) == 1
