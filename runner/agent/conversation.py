"""What the model sees. It follows from the events alone, so a resume replays the transcript."""

from collections.abc import Iterable

import msgspec

from runner.models.base import BYTES_PER_TOKEN, Message, Part, Request
from runner.store.events import (
    Compacted,
    Event,
    Gap,
    Replied,
    Said,
    Started,
    Text,
    Thinking,
    ThinkingDropped,
    ToolCall,
    ToolResult,
)

_IMAGE_TOKENS = 1_200
_PART_TOKENS = 25  # ids and markup


def estimate(parts: Iterable[Part]) -> int:
    total = 0
    for part in parts:
        content = part.text if isinstance(part, Text | ToolResult) else part
        total += _PART_TOKENS + len(msgspec.json.encode(content)) // BYTES_PER_TOKEN
        total += _IMAGE_TOKENS if isinstance(part, ToolResult) and part.image else 0
    return total


class Conversation:
    """Between compactions, it only grows."""

    def __init__(self) -> None:
        self._begin(None)

    def _begin(self, start: Started | None) -> None:
        self.start = start
        self.messages: list[Message] = []
        self.summary = ""
        self.owner_said: list[Said] = []
        self.files_read: dict[str, None] = {}
        self._skills: dict[str, str] = {}
        """What `skill_view` gave, by heading, oldest first."""
        self.tokens = 0
        if start:
            self._rebuild([Message("user", (Text(start.request),))])

    def apply(self, event: Event) -> None:
        if isinstance(event, Started | Gap):
            self._begin(event if isinstance(event, Started) else None)
        elif self.start is None:
            return
        elif isinstance(event, Said):
            self._add(Message("user", (Text(event.text),)))
            self.owner_said += [event] if event.by == "owner" else []
        elif isinstance(event, ToolResult):
            self._note_skill(event)
            self._add(Message("user", (event,)))
        elif isinstance(event, Replied) and event.parts:
            self._add(Message("assistant", event.parts))
            if event.usage.prompt:
                self.tokens = event.usage.prompt + event.usage.output
            reads = (
                each for each in event.parts if isinstance(each, ToolCall) and each.name == "read"
            )
            self.files_read |= dict.fromkeys(str(call.input.get("path")) for call in reads)
        elif isinstance(event, Compacted):
            self._compact(event, self.start)
        elif isinstance(event, ThinkingDropped):
            self._rebuild(self.messages)

    def _add(self, message: Message) -> None:
        self.tokens += estimate(message.parts)
        if self.messages and self.messages[-1].role == message.role:
            message = Message(message.role, self.messages.pop().parts + message.parts)
        self.messages.append(message)

    def _note_skill(self, result: ToolResult) -> None:
        if result.text.startswith("# Skill: ") and any(
            (call.id, call.name) == (result.call_id, "skill_view") for call in self.open_calls()
        ):
            heading = result.text.partition("\n")[0]
            self._skills.pop(heading, None)
            self._skills[heading] = result.text

    def _dropped_skills(self, kept: list[Message], room_bytes: int) -> list[str]:
        """The loaded skills that are not in `kept`: the latest that fit."""
        there = {part.text for each in kept for part in each.parts if isinstance(part, ToolResult)}
        dropped: list[str] = []
        for text in reversed(self._skills.values()):
            if text not in there and (size := len(text.encode())) <= room_bytes:
                room_bytes -= size
                dropped.insert(0, text)
        return dropped

    def _compact(self, event: Compacted, start: Started) -> None:
        kept = self.messages[event.first_kept :]
        still_there = {part.text for each in kept for part in each.parts if isinstance(part, Text)}
        pinned = [said.text for said in self.owner_said if said.text not in still_there]
        # A quarter of what was there, so that compaction still makes room.
        pinned += self._dropped_skills(kept, event.tokens_before * BYTES_PER_TOKEN // 4)
        self.summary = event.summary
        summary = f"# Your work so far, in summary\n\n{event.summary}\n\n{event.files}".strip()
        self._rebuild([Message("user", tuple(map(Text, [start.request, *pinned, summary]))), *kept])

    def _rebuild(self, messages: list[Message]) -> None:
        """Start again from these messages, less their thinking."""
        assert self.start
        self.messages = []
        self.tokens = (
            len(msgspec.json.encode([self.start.system, self.start.tools])) // BYTES_PER_TOKEN
        )
        for message in messages:
            if parts := tuple(part for part in message.parts if not isinstance(part, Thinking)):
                self._add(Message(message.role, parts))

    def open_calls(self) -> list[ToolCall]:
        """The calls that have no result yet."""
        parts = [part for message in self.messages[-2:] for part in message.parts]
        answered = {part.call_id for part in parts if isinstance(part, ToolResult)}
        return [part for part in parts if isinstance(part, ToolCall) and part.id not in answered]

    def request(self, max_tokens: int) -> Request:
        assert self.start
        return Request(self.start.system, self.start.tools, tuple(self.messages), max_tokens)
