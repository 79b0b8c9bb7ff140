"""The stored transcript: one JSON event a line, in segments that are each written once."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from typing import Any, cast

import msgspec

from runner.config.paths import state_folder
from runner.store.events import Event, Gap
from runner.store.formats import load
from runner.store.jobs import TRANSCRIPT_FILE, StoredJob
from runner.store.names import folder_of
from runner.store.remote import Remote
from runner.store.vault import LockedError, Vault

KEPT_BACK = "transcripts"
_FOLDER = "transcript"


def line_of(event: Event) -> bytes:
    return msgspec.json.encode(event) + b"\n"


def events_in(lines: Iterable[bytes]) -> Iterator[Event]:
    for line in lines:
        if line.strip():
            yield load(line, cast(Any, Event), "The transcript")


def segment_path(index: int) -> str:
    """In folders of 100, so that a checkpoint rewrites only small trees however long the job."""
    return f"{_FOLDER}/{index // 100:04}/{index % 100:02}.jsonl"


def kept_back_name(remote: Remote, job_id: str) -> str:
    """The name, in the state folder, of a transcript that may not go to its remote."""
    site = hashlib.sha256(remote.url.encode()).hexdigest()[:8]
    return f"{job_id.replace('/', '_')}-{site}.jsonl"


def stored_lines(job: StoredJob, vault: Vault, first_segment: int = 0) -> Iterator[bytes]:
    """The transcript as the remote has it, with a `Gap` for what cannot be decrypted."""
    repo = job.remote.repo
    if not job.state_commit:
        path = f"{folder_of(job.id)}/{TRANSCRIPT_FILE}"
        if job.tip and (entry := job.files(job.tip).entry(path)):
            yield from io.BytesIO(repo.read(entry.id))
        return
    files, locked = job.files(job.state_commit), False
    paths = [
        f"{_FOLDER}/{folder}/{name}"
        for folder in files.names(_FOLDER)
        for name in files.names(f"{_FOLDER}/{folder}")
    ]
    for path in paths[first_segment:]:
        entry = files.entry(path)
        assert entry
        try:
            yield from io.BytesIO(vault.open(path, repo.read(entry.id)))
            locked = False
        except LockedError as error:
            if not locked:
                yield line_of(Gap(f"Part of the transcript cannot be read. {error}"))
            locked = True


class TranscriptReader:
    """Gives each line once: from the remote, or from this machine if it was kept back here."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._segments = self._local_bytes = 0

    def new_lines(self, job: StoredJob) -> Iterator[bytes]:
        yield from stored_lines(job, self._vault, self._segments)
        self._segments = job.state.segments if job.state else 0
        path = state_folder() / KEPT_BACK / kept_back_name(job.remote, job.id)
        if path.is_file():
            with path.open("rb") as file:
                file.seek(self._local_bytes)
                for line in file:
                    if line.endswith(b"\n"):
                        self._local_bytes += len(line)
                        yield line
