"""Print what programs can rely on: commands, options, the API and the keys of JSON documents.

Each release's own copy of this script wrote tests/released/<commit>.json, which is never edited.
"""

import dataclasses
import inspect
import json
from importlib.resources import files

import shipway
import shipway.nox
from shipway.cli.commands import COMMANDS, command_named
from shipway.cli.parsing import CommandParser
from shipway.pipeline.schema import pipeline_schema
from shipway.rules import all_rules


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [f"{p.name} {p.kind.name} {'required' if p.default is p.empty else 'optional'}" for p in parameters]


def _public(value):
    if not inspect.isclass(value):
        return {"parameters": _parameters(value)}
    members = {name for name in dir(value) if not name.startswith("_") and not hasattr(Exception, name)}
    if not dataclasses.is_dataclass(value):
        return {"members": sorted(members)}
    members |= {field.name for field in dataclasses.fields(value) if not field.name.startswith("_")}
    return {"members": sorted(members), "parameters": _parameters(value)}


def _option(action):
    return {
        "spellings": action.option_strings,
        "required": action.required,
        "default": str(None if action.default == [] else action.default),
        # Earlier records were read from the help, and split a choice at its hyphens.
        "choices": [word for choice in action.choices or () for word in choice.split("-")],
    }


def _keys(schema, path=""):
    if isinstance(schema, dict):
        for key, value in schema.items():
            if key in ("properties", "$defs"):
                for name, inner in value.items():
                    yield f"{path}/{name}"
                    yield from _keys(inner, f"{path}/{name}")
            else:
                yield from _keys(value, path)


def interface():
    commands = {name: CommandParser(name, command_named(name)).declared for name in COMMANDS}
    report = json.loads(files("shipway.report").joinpath("report.schema.json").read_bytes())
    return {
        "commands": {name: {action.dest: _option(action) for action in actions} for name, actions in commands.items()},
        "api": {name: _public(getattr(shipway, name)) for name in shipway.__all__},
        "nox": _public(shipway.nox.sessions),
        "rules": list(all_rules()),
        "pipeline": sorted(_keys(pipeline_schema())),
        "report": sorted(_keys(report)),
    }


if __name__ == "__main__":
    print(json.dumps(interface(), indent=1))
