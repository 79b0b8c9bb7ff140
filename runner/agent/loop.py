"""The agent: ask the model, run its tools, and go on until it ends or a limit does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from runner.agent.asking import Asker
from runner.agent.budget import Budget
from runner.agent.compaction import Room, compact
from runner.agent.habits import MAX_BAD_REPLIES, STOP_AT_REPEATS, Repeats, flaw_of
from runner.agent.journal import Journal
from runner.agent.tools.base import (
    CUT_OFF,
    Context,
    Ending,
    MalformedCallError,
    Output,
    Tool,
    ToolError,
    call_tool,
)
from runner.models.base import ModelError, Reply
from runner.store.events import ThinkingDropped, ToolCall, ToolResult

DEFAULT_MAX_TOKENS = 32_000
_REPEATING = (
    "You are repeating the same calls and getting the same results. Try something else, or call "
    "stop. If you are waiting for something, wait for it inside one command."
)


class Agent:
    def __init__(
        self,
        journal: Journal,
        asker: Asker,
        budget: Budget,
        tools: Sequence[Tool[Any]],
        context: Context,
        *,
        deliver_messages: Callable[[], object],
        changed_files: Callable[[], Sequence[str]],
    ) -> None:
        self._journal = journal
        self._asker = asker
        self._budget = budget
        self._tools = tools
        self._context = context
        self._deliver_messages = deliver_messages
        self._changed_files = changed_files
        self._repeats = Repeats()
        self._flaws: list[str] = []  # of the bad replies in a row

    def work(self) -> Ending:
        """A limit raises LimitReachedError, a halt HaltedError, and the provider ModelError."""
        while True:
            self._context.halt.check()
            self._budget.check()
            self._deliver_messages()
            if warning := self._budget.warning():
                self._journal.tell(warning)
            reply = self._ask()
            if reply.stop == "refused":
                return Ending("failed", reply.text, f"The model refused ({reply.detail}).")
            ending = self._run_calls(reply) if reply.calls else self._judge_text(reply)
            if ending:
                return ending
            if len(self._flaws) >= MAX_BAD_REPLIES:
                flaws = ", ".join(dict.fromkeys(self._flaws))
                name = self._asker.choice.name
                return Ending(
                    "failed",
                    "",
                    f"{name} gave {len(self._flaws)} unusable replies in a row: {flaws}.",
                )

    def _ask(self) -> Reply:
        """Each fault that a change to the conversation can mend gets one more try."""
        conversation, asker = self._journal.conversation, self._asker
        mended = set()
        if Room(asker.window).is_full(conversation.tokens):
            compact(self._journal, asker, self._changed_files)
        while True:
            most = asker.choice.max_tokens or DEFAULT_MAX_TOKENS
            free = max(
                asker.window - conversation.tokens * 11 // 10, Room(asker.window).reserve // 2
            )
            try:
                return self._recorded(asker.ask(conversation.request(min(most, free))))
            except ModelError as error:
                if error.fault not in ("overflow", "binding") or error.fault in mended:
                    raise
                mended.add(error.fault)
                if error.fault == "binding":
                    self._journal.emit(ThinkingDropped())
                    continue
                # The real window is smaller than we thought.
                asker.window = min(asker.window, max(2_000, conversation.tokens))
                if not compact(self._journal, asker, self._changed_files):
                    raise

    def _recorded(self, reply: Reply) -> Reply:
        usable = reply.stop in ("finished", "cut_off") and (reply.text or reply.calls)
        kept = reply if usable or reply.stop == "paused" else replace(reply, parts=())
        self._asker.record(kept, step=True)
        if reply.stop == "window_full":
            raise ModelError(
                "overflow",
                f"The context window of {self._asker.choice.name} is full",
                remedy="Set model.context_window to its real size",
            )
        return reply if reply.stop == "refused" else kept

    def _judge_text(self, reply: Reply) -> Ending | None:
        if reply.stop == "paused":
            return None
        if flaw := flaw_of(reply):
            self._flaws.append(flaw[0])
            self._journal.tell(flaw[1])
            return None
        self._flaws.clear()
        return Ending("finished", reply.text)

    def _run_calls(self, reply: Reply) -> Ending | None:
        """In order, and with exactly one result for each."""
        ending, malformed, step = None, 0, []
        for call in reply.calls:
            try:
                if reply.stop == "cut_off":
                    raise MalformedCallError(CUT_OFF)
                output = self._run(call, stopped=bool(ending or self._context.halt.cause))
            except ToolError as error:
                output = Output(str(error), failed=True)
                malformed += isinstance(error, MalformedCallError)
            self._journal.emit(ToolResult(call.id, output.text, output.failed, output.image))
            ending = ending or output.ending
            step.append((call.name, call.arguments, output.text, output.image))
        bad = "cut off" if reply.stop == "cut_off" else "malformed tool calls"
        self._flaws = [*self._flaws, bad] if malformed == len(step) else []
        verdict = self._repeats.add(tuple(step))
        if verdict == "warn":
            self._journal.tell(_REPEATING)
        if verdict == "stop" and not ending:
            reason = f"The model is stuck: it repeated its calls for {STOP_AT_REPEATS} steps."
            return Ending("stopped", reason=reason)
        return ending

    def _run(self, call: ToolCall, *, stopped: bool) -> Output:
        if stopped:
            raise ToolError("This call did not run, because the job stopped before it.")
        return call_tool(self._tools, self._context, call)
