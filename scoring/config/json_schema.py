"""The config's model as JSON Schema, so that Helm refuses what the scorer would.

`python -m scoring.config.json_schema FILE` writes it into the chart's schema.
"""

import json
import sys
from pathlib import Path

from pydantic import TypeAdapter

from kube.objects import Json
from runtime.durations import DURATION_PATTERN
from scoring.config.amounts import NUMBER_PATTERN
from scoring.config.fields import Duration
from scoring.config.schema import Args

_DEFINITIONS = "#/definitions/"
_BLANK = {"type": "null"}
_KEPT_OUT = ("title", "description", "default", "format", "writeOnly")


def with_scorer_config(chart_schema: Json) -> Json:
    args = Args.model_json_schema(ref_template=_DEFINITIONS + "{model}")
    definitions = {**args.pop("$defs"), "ScorerConfig": args}
    del args["required"]  # The chart supplies prometheusURL.
    # HappyEdge's whole file is taken too, and is not checked here. Nor is a config that is unused.
    config = {"if": {"required": ["profiles"]}, "else": {"$ref": f"{_DEFINITIONS}ScorerConfig"}}
    is_used = {
        "properties": {
            "scorer": _within("existingConfigMap", {"const": ""}),
            "scheduler": _within("enabled", {"const": True}),
        }
    }
    chart_schema |= {"if": is_used, "then": _within("scorer", _within("config", config))}
    plain = {name: _plain(each) for name, each in definitions.items()}
    return {
        **chart_schema,
        "definitions": {**plain, "Duration": TypeAdapter(Duration).json_schema()},
    }


def _within(key: str, schema: Json) -> Json:
    return {"properties": {key: schema}}


def _plain(schema: Json) -> Json:
    """With no annotations, and with blanks allowed wherever a key may be left out."""
    if schema.get("pattern") == DURATION_PATTERN:
        return {"$ref": f"{_DEFINITIONS}Duration"}
    result = {key: value for key, value in schema.items() if key not in _KEPT_OUT}
    if "anyOf" in result:
        pattern = {"pattern": result.pop("pattern")} if "pattern" in result else {}
        choices = [_plain(each | pattern) for each in result.pop("anyOf") if each != _BLANK]
        chosen = choices[0] if len(choices) == 1 else {"anyOf": choices}
        result |= _or_blank(chosen) if _BLANK in schema["anyOf"] else chosen
    if result.get("type") in ("number", "integer"):  # It may be in quotes.
        result = {"pattern": NUMBER_PATTERN, **result, "type": [result["type"], "string"]}
    if by_pattern := result.pop("patternProperties", None):
        [(of_names, values)] = by_pattern.items()
        result |= {"propertyNames": {"pattern": of_names}, "additionalProperties": values}
    for key in ("additionalProperties", "items", "propertyNames"):
        if isinstance(result.get(key), dict):
            result[key] = _plain(result[key])
    if "properties" in result:
        result["additionalProperties"] = _BLANK  # As when an overlay takes a mistake back.
        required = result.get("required", ())
        result["properties"] = {
            name: _plain(each) if name in required else _or_blank(_plain(each))
            for name, each in result["properties"].items()
        }
    return result


def _or_blank(schema: Json) -> Json:
    """`if` gives a shorter message than `anyOf`, which lists every alternative's."""
    return schema if "if" in schema else {"if": _BLANK, "else": schema}


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(json.dumps(with_scorer_config(json.loads(path.read_text())), indent=2) + "\n")
