"""Say how a job stands, and what to do next."""

import shlex
import sys
from datetime import datetime
from typing import NoReturn

from runner.cli.printing import say, say_json
from runner.store.formats import now
from runner.store.names import BRANCHES
from runner.store.remote import Remote, RemoteError
from runner.store.result import NOT_ENDED, RESUMABLE, Result, exit_code, money
from runner.text import count

_LISTED_FILES = 20


def _next_steps(result: Result, remote: Remote) -> list[tuple[str, str]]:
    job, branch = shlex.quote(result.id), shlex.quote(result.branch)
    if result.bundle:
        return [("Publish it", f"shiftwork publish {shlex.quote(result.bundle)}")]
    steps = []
    if result.files_changed:
        steps.append(("See the changes", f"shiftwork jobs diff {job}"))
    if result.status in ("succeeded", "blocked") and result.files_changed:
        in_checkout = remote.local and not remote.local.bare
        steps.append(
            ("Merge them", f"git merge {branch}" if in_checkout else f"git pull origin {branch}")
        )
    if result.status == "waiting":
        steps.append(("Answer", f"shiftwork jobs reply {job} 'ANSWER' --resume"))
    elif result.status in (*RESUMABLE, "interrupted", "queued"):
        steps.append(("Go on", f"shiftwork jobs resume {job}"))
    steps.append(("Read the log", f"shiftwork jobs logs {job}"))
    return steps


def _commit_of(result: Result, remote: Remote) -> str:
    try:
        tip = None if result.status in NOT_ENDED else remote.refs(BRANCHES + result.id)
    except RemoteError:
        tip = None
    return f" at {tip[BRANCHES + result.id][:12]}" if tip else ""


def show_result(result: Result, remote: Remote, checkpointed: datetime | None = None) -> None:
    color = {0: "green", 1: "red"}.get(exit_code(result.status), "yellow")
    if result.summary and result.summary not in (result.reason or ""):
        say(
            "The model says:\n"
            + "\n".join(f"  {line}" for line in result.summary.split("\n"))
            + "\n"
        )
    say(f"{result.status}: {result.branch}{_commit_of(result, remote)}", color)
    rows = [("Reason", result.reason or ""), ("Options", " | ".join(result.options))]
    if verify := result.verify:
        outcome = "passed" if verify.passed else f"failed with exit code {verify.exit_code}"
        rows.append(
            ("Verify", f"{verify.command} ({'not run' if verify.exit_code is None else outcome})")
        )
    names = list(result.files_changed[:_LISTED_FILES])
    if rest := len(result.files_changed) - len(names):
        names.append(f"and {rest:,} more")
    rows.append(("Changed", "\n".join(names) or ("nothing" if result.finished else "")))
    cost = money(result.cost_usd)
    rows.append(
        ("Cost", f"{cost}, {count(result.steps, 'step')}, {result.model}" if result.model else "")
    )
    if checkpointed and not result.finished:
        rows.append(("Last checkpoint", f"{(now() - checkpointed).total_seconds():,.0f} s ago"))
    for label, value in [*rows, *_next_steps(result, remote)]:
        if value:
            say(f"  {label + ':':<17}" + value.replace("\n", "\n" + " " * 19))


def finish(result: Result, remote: Remote, *, as_json: bool, failed: bool = False) -> NoReturn:
    """Exit with the job's code, which is not 0 if the command itself has `failed`."""
    if as_json:
        say_json(result)
    else:
        show_result(result, remote)
    sys.exit(exit_code(result.status) or int(failed))
