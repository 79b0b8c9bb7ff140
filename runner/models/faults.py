"""Tell what kind of fault a provider's error is, and what to do about it."""

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from runner.models.base import Fault, ModelError
from runner.text import one_line

# Neither has a status or a code of its own at any provider, so these go by wording.
_BILLING = re.compile(
    r"billing_error|credit balance|spend_limit|spend(ing)? limit|usage limits?|insufficient_quota"
    r"|insufficient (credits|balance|funds)|billing_hard_limit",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"(prompt|input) is too long|context[_ ](length|window|size|limit)|request_too_large"
    r"|maximum (prompt length|number of tokens)|too many (input )?tokens|reduce the length",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API[_ ]key[_ ](not valid|invalid|expired)|valid API key", re.IGNORECASE)
_BINDING = re.compile(r"bound to a different conversation|invalid `?signature", re.IGNORECASE)
_STATUS_OF_TYPE = {  # for an error that arrives inside a stream, whose status is 200
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}
_MAX_MESSAGE_BYTES = 500


@dataclass(frozen=True, slots=True)
class Service:
    """How to name a provider in an error."""

    model: str
    host: str
    credential: str
    address_setting: str

    def error(self, status: int, code: str, message: str, headers: Mapping[str, str]) -> ModelError:
        """`code` is whatever type or code the error's body gave."""
        status = _STATUS_OF_TYPE.get(code.partition(" ")[0], 500) if status < 300 else status
        wait_s = _retry_after_s(headers)
        fault = _fault_of(status, f"{code} {message}", waits=wait_s is not None)
        what, remedy = {
            "auth": ("Authentication failed", f"Check {self.credential}"),
            "billing": ("Billing error", "Add credit, or raise the account's spend limit"),
            "overflow": ("The context window is full", "Set model.context_window to its real size"),
            "transient": ("The provider is not available", "Try later, or set model.fallback"),
        }.get(fault, ("The request was refused", "Check the model's name and settings"))
        said = one_line(message, _MAX_MESSAGE_BYTES)
        problem = f"{what}: {self.host} answered {status} for {self.model}: {said}"
        return ModelError(fault, problem, remedy=remedy, retry_after_s=wait_s)

    def broken(self, cause: object) -> ModelError:
        """The connection failed, stalled or ended early."""
        return ModelError(
            "transient",
            f"No whole reply from {self.host} for {self.model}: {cause}",
            remedy=f"Check the network and {self.address_setting}",
        )

    def stalled(self, seconds: float) -> ModelError:
        return self.broken(f"the stream stalled for {seconds:g} s")


def _fault_of(status: int, words: str, *, waits: bool) -> Fault:
    if status < 500 and not waits and (status == 402 or _BILLING.search(words)):
        return "billing"
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(words)):
        return "auth"
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(words)):
        return "overflow"
    if status in (402, 408, 409, 429) or status >= 500:
        return "transient"
    return "binding" if _BINDING.search(words) else "rejected"


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0.0, float(value))
    with contextlib.suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
