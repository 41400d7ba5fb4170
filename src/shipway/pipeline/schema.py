"""The JSON Schema of a pipeline file, for editors."""

from typing import Any

from shipway.pipeline.model.settings import Settings


def pipeline_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema()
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
    for name in ("Step", "FurtherProject", "Environment"):
        schema["$defs"][name]["type"] = ["object", "string"]
    schema["$defs"]["BuiltAgainst"]["type"] = ["object", "string", "number"]
    schema["$defs"]["Variant"]["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "shipway pipeline"}
