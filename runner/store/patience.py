"""Keep trying a remote that does not answer."""

import time
from collections.abc import Callable
from typing import TypeVar

from runner.store.remote import RemoteError

T = TypeVar("T")
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 15


def patiently(
    action: Callable[[], T], patience_s: Callable[[RemoteError], float], warn: Callable[[str], None]
) -> T:
    """Raises the last error once more than `patience_s` would have passed."""
    started, wait_s = time.monotonic(), _FIRST_WAIT_S
    while True:
        try:
            return action()
        except RemoteError as error:
            if time.monotonic() + wait_s - started > patience_s(error):
                raise
            warn(f"{error.problem}. Trying again in {wait_s:g} s.")
        time.sleep(wait_s)
        wait_s = min(wait_s * 2, _LONGEST_WAIT_S)
