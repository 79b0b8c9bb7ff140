"""Keep a long job inside the model's context window."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from runner.agent.asking import Asker
from runner.agent.conversation import estimate
from runner.agent.journal import Journal
from runner.models.base import BYTES_PER_TOKEN, Message, ModelError, Request
from runner.store.events import Compacted, Text, ToolCall, ToolResult
from runner.text import both_ends, listing, one_line

_SUMMARY_RETRIES = 2
_RESULT_BYTES = 2_000
_STUB_BYTES = 120
_LISTED_FILES = 200
_INSTRUCTIONS = (
    "You summarise an agent's transcript so that it can go on without it. Do not continue the "
    "work. Give the goal, constraints, progress, decisions, next steps, and the exact details "
    "that will be needed: paths, commands and errors. If there is an earlier summary, update it."
)


@dataclass(frozen=True, slots=True)
class Room:
    """How a window is shared out, in tokens. Small windows get smaller shares."""

    window: int

    @property
    def reserve(self) -> int:
        return min(16_384, self.window // 4)

    @property
    def tail(self) -> int:
        return min(20_000, self.window // 5)

    @property
    def summary(self) -> int:
        return min(8_000, self.window // 8)

    @property
    def result_bytes(self) -> int:
        return self.window // 5 * BYTES_PER_TOKEN

    def is_full(self, tokens: int) -> bool:
        return tokens > self.window - self.reserve


def first_kept(messages: Sequence[Message], room: Room) -> int:
    """Where the kept tail starts: at a reply, so that no call is parted from its result."""
    first, tokens = len(messages), 0
    for index in range(len(messages) - 1, 1, -1):
        tokens += estimate(messages[index].parts)
        if tokens > (room.tail if first < len(messages) else room.window // 3):
            break
        if messages[index].role == "assistant":
            first = index
    return first


def compact(journal: Journal, asker: Asker, changed_files: Callable[[], Sequence[str]]) -> bool:
    """False if there is nothing left to drop."""
    conversation, room = journal.conversation, Room(asker.window)
    if len(conversation.messages) < 2:
        return False
    first = first_kept(conversation.messages, room)
    pinned = [Text(said.text) for said in conversation.owner_said]  # kept word for word
    old = [
        Message(each.role, tuple(part for part in each.parts if part not in pinned))
        for each in conversation.messages[1:first]
    ]
    summary = _summarise(journal, asker, old, room)
    most = min(_LISTED_FILES, room.window // 200)
    lists = {"changed": changed_files(), "read": list(reversed(conversation.files_read))}
    files = (f"Files {what}: {listing(names, most)}" for what, names in lists.items() if names)
    journal.emit(
        Compacted(
            summary=summary or _stubs(conversation.summary, old, room),
            files="\n".join(files),
            first_kept=first,
            tokens_before=conversation.tokens,
            by_model=bool(summary),
        )
    )
    return True


def _lines(messages: Sequence[Message], cut: Callable[[str], str]) -> Iterator[str]:
    for message in messages:
        for part in message.parts:
            if isinstance(part, Text):
                yield f"[{message.role}] {cut(part.text)}"
            elif isinstance(part, ToolCall):
                yield f"[call {part.name}] {cut(part.arguments)}"
            elif isinstance(part, ToolResult):
                yield f"[{'error' if part.failed else 'result'}] {cut(part.text)}"


def _summarise(journal: Journal, asker: Asker, old: Sequence[Message], room: Room) -> str:
    """The model's summary, or nothing if it gives none."""
    conversation = journal.conversation
    assert conversation.start
    size = (room.window - room.reserve - room.summary) * 5 // 2  # allows for dense text
    transcript = "\n".join(_lines(old, lambda text: both_ends(text, _RESULT_BYTES)))
    text = (
        f"<request>\n{both_ends(conversation.start.request, size // 5)}\n</request>\n"
        f"<earlier_summary>\n{conversation.summary}\n</earlier_summary>\n"
        f"<transcript>\n{both_ends(transcript, size * 4 // 5)}\n</transcript>\n"
        "Write the summary."
    )
    request = Request([_INSTRUCTIONS], (), [Message("user", (Text(text),))], room.summary)
    try:
        reply = asker.try_asking(request, min(_SUMMARY_RETRIES, asker.choice.retries))
    except ModelError as error:
        if error.fault in ("auth", "billing"):
            raise
        journal.warn(f"The summary failed. {error.problem}.")
        return ""
    asker.record(replace(reply, parts=()), step=False, stop="summary")
    return reply.text if reply.stop in ("finished", "cut_off") else ""


def _stubs(earlier: str, old: Sequence[Message], room: Room) -> str:
    """Without a model: the earlier summary, and a short stub of each step since."""
    stubs = "\n".join(_lines(old, lambda text: one_line(text, _STUB_BYTES)))
    return both_ends(f"{earlier}\n{stubs}".strip(), room.summary * 3)
