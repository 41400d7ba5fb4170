"""The command line, in this process."""

import json

import pytest
import typer

import shipway
from shipway.cli import checking, planning
from shipway.cli.commands import app
from support import ROOT, cli, cli_json, pipeline, wheel, write

pytestmark = pytest.mark.quick
COMMANDS = json.loads((ROOT / "tests" / "released" / "b6c8a4c.json").read_bytes())["commands"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert cli(command, "--help").stdout.startswith(f"Usage: shipway {command} ")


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
        (["publish", "."], "holds no manifest.json"),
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


@pytest.mark.quick
@pytest.mark.parametrize(("name", "module"), [("check", checking), ("plan", planning)])
def test_a_quick_command_reads_the_same_options_with_and_without_typer(name, module):
    command, plain_options = typer.main.get_command(app).commands[name], module.plain_options
    values = {"--format": "json", "--matrix": "github"}
    for option in command.params[1:]:
        for spelling in (*option.opts, *option.secondary_opts):
            assert plain_options(["a", spelling] if option.is_flag else ["a", spelling, values.get(spelling, "value")])
    assert set(plain_options(["a"])) == {option.name for option in command.params}
    assert [plain_options(words) for words in (["--help"], [], ["a", "--stric"])] == [None] * 3
