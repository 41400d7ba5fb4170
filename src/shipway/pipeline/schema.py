"""The JSON Schema of a pipeline file, for editors."""

import ast
import inspect
from itertools import pairwise
from typing import Any, cast

from shipway.pipeline.model.section import Section
from shipway.pipeline.model.settings import Settings


def _subclasses(parent: type[Section]) -> list[type[Section]]:
    return [found for child in parent.__subclasses__() for found in (child, *_subclasses(child))]


def _descriptions(section: type[Section]) -> dict[str, str]:
    """Return the docstring under each of a section's settings, by the setting's key.

    pydantic could read these itself, but would then do so at every start.
    """
    found = {}
    for owner in (owner for owner in reversed(section.__mro__) if issubclass(owner, Section)):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for statement, following in pairwise(cast(ast.ClassDef, definition).body):
            match statement, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if name in section.model_fields:
                    found[str(section.model_fields[name].alias)] = inspect.cleandoc(text)
    return found


def pipeline_schema() -> dict[str, Any]:
    """Return the JSON Schema of a pipeline file, with each setting's description and its shorthand forms."""
    schema = Settings.model_json_schema()
    sections = {section.__name__: section for section in _subclasses(Section)}
    for name, described in {"Settings": schema, **schema["$defs"]}.items():
        for setting, text in _descriptions(sections[name]).items():
            described["properties"][setting]["description"] = text
    schema["properties"]["extends"] = {"type": "string", "description": "A file whose settings this one builds on."}
    schema["$defs"]["Variant"]["properties"]["matrix"] = {
        "type": ["object", "array"],
        "description": "Lists of values, or a list of rows. Each combination becomes a variant, with {key} filled in.",
    }
    del schema["required"]
    schema["anyOf"] = [{"required": ["configuration"]}, {"required": ["extends"]}]
    for section in (schema, *schema["$defs"].values()):
        section["patternProperties"] = {"^x-": {}}
        for name, setting in section["properties"].items():
            setting.pop("title", None)
            if name not in section.get("required", ()) and name != "configuration":
                described = {key: setting.pop(key) for key in ("description", "default") if key in setting}
                options = [o for o in setting.get("anyOf", [setting]) if o != {"type": "null"}]
                section["properties"][name] = described | {"anyOf": [*options, {"type": "null"}]}
    for name in (name for name in schema["$defs"] if sections[name].shorthand):
        schema["$defs"][name]["type"] = ["object", "string"]
    schema["$defs"]["BuiltAgainst"]["type"] = ["object", "string", "number"]
    schema["$defs"]["Variant"]["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "shipway pipeline"}
