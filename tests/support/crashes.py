"""Kill workers at seeded random moments, resume their jobs elsewhere, and check every outcome."""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import time
from collections import Counter

from tests.support.processes import wait_for
from tests.support.programs import require_program
from tests.support.steps import DONE, bash, thinking

STEPS = 6


def _model(request):
    """Does the first step whose result it has not seen, so it goes on from any checkpoint."""
    seen = set(request.results)
    step = next((n for n in range(STEPS) if f"made {n}" not in seen), None)
    if step is None:
        return DONE
    command = f"echo {step} >{step}.txt; rm -f README.md; sleep .05; echo made {step}"
    return thinking(f"Step {step}") + bash(command)


def _kill_machine(worker):
    """The worker dies together with the git commands that it is running."""
    worker.signal(signal.SIGSTOP)
    doomed, parents = [], [worker.pid] if worker.poll() is None else []
    while parents:
        found = subprocess.run(
            ["pgrep", "-P", ",".join(map(str, parents)), "^git"], capture_output=True
        )
        parents = list(map(int, found.stdout.split()))
        doomed += parents
    for pid in doomed:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    worker.signal(signal.SIGKILL)
    return worker.wait().code == -signal.SIGKILL


class _PushTrap:
    """Holds the chosen push, before or after the remote applies it, until its sender is dead."""

    def __init__(self, server):
        self.sprung = False
        self._left = self._after = None
        serve = server._serve_git

        def hold():
            self.sprung = True
            wait_for(lambda: not self.sprung)

        def trapped(exchange, path, query, body):
            if not path.endswith("git-receive-pack") or body == b"0000" or self._left is None:
                return serve(exchange, path, query, body)
            final = b" refs/heads/job/" in body[:2000]
            self._left -= 1
            if self._left >= 0 and not final:
                return serve(exchange, path, query, body)
            self._left = None
            if self._after:
                exchange.answer = lambda *_: None
                serve(exchange, path, query, body)
            exchange.close_connection = True
            return hold()

        server._serve_git = trapped

    def arm(self, pushes_first, *, after):
        self._left, self._after = pushes_first, after

    def release(self):
        self._left, self.sprung = None, False


def crash_run(lab, jobs, seed):
    require_program("pgrep")
    chance, tally = random.Random(seed), Counter()
    remote = lab.add_remote(http=True)
    lab.server.private, lab.model.keep_requests = True, False
    lab.configure(checkpoint_seconds=0.05, lease_seconds=2, verify=f"test -f {STEPS - 1}.txt")
    lab.model.play(itertools.repeat(_model))
    trap = _PushTrap(lab.server)
    for job in "warm-up", "timing":
        lab.push_job(job)
        started = time.monotonic()
        lab.work(job=job)
    whole_s = time.monotonic() - started

    names = [f"job-{number}" for number in range(jobs)]
    for number, job in enumerate(names):
        lab.push_job(job)
        in_push = number % 3 == 0
        if in_push:
            trap.arm(chance.choice([0, 1, 2, 99]), after=chance.random() < 0.5)
        worker = lab.start_work(job=job)
        if in_push:
            wait_for(lambda: trap.sprung)
        else:
            # No later than its last push, so that there is still a worker to kill.
            trap.arm(99, after=chance.random() < 0.5)
            moment = time.monotonic() + chance.uniform(0, whole_s * 0.9)
            wait_for(lambda moment=moment: trap.sprung or time.monotonic() > moment)
        caught = trap.sprung
        killed = _kill_machine(worker)
        trap.release()
        tally.update(kills=killed, in_push=caught)

    time.sleep(2)  # the last lease lapses
    for number, job in enumerate(names):
        racing = number % 4 == 0
        flags = ["--take-over"] if number % 8 == 0 else []
        workers = [lab.start_work(job=job, flags=flags) for _ in range(1 + racing)]
        codes = [worker.wait().code for worker in workers]
        assert 0 in codes, [worker.so_far for worker in workers]
        assert set(codes) <= {0, 75}
        tally.update(races=racing)
        _check(remote, job)
    remote.git("fsck", "--strict")
    return tally


def _check(remote, job):
    made = [f"{n}.txt" for n in range(STEPS)]
    result = remote.result(job)
    assert (result["status"], result["files_changed"]) == ("succeeded", [*made, "README.md"])
    assert remote.state(job)["result"] == result
    assert remote.git("rev-list", "--count", f"main..job/{job}") == "2\n"  # request and result
    assert remote.git("show", *(f"job/{job}:{name}" for name in made)).split() == list(
        map(str, range(STEPS))
    )
    events = map(json.loads, remote.show(f"logs/{job}/transcript.jsonl", job).splitlines())
    outputs = [
        event["text"]
        for event in events
        if event["type"] == "tool_result" and not event.get("failed")
    ]
    assert outputs == [f"made {n}" for n in range(STEPS)]
