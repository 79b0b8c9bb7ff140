"""The tools that read skills: `skills_list` and `skill_view`."""

import posixpath
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from runner.agent.journal import Journal
from runner.agent.tools import files
from runner.agent.tools.base import Context, Output, Tool, ToolError
from runner.errors import ShiftworkError
from runner.skills.discovery import is_named
from runner.skills.placement import Placed
from runner.skills.rendering import render
from runner.store.events import Text, ToolResult
from runner.text import decode, head_of, listing, nearest

VIEW = "skill_view"
_LOADED = "This skill is already loaded, above."


class _ListArguments(Struct):
    category: str | None = None


class _ViewArguments(Struct):
    name: str
    file: str | None = None


def open_to_model(placed: Placed) -> bool:
    return not placed.skill.reading.flag("disable-model-invocation")


class Shelf:
    """The skills of one job."""

    def __init__(self, skills: Iterable[Placed], job_id: str, journal: Journal) -> None:
        self.preloaded: set[str] = set()
        self._skills = {each.skill.name.lower(): each for each in skills}
        self._job_id = job_id
        self._journal = journal

    def add(self, placed: Placed) -> None:
        """A skill that this job wrote."""
        self._skills[placed.skill.name.lower()] = placed
        self.preloaded.discard(placed.skill.name)

    def find(self, name: str) -> Placed | None:
        return self._skills.get(name.strip().lower()) or next(
            (each for each in self._skills.values() if is_named(each.skill, [name])), None
        )

    def render(self, placed: Placed, folder: str, **options: Any) -> str:
        warn = self._journal.warn
        return render(placed.skill, folder, self._job_id, warn, notes=placed.notes, **options)

    def tools(self) -> list[Tool[Any]]:
        return [
            Tool("skills_list", "List skills.", _ListArguments, self._list),
            Tool(VIEW, "Load a skill, or one of its files.", _ViewArguments, self._view),
        ]

    def _list(self, context: Context, arguments: _ListArguments) -> Output:
        skills = [
            each.skill
            for _, each in sorted(self._skills.items())
            if open_to_model(each) and each.skill.reading.flag("user-invocable") is not False
        ]
        wanted = (arguments.category or "").strip().lower()
        categories = [skill.reading.text("category").lower() for skill in skills]
        lines = [
            f"{skill.name}: {skill.description}"
            for skill, category in zip(skills, categories, strict=True)
            if wanted in ("", category)
        ]
        known = listing(sorted(set(categories) - {""}), 30) or "none"
        text = "\n".join(lines) or f"No such skills. The categories: {known}."
        return Output(_bounded(text, context, "Give a category."))

    def _view(self, context: Context, arguments: _ViewArguments) -> Output:
        placed = self.find(arguments.name)
        if not placed or not open_to_model(placed):
            names = [each.skill.name for each in self._skills.values() if open_to_model(each)]
            near = nearest(arguments.name, names, 0.5)
            advice = f"Did you mean {near}?" if near else "skills_list names them."
            raise ToolError(f"There is no skill named {arguments.name[:80]!r}. {advice}")
        folder = placed.absolute(context.sandbox.layout)
        if arguments.file and arguments.file.lower() != "skill.md":
            return Output(_helper_file(context, folder, arguments.file))
        if placed.skill.name in self.preloaded:
            return Output(f"{_LOADED} Its folder is {folder}")
        text = _bounded(self.render(placed, folder, details=True), context, f"Read {folder}.")
        return Output(_LOADED if text == self._last_view(placed) else text)

    def _last_view(self, placed: Placed) -> str | None:
        """What the conversation still holds of the skill."""
        heading = f"# Skill: {placed.skill.name}\n"
        parts = [part for each in self._journal.conversation.messages for part in each.parts]
        texts = (part.text for part in reversed(parts) if isinstance(part, Text | ToolResult))
        return next((text for text in texts if text.startswith(heading)), None)


def _helper_file(context: Context, folder: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, name))
    if not path.startswith(f"{folder}/"):
        raise ToolError(f"{name} is not in the skill's folder. Use `read` for other files.")
    try:
        text = decode(files.fetch(context, path, context.max_bytes + 1).data, name, "replace")
    except ShiftworkError:
        raise ToolError(f"{path} is not text. Use `read` or bash for it.") from None
    return _bounded(text, context, f"Use `read` on {path}.") or "The file is empty."


def _bounded(text: str, context: Context, advice: str) -> str:
    head = head_of(text, context.max_bytes)
    return text if head == text else f"{head}\n[Cut short. {advice}]"
