"""Print what programs can rely on: commands, options, the API and the keys of JSON documents.

Run with a release's own source on PYTHONPATH, this wrote tests/released/<commit>.json, which is never edited.
"""

import dataclasses
import inspect
import json
import re
from importlib.resources import files

import typer.main

import shipway
import shipway.cli.commands
import shipway.nox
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


def _option(command, parameter):
    usage = parameter.get_help_record(typer.Context(command))[0]
    choices = re.findall(r"\w+(?=\|)|(?<=\|)\w+", usage)
    spellings = [*parameter.opts, *parameter.secondary_opts] if parameter.param_type_name == "option" else []
    return {
        "spellings": spellings,
        "required": parameter.required,
        "default": str(parameter.default),
        "choices": choices,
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
    commands = typer.main.get_command(shipway.cli.commands.app).commands
    report = json.loads(files("shipway.report").joinpath("report.schema.json").read_bytes())
    return {
        "commands": {name: {p.name: _option(command, p) for p in command.params} for name, command in commands.items()},
        "api": {name: _public(getattr(shipway, name)) for name in shipway.__all__},
        "nox": _public(shipway.nox.sessions),
        "rules": list(all_rules()),
        "pipeline": sorted(_keys(pipeline_schema())),
        "report": sorted(_keys(report)),
    }


if __name__ == "__main__":
    print(json.dumps(interface(), indent=1))
