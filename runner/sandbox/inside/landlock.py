"""Landlock, through its three system calls: the bindings on PyPI lack the socket rules."""

import os
import stat
import struct
import sys

from runner.sandbox.inside.kernel import syscall

ABI_RENAME = 2
ABI_TRUNCATE = 3
ABI_SCOPES = 6
ABI_PATH_SOCKETS = 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REMOVE_FILE, _MAKE_CHAR, _MAKE_REG, _MAKE_BLOCK = 1 << 5, 1 << 6, 1 << 8, 1 << 11
_TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHT_COUNTS = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}  # by the first ABI that has so many
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3

ACCESS = {
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": ~(_MAKE_CHAR | _MAKE_BLOCK),
    "device": _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV,
    # Semaphores and shared memory: files can be made and used by name, but not listed.
    "blind": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REG | _REMOVE_FILE,
}


def kernel_abi() -> int:
    """The kernel's Landlock version, or 0 if it has none or has it turned off."""
    try:
        return syscall(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def restrict(abi: int, rules: dict[str, str]) -> None:
    """Deny this process, and all that it starts, every path that `rules` gives no access to."""
    handled = (1 << max(n for first, n in _RIGHT_COUNTS.items() if first <= abi)) - 1
    scopes = _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= ABI_SCOPES else 0
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in rules.items():
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:
            continue  # no rule, so no access
        rights = ACCESS[access] & handled
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= _FOR_FILES
        syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0)
        os.close(fd)
    syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
