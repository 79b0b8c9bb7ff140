"""Python files that add tools, check tool calls, and act when a job ends.

They run in the supervisor, beside the secrets, so they come only from the policy commit.
"""

import contextlib
import hashlib
import io
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from runner.errors import ShiftworkError
from runner.store.files import Files
from runner.text import decode

FOLDER = "operating_system/extensions"
_PI_FOLDER = ".pi/extensions"

F = TypeVar("F", bound=Callable[..., Any])


class VetoError(Exception):
    """Raised by a hook to refuse a call. The model is given the message."""


@dataclass
class Call:
    """A tool call, as a hook gets it. Changes to `arguments` take effect."""

    name: str
    arguments: dict[str, Any]


@dataclass
class Registry:
    """What each file's `register(agent)` is given. docs/extensions.md is its contract."""

    job_id: str
    secret: Callable[[str], str | None]
    bash: Callable[[str], tuple[int, str]]
    Veto = VetoError
    tools: list[Callable[..., Any]] = field(default_factory=list)
    before_tools: list[Callable[[Call], object]] = field(default_factory=list)
    on_ends: list[Callable[[dict[str, Any]], object]] = field(default_factory=list)

    def tool(self, function: F) -> F:
        self.tools.append(function)
        return function

    def before_tool(self, function: F) -> F:
        self.before_tools.append(function)
        return function

    def on_end(self, function: F) -> F:
        self.on_ends.append(function)
        return function


def sources(files: Files) -> dict[str, bytes]:
    """Each extension's code, by path."""
    names = (name for name in files.names(FOLDER) if not name.startswith((".", "_")))
    paths = [f"{FOLDER}/{name}" for name in names if name.lower().endswith(".py")]
    return {path: files.read(path) or b"" for path in paths}


def approval_requests(files: Files) -> list[str]:
    return [
        f"run {path} (SHA-256 {hashlib.sha256(code).hexdigest()[:32]}) outside the sandbox"
        for path, code in sources(files).items()
    ]


def typescript_extensions(files: Files) -> list[str]:
    """Those of pi, which import pi itself and so cannot run here."""
    return [f"{_PI_FOLDER}/{name}" for name in files.names(_PI_FOLDER) if not name.startswith(".")]


def describe(error: BaseException) -> str:
    """The error, and the line of the extension that it came from."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if FOLDER in each.filename]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


@contextlib.contextmanager
def printing_to(note: Callable[[str], None]) -> Iterator[None]:
    """What an extension prints would corrupt `--json` and skip redaction, so it becomes a note."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            yield
    finally:
        if text := printed.getvalue().strip():
            note(text)


def load(path: str, code: bytes, registry: Registry) -> None:
    """A file that fails fails the job: it may have been a guard."""
    module = types.ModuleType(f"shiftwork_extension_{hashlib.sha256(code).hexdigest()[:8]}")
    sys.modules[module.__name__] = module  # dataclasses and type hints look for it there
    text = decode(code, path)
    try:
        exec(compile(text, path, "exec"), vars(module))
        if callable(register := getattr(module, "register", None)):
            register(registry)
            return
        problem = "it has no function register(agent)"
    except (Exception, SystemExit) as error:
        problem = describe(error)
    raise ShiftworkError(
        f"The extension {path} did not load: {problem}",
        remedy="Fix it, or start its name with _ to turn it off",
    )
