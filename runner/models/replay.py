"""A model that plays a script, for the demo."""

import json
from collections.abc import Iterable

from runner.models.base import Reply, Request
from runner.store.events import Text, ToolCall


class Replay:
    def __init__(self, steps: Iterable[str | tuple[str, dict[str, object]]]) -> None:
        """Each step is a tool's name with its arguments, or the text that ends the job."""
        self._steps = enumerate(steps)

    def reply(self, request: Request) -> Reply:
        index, step = next(self._steps, (0, ""))
        if isinstance(step, str):
            return Reply((Text(step),) if step else ())
        return Reply((ToolCall(f"call_{index}", step[0], json.dumps(step[1])),))
