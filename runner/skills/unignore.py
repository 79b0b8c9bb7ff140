"""Keep a project's ignore rules, such as `lib/`, from dropping part of a skill."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from runner.skills.activation import LIBRARY
from runner.store.checkout import find_checkout, owner_of

_RULES = f"{LIBRARY}/.gitignore"


def unignore(root: Path, written: Iterable[str]) -> list[str]:
    """Add exceptions for files that we wrote under skills/. Returns the file, if it changed."""
    paths = [path for path in written if path.startswith(f"{LIBRARY}/") and "\n" not in path]
    if not paths or not (checkout := find_checkout(root)) or (root / _RULES).is_symlink():
        return []
    request = os.fsencode("\0".join(paths))
    answer = checkout.git.run("check-ignore", "-z", "--stdin", stdin=request, ok=(0, 1))
    ignored = [
        PurePosixPath(each).relative_to(LIBRARY) for each in os.fsdecode(answer).split("\0") if each
    ]
    # Git does not look inside an ignored folder, so each folder on the way needs an exception too.
    parts = {str(each) for path in ignored for each in (path, *path.parents[:-1])}
    rules = root / _RULES
    present = rules.read_bytes() if rules.exists() else b""
    lines = [os.fsencode("!/" + re.sub(r"([\\*?\[ ])", r"\\\1", each)) for each in sorted(parts)]
    if not (new := [line for line in lines if line not in present.splitlines()]):
        return []
    rules.write_bytes(b"\n".join([*present.splitlines(), *new, b""]))
    if owner := owner_of(root):
        os.chown(rules, *owner)
    return [_RULES]
