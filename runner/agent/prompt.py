"""Build the system prompt from the repository's personality, instructions and skills."""

import re
from collections.abc import Sequence

from runner.agent.files import AgentFile, find_agent_file, find_in
from runner.errors import ShiftworkError
from runner.skills.activation import ACTIVE
from runner.skills.discovery import Skill
from runner.store.files import BrokenLinkError, Files
from runner.store.formats import now
from runner.text import decode

MAX_PROMPT_CHARACTERS = 2_000_000
MAX_INCLUDES = 1_000
MAX_INCLUDE_DEPTH = 20

_PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}")
_GROUND_RULES = (
    "You work in a sandbox, in a git checkout. Whatever is not ignored is committed for you, so "
    "don't push. Put scratch files in $TMPDIR. To finish, reply with a summary and no tool call."
)
_SKILLS_PREAMBLE = (
    "# Active Skills\n\n"
    f"When a skill fits the task, first read its SKILL.md, in {ACTIVE}/<name>/ unless another "
    "folder is given. There, `{baseDir}` and relative paths mean that folder, and paths that "
    "start with `skills/` mean the repository's root."
)


class Renderer:
    """Expands includes and placeholders. An include cannot leave the repository."""

    def __init__(self, files: Files, skills: Sequence[Skill]) -> None:
        self._files = files
        self._skills = skills
        self._includes = self._characters = 0
        self.seen: set[str] = set()
        """The files rendered so far."""

    def render(self, file: AgentFile, parents: tuple[str, ...] = ()) -> str:
        self.seen.add(file.path)
        self._includes += 1
        self._characters += len(file.text)
        too_many = self._includes > MAX_INCLUDES or len(parents) > MAX_INCLUDE_DEPTH
        if too_many or self._characters > MAX_PROMPT_CHARACTERS:
            raise ShiftworkError(
                f"{(*parents, file.path)[0]} makes too large a prompt",
                remedy=f"Keep it under {MAX_PROMPT_CHARACTERS:,} characters, {MAX_INCLUDES:,} "
                f"includes and {MAX_INCLUDE_DEPTH} levels",
            )

        def expand(match: re.Match[str]) -> str:
            value = self._value(match[1].strip(), (*parents, file.path))
            return match[0] if value is None else value

        return _PLACEHOLDER.sub(expand, file.text)

    def _value(self, name: str, parents: tuple[str, ...]) -> str | None:
        match name.lower():
            case "datetime":
                return f"{now():%Y-%m-%dT%H:%M:%SZ}"
            case "skills":
                lines = (f"- {skill.description}" for skill in self._skills)
                return "\n".join(lines) or "No skills are active."
            case "web_search":
                file = find_agent_file(self._files, "WEB_SEARCH_UNAVAILABLE.md")
            case other:
                file = self._included(name) if other.endswith(".md") else None
                if file is None:
                    return None
        return "" if file is None or file.path in parents else self.render(file, parents)

    def _included(self, path: str) -> AgentFile | None:
        try:
            found = self._files.resolve(path.replace("\\", "/"))
        except BrokenLinkError:
            return None
        if not found or (data := self._files.read(found[0])) is None:
            return None
        return AgentFile(found[0], decode(data, found[0], errors="replace"))


def skill_listing(skills: Sequence[Skill]) -> str:
    lines = [
        f"- **{skill.name}** - {skill.description}"
        + ("" if skill.folder == f"{ACTIVE}/{skill.name}" else f" ({skill.folder}/)")
        for skill in skills
    ]
    return "\n\n".join([_SKILLS_PREAMBLE, "\n".join(lines)]) if lines else ""


def system_prompt(files: Files, skills: Sequence[Skill]) -> str:
    """Holds nothing of the job, so that one job's cache serves the next."""
    renderer = Renderer(files, skills)
    own = find_agent_file(files, "SOUL.md"), find_agent_file(files, "JOB_AGENT.md", "AGENT.md")
    sections = [renderer.render(file) for file in own if file]
    context = find_in(files, "", "AGENTS.md", "CLAUDE.md")
    if context and context.path not in renderer.seen and context.text.strip():
        sections.append(f"# Project instructions ({context.path})\n\n{context.text}")
    sections += [_GROUND_RULES, skill_listing(skills)]
    return "\n\n".join(filter(None, map(str.strip, sections)))
