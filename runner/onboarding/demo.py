"""A small repository with a bug, and a script that fixes it."""

import tempfile
from pathlib import Path

from runner.models.replay import Replay
from runner.store.checkout import Checkout, require_checkout
from runner.store.git import Git

REQUEST = "total.sh leaves out the last line of a file with no final newline. Fix it."
SETTINGS = {
    "verify": "bash test.sh",
    "protected": ["test.sh"],
    "model": {"provider": "anthropic", "name": "scripted", "price": {"input": 0, "output": 0}},
}
_FILES = {
    "total.sh": """\
# Adds up the numbers on stdin.
total=0
while read -r number; do
  total=$((total + number))
done
echo "$total"
""",
    "test.sh": """\
total=$(printf '1\\n2\\n3' | bash total.sh)
[ "$total" = 6 ] || { echo "FAILED: expected 6, got $total"; exit 1; }
echo passed
""",
}


def make_repository() -> Checkout:
    """It stays afterwards, for the user to look at."""
    folder = Path(tempfile.mkdtemp(prefix="shiftwork-demo-"))
    for name, text in _FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    author = [("user.name", "Shiftwork"), ("user.email", "shiftwork@localhost")]
    git = Git(folder, config=[*author, ("commit.gpgSign", "false")])
    git.run("init", "-q", "--template=", "-b", "main")
    git.run("add", "--force", *_FILES)
    git.run("commit", "-q", "-m", "Add a script that totals numbers")
    return require_checkout(folder)


def scripted_model() -> Replay:
    fix = {"old_text": "read -r number;", "new_text": 'read -r number || [ -n "$number" ];'}
    return Replay(
        [
            ("bash", {"command": "bash test.sh"}),
            ("read", {"path": "total.sh"}),
            ("edit", {"path": "total.sh", **fix}),
            ("bash", {"command": "bash test.sh"}),
            "`read` fails on a last line with no newline, so the loop dropped it. "
            "It now counts that line too, and test.sh passes.",
        ]
    )
