"""Read a stored, versioned JSON document."""

from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from runner.errors import ShiftworkError

T = TypeVar("T")
VERSION = 1
"""Of the result, the state, the transcript and the messages. Older ones must always open."""


def now() -> datetime:
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


class _Versioned(msgspec.Struct):
    version: int = VERSION


def load(data: bytes | str, kind: type[T], source: str) -> T:
    try:
        if msgspec.json.decode(data, type=_Versioned).version > VERSION:
            raise ShiftworkError(
                f"{source} was written by a newer Shiftwork", remedy="Upgrade Shiftwork"
            )
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ShiftworkError(
            f"{source} is damaged: {error}", remedy="Restore it from git's history, or delete it"
        ) from None


def dump(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"
