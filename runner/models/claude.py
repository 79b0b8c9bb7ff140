"""The Anthropic Messages API, through the anthropic SDK.

Requests are encoded here and events are read raw. The SDK's helpers would encode the whole
history again at each step, repair half a tool call into a whole one, and hide the pings that
keep a stalled stream open.
"""

import time
from collections.abc import Iterable
from typing import Any

import anthropic
import httpx2
import msgspec

from runner.config.settings import ModelChoice
from runner.models.base import EncodedMessages, Message, ModelError, Part, Reply, Request, Stop
from runner.models.faults import Service
from runner.store.events import Text, Thinking, ToolCall, ToolResult
from runner.store.result import Usage
from runner.text import encodable

API = "anthropic"
Block = dict[str, Any]

_CACHED = {"cache_control": {"type": "ephemeral"}}
_LOOKBACK_BLOCKS = 18  # a breakpoint finds the last one only within 20 blocks
_CONNECT_TIMEOUT_S = 10
_STOPS: dict[str, Stop] = {
    "end_turn": "finished",
    "stop_sequence": "finished",
    "tool_use": "finished",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "window_full",
    "pause_turn": "paused",
    "refusal": "refused",
}
_DELTA_FIELDS = {  # the delta's field, and the block's field that it adds to
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "arguments"),
}


def timeout_of(choice: ModelChoice) -> httpx2.Timeout:
    return httpx2.Timeout(choice.stall_seconds, connect=_CONNECT_TIMEOUT_S)


class Claude:
    def __init__(
        self, client: "anthropic.Anthropic", choice: ModelChoice, service: Service
    ) -> None:
        self._client = client
        self._choice = choice
        self._service = service
        self._encoded = EncodedMessages(_encode)

    def reply(self, request: Request) -> Reply:
        draft = _Draft()
        try:
            self._stream(self._body(request), draft)
        except ModelError as error:
            error.usage = draft.usage()
            raise
        return draft.reply()

    def _body(self, request: Request) -> Block:
        messages = self._encoded(request.messages)
        if request.tools:  # a request without them is a one-off, and not worth caching
            for index in _breakpoints(request.messages):
                messages[index] = _encode(request.messages[index], cached=True)
        body: Block = {"model": self._choice.name, "max_tokens": request.max_tokens, "stream": True}
        if self._choice.effort:
            body["output_config"] = {"effort": self._choice.effort}
        if request.tools:
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in request.tools
            ]
        body["system"] = [{"type": "text", "text": text} for text in request.system]
        body["system"][0] |= _CACHED if request.tools else {}
        body["messages"] = [msgspec.Raw(message) for message in messages]
        return body

    def _post(self, body: Block) -> "anthropic.Stream[object]":
        return self._client.post(
            "/v1/messages",
            cast_to=object,
            content=msgspec.json.encode(body),
            options={"headers": {"Content-Type": "application/json"}},
            stream=True,
            stream_cls=anthropic.Stream[object],
        )

    def _events(self, response: httpx2.Response) -> Iterable[Any]:
        return anthropic.Stream.raw_events(response)

    def _stream(self, body: Block, draft: "_Draft") -> None:
        service, stall_s = self._service, self._choice.stall_seconds
        try:
            with self._post(body) as stream:
                progressed = time.monotonic()
                for event in self._events(stream.response):
                    if event.event == "error":
                        error = event.json()["error"]
                        raise service.error(200, error["type"], error.get("message", ""), {})
                    if event.event != "ping" and event.data:
                        draft.add(event.json())
                        progressed = time.monotonic()
                    elif time.monotonic() - progressed > stall_s:
                        raise service.stalled(stall_s)
        except anthropic.APIStatusError as error:
            code = f"{error.type or ''} {error.error_code or ''}"
            message = error.api_message or error.message
            raise service.error(error.status_code, code, message, error.response.headers) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ if isinstance(error, anthropic.APIError) else error
            if isinstance(cause, httpx2.ReadTimeout):
                raise service.stalled(stall_s) from None
            raise service.broken(cause or error) from None
        except (ValueError, LookupError, TypeError) as error:
            raise service.broken(f"the stream is malformed ({error!r})") from None
        if not draft.stop:
            raise service.broken("the stream ended early")


class _Draft:
    """A reply as it streams in."""

    def __init__(self) -> None:
        self.stop = ""
        self._detail = ""
        self._counts: dict[str, int] = {}
        self._blocks: dict[int, tuple[Block, dict[str, list[str]]]] = {}

    def add(self, event: Block) -> None:
        kind = event["type"]
        if kind == "content_block_delta":
            if fields := _DELTA_FIELDS.get(event["delta"]["type"]):
                pieces = self._blocks[event["index"]][1]
                pieces.setdefault(fields[1], []).append(event["delta"][fields[0]])
        elif kind == "content_block_start":
            self._blocks[event["index"]] = event["content_block"], {}
        elif kind == "message_delta":
            self.stop = event["delta"].get("stop_reason") or self.stop
            details = event["delta"].get("stop_details") or {}
            self._detail = ": ".join(filter(None, map(details.get, ("category", "explanation"))))
        usage = event.get("message", event).get("usage") or {}
        self._counts |= {name: count for name, count in usage.items() if isinstance(count, int)}

    def usage(self) -> Usage:
        names = "input", "output", "cache_read_input", "cache_creation_input"
        return Usage(*(self._counts.get(f"{name}_tokens", 0) for name in names))

    def reply(self) -> Reply:
        parts = []
        for start, pieces in self._blocks.values():
            joined = {
                name: (start.get(name) or "") + "".join(each) for name, each in pieces.items()
            }
            if part := _part(start | {name: encodable(text) for name, text in joined.items()}):
                parts.append(part)
        stop = _STOPS.get(self.stop, "unusable")
        return Reply(tuple(parts), stop, self.usage(), self._detail or self.stop)


def _part(block: Block) -> Text | ToolCall | Thinking | None:
    """None for a block that the API would not take back."""
    if block["type"] == "text":
        return Text(block["text"]) if block["text"].strip() else None
    if block["type"] == "tool_use":
        arguments = block.get("arguments") or msgspec.json.encode(block.get("input", {})).decode()
        return ToolCall(block["id"], block["name"], arguments)
    unsigned = block["type"] == "thinking" and not block.get("signature")
    return None if unsigned else Thinking(API, block)


def _block(part: Part) -> Block | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Thinking():
            return part.block if part.api == API else None
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.input}
        case ToolResult():
            content: str | list[Block] = part.text
            if image := part.image:
                source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
                content = [{"type": "text", "text": part.text}, {"type": "image", "source": source}]
            block = {"type": "tool_result", "tool_use_id": part.call_id, "content": content}
            return {**block, "is_error": True} if part.failed else block


def _encode(message: Message, *, cached: bool = False) -> bytes:
    blocks = [block for block in map(_block, message.parts) if block]
    if cached:
        blocks[-1] = {**blocks[-1], **_CACHED}
    return msgspec.json.encode({"role": message.role, "content": blocks})


def _breakpoints(messages: "Iterable[Message]") -> list[int]:
    """The last user message, and the one before it if that is too far back to be found."""
    recent = list(enumerate(messages))[-4:]
    users = [index for index, message in recent if message.role == "user"]
    if len(users) < 2:
        return users
    between = sum(len(message.parts) for index, message in recent if index > users[0])
    return users if between > _LOOKBACK_BLOCKS else users[1:]
