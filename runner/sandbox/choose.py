"""Pick the kind of sandbox that can isolate on this machine, or refuse."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from runner.config.environment import Environment
from runner.config.settings import SandboxSettings
from runner.errors import ShiftworkError
from runner.sandbox.base import NoIsolationError, Opener
from runner.sandbox.local import find_isolation, local_sandbox


def choose_sandbox(
    env: Environment,
    settings: SandboxSettings,
    private: Sequence[Path],
    note: Callable[[str], None],
) -> Opener:
    """`private` lists what the sandbox must not read, beyond the user's home."""
    kind = (env.get("SHIFTWORK_SANDBOX") or "auto").lower()
    if kind not in ("auto", "local", "docker"):
        raise ShiftworkError(
            f"SHIFTWORK_SANDBOX cannot be {kind!r}", remedy="Use auto, local or docker"
        )
    network = settings.network == "open"
    private = [path.resolve() for path in (*private, env.file) if path]
    refusal = None
    if kind != "docker":
        try:
            isolation = find_isolation(env, private)
            return partial(local_sandbox, isolation, env, private, network=network)
        except NoIsolationError as error:
            if kind == "local":
                raise
            refusal = error

    from runner.sandbox.docker import docker_sandbox, require_engine

    try:
        require_engine()
    except NoIsolationError as error:
        if not refusal:
            raise
        raise NoIsolationError(
            f"No sandbox can keep secrets out of reach here. {refusal.problem}. {error.problem}",
            remedy=f"{refusal.remedy}, or install and start Docker",
        ) from None
    return partial(docker_sandbox, env, note, network=network)
