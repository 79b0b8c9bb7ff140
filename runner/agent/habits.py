"""Notice a model that gets nowhere: one that repeats itself, or whose replies are unusable."""

import re
from collections import deque
from collections.abc import Hashable
from typing import Literal

from runner.models.base import Reply

_REMEMBERED_STEPS = 12
_WARN_AT_REPEATS, STOP_AT_REPEATS = 5, 10
MAX_BAD_REPLIES = 3

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_TOOL_MARKUP = re.compile(
    r"</?(?:\w+:)?(?:function_calls|tool_calls?|tool_use|invoke|tool_code)\b[^<>]*>"
    r"|<(?:\w+:)?parameter[ =]|<function=|<\|(?:tool_call|python_tag|channel)|\[TOOL_CALLS\]"
    r"|<\uff5ctool"
)
_BARE_CALL = re.compile(
    r'(?:```\w*\s*)?\{\s*"name"\s*:\s*"\w+"\s*,\s*"(?:arguments|parameters|input)"'
)


def flaw_of(reply: Reply) -> tuple[str, str] | None:
    """What is wrong with a reply that called no tool, and what to tell the model."""
    text = reply.text
    if reply.stop == "cut_off":
        return "cut off", "Your reply was cut off by the output limit. Go on, in smaller pieces."
    if not text:
        return "empty", "Your reply was empty. Go on with the job, or reply with your summary."
    prose = _CODE.sub("", text)
    if _TOOL_MARKUP.search(prose if prose.strip() else text) or _BARE_CALL.match(text):
        return (
            "tool-call markup in plain text",
            "Your reply held a tool call as text, so nothing ran. Make a real tool call.",
        )
    return None


class Repeats:
    """Counts the steps in a row whose calls and results were all seen a moment ago."""

    def __init__(self) -> None:
        self._recent: deque[int] = deque(maxlen=_REMEMBERED_STEPS)
        self._run = 0

    def add(self, step: Hashable) -> Literal["warn", "stop"] | None:
        self._run = self._run + 1 if hash(step) in self._recent else 0
        self._recent.append(hash(step))
        if self._run >= STOP_AT_REPEATS:
            return "stop"
        return "warn" if self._run == _WARN_AT_REPEATS else None
