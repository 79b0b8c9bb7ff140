"""Make tools of what an MCP server offers."""

import base64
import json
import re
from functools import partial
from typing import Any

from mcp import types

from runner.agent.tools.base import Context, Output, Tool, ToolError
from runner.agent.tools.bash import fitted
from runner.agent.tools.files import Fetched
from runner.agent.tools.images import image_type, shown_image
from runner.extensions.mcp import Connection, ServerError
from runner.halt import HaltedError
from runner.text import head_of

_LEFT_OUT = ("$schema", "title", "oneOf", "anyOf", "allOf")  # the APIs refuse a choice at the top
_MAX_NAME = 64
_DESCRIPTION_BYTES = 2_000


def tool_of(server: str, offered: types.Tool, connection: Connection) -> Tool[Any]:
    """MCP names may hold dots, which the providers refuse."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{offered.name}")[-_MAX_NAME:]
    description = head_of(offered.description or offered.name, _DESCRIPTION_BYTES)
    schema = {"type": "object", "properties": {}} | offered.input_schema
    schema = {key: value for key, value in schema.items() if key not in _LEFT_OUT}
    return Tool(name, description, dict, partial(_call, server, offered.name, connection), schema)


def _call(
    server: str, name: str, connection: Connection, context: Context, arguments: dict[str, Any]
) -> Output:
    try:
        result = connection.call(name, arguments, context.limits.command_seconds)
    except HaltedError:
        raise ToolError("The job was stopped, so this call's effect is unknown.") from None
    except ServerError as error:
        raise ToolError(fitted(context, f"The MCP server {server} failed: {error}")) from None
    texts, image = [], None
    for part in result.content:
        if isinstance(part, types.ImageContent) and not image and (shown := _image(context, part)):
            texts.append(shown.text)
            image = shown.image
        else:
            texts.append(_text(part))
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content))
    # The Messages API takes only text with an error.
    image = None if result.is_error else image
    return Output(fitted(context, "\n".join(texts)), result.is_error, image)


def _image(context: Context, part: types.ImageContent) -> Output | None:
    try:
        data = base64.b64decode(part.data)
    except ValueError:
        return None
    return shown_image(context, "image", Fetched("", len(data), data)) if image_type(data) else None


def _text(part: types.ContentBlock) -> str:
    match part:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"[link: {part.uri}]"
        case _:
            return f"[{part.type} content that cannot be shown]"
