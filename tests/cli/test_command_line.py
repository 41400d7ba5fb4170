"""The command line, in this process."""

import inspect
import re
from pathlib import Path

import pytest

import shipway
from shipway.cli import commands
from shipway.cli.commands import COMMANDS, command_named
from shipway.cli.parsing import CommandParser
from support import cli, cli_json, pipeline, wheel, write

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert cli(command, "--help").stdout.startswith(f"usage: shipway {command} ")
    summary = command_named(command).run.__doc__.splitlines()[0]
    assert f"\n  {command:<12}{summary}\n" in cli("-h").stdout


def test_the_version():
    assert cli("--version").stdout == f"shipway {shipway.__version__}\n"


def test_a_pure_wheel_passes_and_an_empty_folder_does_not(tmp_path):
    assert "nothing to inspect" in cli("check", tmp_path, status=3).stdout
    assert cli_json("check", wheel(tmp_path, {"demo.py": ""}, "any"))["ok"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plan", "absent.yml"], "absent.yml: cannot be read"),
        (["build", "release.yml", "--builder", "hots"], 'Did you mean "host"?'),
        (["build", "release.yml", "--cell", "sdsit"], 'Did you mean "sdist"?'),
        (["build", "release.yml", "--output", "a.txt"], "a.txt is not a folder"),
        (["publish", "absent"], "absent does not exist"),
        (["smoke", ".", "--pipeline", "release.yml"], "holds no manifest.json"),
        (["release", "release.yml"], "there is no destination for the wheels"),
        (["release", "release.yml", "--repository-url", "http://a:b@127.0.0.1/"], "cannot hold credentials"),
    ],
)
def test_a_refusal_is_one_message_and_one_document_and_writes_nothing(tmp_path, arguments, cause):
    pipeline(write(tmp_path, {"a.txt": ""}))
    before = sorted(tmp_path.iterdir())
    assert cause in cli_json(*arguments, cwd=tmp_path, status=2)["error"]
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_reads_only_options_that_it_declares(name):
    command = command_named(name)
    declared = {action.dest for action in CommandParser(name, command).declared}
    assert set(re.findall(r"\bgiven\.(\w+)", inspect.getsource(command.run))) <= declared


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("check a --strict b --format=JSON c", {"paths": list(map(Path, "abc")), "strict": True, "format": "json"}),
        ("check --report HTML=a=b -o - -- -v", {"reports": [("html", Path("a=b"))], "paths": [Path("-v")]}),
        (
            "build -vj 2 a --no-cache --cell x --cell=y",
            {"jobs": 2, "verbose": True, "cache": False, "cell": ["x", "y"]},
        ),
        ("build a -j3 --no-smoke --smoke --builder= -oout", {"jobs": 3, "smoke": True, "builder": None, "cell": []}),
        ("yank a --reason --undo -y 1.0", {"reason": "--undo", "undo": False, "yes": True, "version": "1.0"}),
        ("shell a --cell x -- git log -h -- b", {"cell": "x", "command": ["git", "log", "-h", "--", "b"]}),
        ("shell --cell x a", {"pipeline": Path("a"), "command": []}),
        ("publish a --only uploads --wait 0", {"only": ["uploads"], "wait": 0}),
        ("cache --all clean", {"action": "clean", "everything": True}),
        ("cache", {"action": "info"}),
    ],
)
def test_how_options_can_be_written(line, expected):
    name, *words = line.split()
    given = CommandParser(name, command_named(name)).read(words)
    assert {key: getattr(given, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "commands:"),
        ("biuld a", 'Did you mean "build"?'),
        ("--verison", 'Did you mean "--version"?'),
        ("check --stric", 'Did you mean "--strict"?'),
        ("check a --form=json", 'Did you mean "--format"?'),
        ("check a --format jsno", 'Did you mean "json"?'),
        ("check a --report html", "FORMAT=FILE"),
        ("check a --pipeline", "--pipeline: expected one argument"),
        ("check", "required: PATH"),
        ("shell a", "required: --cell"),
        ("plan a b", "unrecognized arguments: b"),
        ("build a -j 0", '"0" is not a whole number of at least 1'),
        ("build a -j 1.5", '"1.5" is not a whole number'),
        ("publish a --wait -1", "at least 0"),
        ("try a --timeout nan", "at least 1"),
    ],
)
def test_a_mistake_is_named_on_standard_error(line, cause):
    done = cli(*line.split(), status=2)
    assert (cause in done.stderr, done.stdout) == (True, "")


def test_wildcards_are_expanded_on_windows(tmp_path, monkeypatch):
    wheel(tmp_path, {"demo.py": ""}, "any")
    cli("check", "*.whl", cwd=tmp_path, status=2)
    monkeypatch.setattr(commands, "sys", type("Windows", (), {"platform": "win32"}))
    assert cli_json("check", "*.whl", cwd=tmp_path)["ok"]
    assert "*.nupkg" in cli("check", "*.nupkg", cwd=tmp_path, status=2).output


def test_an_interruption_has_its_own_status(monkeypatch):
    def interrupt(words):
        raise KeyboardInterrupt

    monkeypatch.setattr(commands, "run", interrupt)
    assert cli("plan", status=130).stderr == "interrupted\n"
