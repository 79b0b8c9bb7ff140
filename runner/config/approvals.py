"""Remember which of a repository's far-reaching settings the user has agreed to."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from runner.config.paths import state_file, state_folder


def _digest(repository: Path, request: str) -> str:
    return hashlib.sha256(f"{repository}\0{request}".encode(errors="surrogateescape")).hexdigest()


def unapproved(repository: Path, requests: Sequence[str]) -> list[str]:
    folder = state_folder() / "approvals"
    return [each for each in requests if not (folder / _digest(repository, each)).exists()]


def approve(repository: Path, requests: Sequence[str]) -> None:
    for request in requests:
        state_file("approvals", _digest(repository, request)).touch()
