"""The results of an MCP server that has nothing but tools. Pure."""

import base64
from collections.abc import Mapping

from cauce.core.messages import ToolResult
from cauce.core.tools import ToolSpec
from cauce.core.wire import Json


def initialized(server: str, params: Json) -> Json:
    """What it uses is the same in every version of the protocol, so it takes the client's."""
    return {
        "protocolVersion": params.get("protocolVersion"),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": server, "version": "1"},
    }


def listed(tools: Mapping[str, ToolSpec]) -> Json:
    described = [
        {"name": name, "description": spec.description, "inputSchema": spec.parameters}
        for name, spec in tools.items()
    ]
    return {"tools": described}


def called(result: ToolResult) -> Json:
    blocks: list[Json] = [{"type": "text", "text": result.content}]
    for image in result.images:
        data = base64.b64encode(image.data).decode()
        blocks.append({"type": "image", "data": data, "mimeType": image.media_type})
    return {"content": blocks, "isError": result.is_error}
