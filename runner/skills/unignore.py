"""Keep a project's ignore rules, such as `lib/`, from dropping part of a skill unnoticed."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from runner.skills.activation import LIBRARY
from runner.skills.scan import Warn
from runner.store.checkout import Checkout, find_checkout, hand_over
from runner.store.git import ignore_pattern
from runner.text import listing

RULES = f"{LIBRARY}/.gitignore"


def _ignored(checkout: Checkout, paths: Iterable[str]) -> list[str]:
    request = os.fsencode("\0".join(sorted(paths)))
    answer = checkout.git.run("check-ignore", "-z", "--stdin", stdin=request, ok=(0, 1))
    return os.fsdecode(answer).split("\0")[:-1]


def unignore(root: Path, written: Iterable[str], warn: Warn) -> bool:
    """Add exceptions for the folders of files that we wrote, and say whether any was needed.

    A file that is ignored by its own name stays so, since it may come to hold a credential.
    """
    paths = [path for path in written if path.startswith(f"{LIBRARY}/") and "\n" not in path]
    if not paths or not (checkout := find_checkout(root)) or (root / RULES).is_symlink():
        return False
    if not (ignored := _ignored(checkout, paths)):
        return False
    folders = {str(each) for path in ignored for each in PurePosixPath(path).parents[:-2]}
    escaped = (ignore_pattern(each) for each in _ignored(checkout, folders))
    present = (root / RULES).read_bytes().splitlines() if (root / RULES).exists() else []
    wanted = (os.fsencode(f"!{each.removeprefix(LIBRARY)}/") for each in escaped)
    if new := [line for line in wanted if line not in present]:
        (root / RULES).write_bytes(b"\n".join([*present, *new, b""]))
        hand_over(root, root / RULES)
    if left := _ignored(checkout, ignored):
        warn(f"Git ignores {listing(left)}. Jobs get only what you commit: see `git add -f`.")
    return bool(new)
