"""Find the agent's own files: SOUL.md, config.yaml and the others."""

from dataclasses import dataclass

from runner.config.paths import default_agent
from runner.store.files import Readable
from runner.text import decode

OWN_FOLDER, POPEBOT_FOLDER = "operating_system", "config"
POPEBOT_MARKS = frozenset({"soul.md", "agent.md", "job_agent.md", "crons.json", "triggers.json"})
"""Many projects have a config/. It is the agent's only if it holds one of these."""


@dataclass(frozen=True, slots=True)
class AgentFile:
    path: str
    text: str


def find_in(files: Readable, folder: str, *names: str) -> AgentFile | None:
    """The first of `names` in a folder, in any letter case."""
    present = files.names(folder)
    for name in names:
        for each in sorted(present, key=lambda each: each != name):
            path = f"{folder}/{each}".lstrip("/")
            if each.lower() == name.lower() and (data := files.read(path)) is not None:
                errors = "replace" if name.endswith(".md") else "strict"
                return AgentFile(path, decode(data, path, errors))
    return None


def find_agent_file(files: Readable, *names: str) -> AgentFile | None:
    """Look in operating_system/, then in thepopebot's config/, then in the default agent."""
    folders = [OWN_FOLDER]
    if POPEBOT_MARKS & {name.lower() for name in files.names(POPEBOT_FOLDER)}:
        folders.append(POPEBOT_FOLDER)
    for folder in folders:
        if found := find_in(files, folder, *names):
            return found
    for name in names:
        if (stock := default_agent() / OWN_FOLDER / name).is_file():
            return AgentFile(f"the default {name}", stock.read_text(encoding="utf-8"))
    return None
