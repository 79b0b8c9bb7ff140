"""Turn a checkout's skills on and off, with links in skills/active/."""

import os
import re
import unicodedata
from pathlib import Path

from runner.errors import ShiftworkError
from runner.skills.scan import scan_folder
from runner.store.checkout import hand_over

LIBRARY, ACTIVE = "skills", "skills/active"
KEEP_BUNDLED = f"{ACTIVE}/.bundled"
"""While this file exists, skills/active/ does not take the bundled skills' place."""
KEEP_BUNDLED_TEXT = "While this file is here, the skills bundled with Shiftwork stay active too.\n"
MAX_NAME_CHARACTERS = 64


def slug(text: str) -> str:
    """The nearest valid name. Empty if there is none."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(each for each in letters if not unicodedata.combining(each))
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:MAX_NAME_CHARACTERS].rstrip("-")


def _link(root: Path, name: str) -> Path:
    parts = name.split("/")
    if parts[0] == "active" or any(not part or part.startswith(".") for part in parts):
        raise ShiftworkError(f"{name!r} cannot be a skill", remedy="Name a folder of skills/")
    if not (root / ACTIVE).resolve().is_relative_to(root.resolve()):
        raise ShiftworkError(f"{ACTIVE} leads out of the repository", remedy="Remove the link")
    return root / ACTIVE / parts[-1]


def activate(root: Path, name: str) -> bool:
    """Link the folder skills/<name>. False if it was active already."""
    link, folder = _link(root, name), root / LIBRARY / name
    problems: list[str] = []
    if not scan_folder(folder, problems.append, root=root):
        raise ShiftworkError(
            problems[0] if problems else f"There is no {LIBRARY}/{name}/SKILL.md",
            remedy="`shiftwork skills list --all` shows what can be activated",
        )
    if os.path.exists(link):
        if link.resolve() == folder.resolve():
            return False
        raise ShiftworkError(f"{ACTIVE}/{link.name} is something else", remedy="Move it away")
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)  # it dangles
    # Relative, because each job has the repository at another path.
    link.symlink_to(os.path.relpath(folder.parent.resolve() / folder.name, link.parent.resolve()))
    hand_over(root, link, link.parent)
    return True


def deactivate(root: Path, name: str) -> bool:
    """Remove the link. False if there is none."""
    if not (link := _link(root, name)).is_symlink():
        return False
    link.unlink()
    if not any(link.parent.iterdir()):
        # Git keeps no empty folder, and without this one the bundled skills would be back.
        (link.parent / ".gitkeep").touch()
    return True
