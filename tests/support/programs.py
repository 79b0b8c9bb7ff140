"""Programs that some tests need and that `make test` does not install."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skip the test. CI installs everything, so there it fails instead."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_program(*names):
    """The path of the first of `names` that is on this machine's PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    return unavailable(f"needs {' or '.join(names)}")
