"""Copy the default agent into a repository."""

import os
from pathlib import Path

from runner.agent.files import OWN_FOLDER, POPEBOT_FOLDER, POPEBOT_MARKS
from runner.config.paths import default_agent
from runner.errors import ShiftworkError
from runner.skills.activation import ACTIVE
from runner.store.checkout import find_checkout, owner_of
from runner.store.git import Git


def _names(folder: Path) -> set[str]:
    return {entry.name.lower() for entry in folder.iterdir()} if folder.is_dir() else set()


def add_agent(folder: Path) -> list[str]:
    """Add what is missing, and return its paths. A folder that is in no repository becomes one."""
    folder.mkdir(parents=True, exist_ok=True)
    added = []
    if not (checkout := find_checkout(folder.resolve())):
        Git(folder, owner=owner_of(folder)).run("init", "-q")
        added.append(".git (a new repository)")
    elif checkout.bare:
        raise ShiftworkError(f"{folder} is a bare repository", remedy="Run this in a clone of it")
    root = checkout.root if checkout else folder
    for path, content in _missing(root).items():
        _create(root, path, content)
        added.append(path)
    return added


def _missing(root: Path) -> dict[str, bytes | str]:
    """By path: a file's content, or a link's target."""
    stock = default_agent()
    present = _names(root / OWN_FOLDER)
    if POPEBOT_MARKS & (theirs := _names(root / POPEBOT_FOLDER)):
        present |= theirs
    present |= {"config.yaml"} if "config.yml" in present else set()
    wanted: dict[str, bytes | str] = {
        f"{OWN_FOLDER}/{file.name}": file.read_bytes()
        for file in sorted((stock / OWN_FOLDER).iterdir())
        if file.name.lower() not in present
    }
    if not (root / ACTIVE).exists() and not (root / ".pi/skills").exists():
        wanted["skills/README.md"] = (stock / "skills/README.md").read_bytes()
        wanted[f"{ACTIVE}/.gitkeep"] = b""
        # One activation then serves pi and Claude Code too.
        wanted |= dict.fromkeys((".pi/skills", ".claude/skills"), f"../{ACTIVE}")
    wanted[".gitignore"] = b".env\n"
    return {path: content for path, content in wanted.items() if not os.path.lexists(root / path)}


def _create(root: Path, name: str, content: bytes | str) -> None:
    path = root / name
    new = [path, *(parent for parent in path.parents if not parent.exists())]
    if not path.parent.resolve().is_relative_to(root.resolve()):
        raise ShiftworkError(f"{path.parent} leads out of the repository", remedy="Remove the link")
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.symlink_to(content)
    else:
        path.write_bytes(content)
    if owner := owner_of(root):
        for each in new:
            os.lchown(each, *owner)
