"""The results of an MCP server that has nothing but tools. Pure."""

from collections.abc import Mapping

from cauce.core.messages import ImagePart, ToolResult
from cauce.core.tools import ToolSpec
from cauce.core.wire import Json
from cauce.providers.http.history import in_base64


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


def image_block(image: ImagePart) -> Json:
    """ACP has the same form."""
    return {"type": "image", "data": in_base64(image), "mimeType": image.media_type}


def called(result: ToolResult) -> Json:
    blocks: list[Json] = [{"type": "text", "text": result.content}]
    blocks += map(image_block, result.images)
    return {"content": blocks, "isError": result.is_error}
