"""The `stop` tool: every way to end a job other than finishing it with a summary."""

from typing import Literal

from msgspec import Struct

from runner.agent.tools.base import Context, Ending, Output, Tool, ToolError


class _Arguments(Struct):
    outcome: Literal["failed", "question", "quiet"]
    message: str
    options: tuple[str, ...] | None = None


def _stop(context: Context, arguments: _Arguments) -> Output:
    outcome, message = arguments.outcome, arguments.message.strip()
    if not message and outcome != "quiet":
        raise ToolError("message is empty. Say what is wrong, or what you need to know.")
    reason = {"failed": f"The model gave up: {message}", "question": message}.get(outcome)
    ending = Ending(outcome, message, reason, arguments.options or ())
    return Output(
        "Asked. The answer follows." if outcome == "question" else "Noted.", ending=ending
    )


STOP = Tool(
    "stop",
    "End the job: failed if you cannot do it, question if you need the owner's answer "
    "(options suggests answers), quiet if it is done and there is nothing to report.",
    _Arguments,
    _stop,
)
