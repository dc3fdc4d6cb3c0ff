"""The config file's JSON Schema, from the same classes that check it."""

from typing import Any

import msgspec
from msgspec import inspect as types

from cauce.channels.registry import BUILT_IN, settings_type_of
from cauce.config.schema import AGENT_KEYS, FileSettings
from cauce.core.settings import Settings
from cauce.core.wire import Json
from cauce.providers.registry import default_registry

_WRITTEN_AS: dict[str, Json] = {
    "duration": {"type": ["number", "string"]},
    "size": {"type": "string"},
}


def config_schema() -> Json:
    schema = schema_of(FileSettings)
    registry = default_registry()
    keys: Json = {}
    for settings_type in registry.settings_types().values():
        keys = schema_of(settings_type)["properties"] | keys
    agent = schema["properties"]["agents"]["anyOf"][1]
    agent["properties"]["model"]["examples"] = [*registry.aliases, "claude-code", "local"]
    agent["properties"]["model_config"] = {
        "type": "object",
        "properties": keys,
        "additionalProperties": False,
    }
    agent["properties"] |= {key: keys[key] for key in AGENT_KEYS}
    channels = {kind: schema_of(settings_type_of(kind)) for kind in BUILT_IN}
    schema["properties"]["channels"]["anyOf"][1] |= {
        "properties": {"type": {"type": "string", "examples": list(channels)}},
        "required": ["type"],
        "allOf": [
            {"if": {"properties": {"type": {"const": kind}}}, "then": own}
            for kind, own in channels.items()
        ],
    }
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "cauce.yaml", **schema}


def schema_of(settings_type: type[Settings]) -> Json:
    return _schema(types.type_info(settings_type))


def _schema(shape: types.Type) -> Json:
    match shape:
        case types.Metadata():
            form = (shape.extra or {}).get("form", "")
            inner = _WRITTEN_AS.get(form) or _schema(shape.type)
            return inner | (shape.extra_json_schema or {})
        case types.StructType():
            return {
                "type": "object",
                "properties": {
                    each.name: _schema(each.type) | _default(each) for each in shape.fields
                },
                "required": [each.name for each in shape.fields if each.required],
                "additionalProperties": False,
            }
        case types.UnionType():
            options = [
                _schema(each) for each in shape.types if not isinstance(each, types.NoneType)
            ]
            return options[0] if len(options) == 1 else {"anyOf": options}
        case types.ListType():
            # One value stands for a list of it. Both forms share one object, to be added to.
            item = _schema(shape.item_type)
            return {"anyOf": [{"type": "array", "items": item}, item]}
        case types.DictType():
            return {"type": "object", "additionalProperties": _schema(shape.value_type) or True}
        case types.LiteralType():
            return {"enum": list(shape.values)}
        case types.IntType() | types.FloatType():
            bounds = {"minimum": shape.ge, "exclusiveMinimum": shape.gt, "maximum": shape.le}
            kind = "integer" if isinstance(shape, types.IntType) else "number"
            return {"type": kind} | {key: n for key, n in bounds.items() if n is not None}
        case types.BoolType():
            return {"type": "boolean"}
        case types.StrType():
            return {"type": ["string", "number", "boolean"]}
    return {}


def _default(field: types.Field) -> dict[str, Any]:
    if field.default in (msgspec.NODEFAULT, None, ""):
        return {}
    if isinstance(field.type, types.Metadata) and field.type.extra == {"form": "size"}:
        return {"default": f"{field.default >> 30}G"}
    return {"default": field.default}
