"""Anyone who can read a repository can read its refs, so private text is encrypted or kept back."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from runner.errors import ShiftworkError

SEALED = ".age"


class LockedError(ShiftworkError):
    """The text is encrypted to a key that we don't have."""


def new_key() -> str:
    from pyrage import x25519

    return str(x25519.Identity.generate())


@cache
def _identity(key: str) -> Any:
    from pyrage import IdentityError, x25519

    # The file that age-keygen writes has comments above the key.
    lines = [line for line in key.split("\n") if not line.startswith("#")]
    try:
        return x25519.Identity.from_str("".join(lines).strip())
    except IdentityError:
        raise ShiftworkError(
            "SHIFTWORK_KEY is not an age key", remedy="Make one with `shiftwork secrets keygen`"
        ) from None


def check_key(key: str | None) -> None:
    if key:
        _identity(key)


@dataclass(frozen=True)
class Vault:
    private: bool
    """The remote is a local path, or known to be private."""
    key: str | None = field(repr=False)

    def __post_init__(self) -> None:
        check_key(self.key)  # now, not at the first checkpoint

    @property
    def can_store(self) -> bool:
        return self.private or bool(self.key)

    def seal(self, name: str, data: bytes) -> dict[str, bytes]:
        """The file to store on the remote, by name. Empty if none may go there."""
        if self.private:
            return {name: data}
        if not self.key:
            return {}
        from pyrage import encrypt

        return {name + SEALED: encrypt(data, [_identity(self.key).to_public()])}

    def open(self, name: str, data: bytes) -> bytes:
        if not name.endswith(SEALED):
            return data
        remedy = "Set SHIFTWORK_KEY to the key that the job ran with"
        if not self.key:
            raise LockedError("It is encrypted", remedy=remedy)
        from pyrage import DecryptError, decrypt

        try:
            return bytes(decrypt(data, [_identity(self.key)]))
        except DecryptError:
            raise LockedError("It is encrypted to another key", remedy=remedy) from None
