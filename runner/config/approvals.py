"""Remember which of a repository's far-reaching settings the user has agreed to."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from runner.config.paths import state_file, state_folder


def _digest(repository: Path, requests: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps([str(repository), *sorted(requests)]).encode()).hexdigest()


def is_approved(repository: Path, requests: Sequence[str]) -> bool:
    return not requests or (state_folder() / "approvals" / _digest(repository, requests)).exists()


def approve(repository: Path, requests: Sequence[str]) -> None:
    state_file("approvals", _digest(repository, requests)).touch()
