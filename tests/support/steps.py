"""The replies that a scripted model can give."""

import json
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Step:
    blocks: tuple = ()
    """Each is ("text", words), ("thinking", words) or ("call", name, raw JSON)."""
    stop: str = "end_turn"
    usage: dict | None = None
    status: int = 200
    error: dict | None = None
    headers: dict = field(default_factory=dict)
    breaks: str | None = None
    """Halfway: "reset", "close", "error", "pings" or "silence"."""
    delay_s: float = 0

    def __add__(self, other):
        return replace(other, blocks=self.blocks + other.blocks)

    def but(self, **changes):
        return replace(self, **changes)


def text(words):
    return Step((("text", words),))


def thinking(words):
    return Step((("thinking", words),))


def raw_call(name, arguments):
    return Step((("call", name, arguments),), "tool_use")


def call(name, /, **arguments):
    return raw_call(name, json.dumps(arguments))


def bash(command, **more):
    return call("bash", command=command, **more)


def write(path, content="x\n"):
    return call("write", path=path, content=content)


def error(status, kind, message, headers=None, **more):
    return Step(
        status=status, error={"type": kind, "message": message, **more}, headers=headers or {}
    )


DONE = text("Done.")
EMPTY = Step()
OVERLOADED = error(529, "overloaded_error", "Overloaded")
UNAVAILABLE = error(503, "api_error", "Service unavailable")
