"""A job's request and its own settings, in logs/<id>/ on its branch."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from runner.config.layers import Layer, checked, merged
from runner.config.settings import Settings
from runner.errors import ShiftworkError
from runner.store.files import Files
from runner.store.names import BRANCHES, STATES, branch_of, folder_of
from runner.store.remote import Remote, Swap
from runner.store.repo import FOLDER
from runner.text import decode, nearest, one_line

TEXT_FILE, CONFIG_FILE = "job.md", "job.config.json"
MAX_REQUEST_BYTES = 1_000_000
_TITLE_BYTES = 68


@dataclass(frozen=True, slots=True)
class Request:
    text: str
    settings: Layer
    title: str


def title_of(text: str) -> str:
    first = next((line for line in text.split("\n") if line.strip("# \t")), "")
    return one_line(first.lstrip("# \t"), _TITLE_BYTES)


def holds_request(files: Files, folder: str) -> bool:
    """Whether a folder under logs/ is a job's."""
    return any(name.lower() in (TEXT_FILE, CONFIG_FILE) for name in files.names(folder))


def read_request(files: Files, job_id: str) -> Request:
    folder = folder_of(job_id)
    names = {name.lower(): name for name in files.names(folder)}

    def read(name: str) -> str:
        path = f"{folder}/{names.get(name, name)}"
        return decode(files.read(path) or b"", path).strip()

    source = f"{folder}/{CONFIG_FILE}"
    config = _parse_config(read(CONFIG_FILE) or "{}", source)
    # A job.md beside a config's `job` is a report that thepopebot's agent wrote.
    text = config.get("job") or read(TEXT_FILE) or config.get("description")
    if not isinstance(text, str) or not text.strip():
        raise ShiftworkError(
            f"{branch_of(job_id)} holds no request",
            remedy=f"Commit it as {folder}/{TEXT_FILE}, or as `job` in {source}",
        )
    title = title_of(str(config.get("title") or text))
    return Request(text.strip(), _settings_in(config, source), title)


def _parse_config(text: str, source: str) -> dict[str, Any]:
    try:
        config = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise ShiftworkError(f"{source} is not valid JSON: {error}", remedy="Correct it") from None
    if not isinstance(config, dict):
        raise ShiftworkError(f"{source} is not a JSON object", remedy='Write it as {"job": "…"}')
    return {key.strip().lower(): value for key, value in config.items()}


def _settings_in(config: dict[str, Any], source: str) -> Layer:
    """Other tools add keys of their own, so only a near miss of one of ours is an error."""
    ours = Settings.__struct_fields__
    theirs = {"provider": config.get("llm_provider"), "name": config.get("llm_model")}
    given = {
        key: value
        for key, value in config.items()
        if key in ours or (nearest(key, ours, closeness=0.8) and not key.startswith("llm_"))
    }
    return merged(checked({"model": theirs}, source), checked(given, source))


def create_job(remote: Remote, base: str, job_id: str, text: str, settings: Layer) -> None:
    """Make the job's branch at a commit that already holds the request."""
    if not text.strip():
        raise ShiftworkError("The request is empty", remedy="Say what the job should do")
    if len(text.encode()) > MAX_REQUEST_BYTES:
        raise ShiftworkError(
            f"The request is over {MAX_REQUEST_BYTES:,} bytes",
            remedy="Commit the material as a file, and point to it",
        )
    folder, files = folder_of(job_id), Files(remote.repo, remote.repo.tree_of(base))
    if (logs := remote.repo.entries(files.tree).get("logs")) and logs.mode != FOLDER:
        raise ShiftworkError(
            "`logs` is not a folder in this repository, and a job's record goes in logs/<id>/",
            remedy="Rename it",
        )
    edits = {f"{folder}/{TEXT_FILE}": text.strip().encode() + b"\n"}
    if settings:
        edits[f"{folder}/{CONFIG_FILE}"] = json.dumps(settings, indent=2).encode() + b"\n"
    # The nonce makes the commit ours alone: pushing a ref's present value would pass for a win.
    message = f"Request: {title_of(text)}\n\nJob: {job_id}\nNonce: {secrets.token_hex(6)}\n"
    commit = remote.repo.commit(message, [base], files.tree, edits)
    taken = files.entry(folder) or remote.refs(STATES + job_id)
    if taken or not remote.swap({BRANCHES + job_id: Swap(None, commit)}):
        raise ShiftworkError(f"A job named {job_id} exists already", remedy="Choose another id")
