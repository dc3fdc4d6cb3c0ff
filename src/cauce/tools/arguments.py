"""One typed description of a tool's arguments gives both its schema and its checks."""

from typing import Any, TypeVar

import msgspec

from cauce.core.messages import ToolCall
from cauce.core.tools import ToolError, ToolSpec

A = TypeVar("A", bound=msgspec.Struct)


class Arguments(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Base of a tool's arguments."""


def spec_of(name: str, description: str, arguments: type[msgspec.Struct]) -> ToolSpec:
    """The APIs want an object at the top of the schema, not a reference to one."""
    _, definitions = msgspec.json.schema_components([arguments])
    schema: dict[str, Any] = definitions.pop(arguments.__name__)
    del schema["title"]
    schema.pop("description", None)  # The class's docstring is not for the model.
    if definitions:
        schema["$defs"] = definitions
    return ToolSpec(name, description, schema)


def read_arguments(call: ToolCall, arguments: type[A]) -> A:
    """Models write `null` for an argument that they mean to leave out, and "5" for 5."""
    required = {field.name for field in msgspec.structs.fields(arguments) if field.required}
    given = {key: v for key, v in call.arguments.items() if v is not None or key in required}
    try:
        return msgspec.convert(given, arguments, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"Bad arguments: {error}") from None
