"""Time the real command against a scripted model. Run it with `python -m bench.overhead`."""

import contextlib
import itertools
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.anthropic import Anthropic
from tests.support.lab import COMMAND, Lab, Repository
from tests.support.processes import peak_memory_mib
from tests.support.steps import DONE, bash

RUNS = 5
JOBS = (f"job-{number}" for number in itertools.count())


@contextlib.contextmanager
def new_lab():
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        lab = Lab(root, stack.enter_context(Anthropic()), stack)
        lab.launch = {"program": COMMAND}
        yield lab


def start_ms(lab):
    started = time.monotonic()
    assert lab.run(job=next(JOBS)).code == 0
    return (lab.model.requests[-1].at - started) * 1000


def command_ms(lab, *arguments):
    started = time.monotonic()
    assert lab.shiftwork(*arguments).code == 0
    return (time.monotonic() - started) * 1000


def step_ms(lab, steps):
    """From a reply being chosen to the next request, so with the stand-in's time to send it."""
    chosen = []

    def step(number):
        return lambda _: chosen.append(time.monotonic()) or bash(f"echo {number}")

    lab.model.requests.clear()
    assert lab.run(*map(step, range(steps)), job=next(JOBS), flags=["--max-cost", "99"]).code == 0
    arrivals = [request.at for request in lab.model.requests[1:]]
    return statistics.fmean(b - a for a, b in zip(chosen, arrivals, strict=True)) * 1000


def memory_mib(lab, command):
    peak = []

    def measure(_):
        peak.append(peak_memory_mib(worker.pid))
        return DONE

    worker = lab.start_run(bash(command), measure, job=next(JOBS))
    assert worker.wait().code == 0
    return peak[0]


def skills(folder):
    text = "---\nname: skill-{0}\ndescription: Repairs service {0}.\n---\nRestart it.\n"
    return {f"{folder}/skill-{n}/SKILL.md": text.format(n) for n in range(1000)}


def report(label, measure, *arguments):
    median = statistics.median(measure(*arguments) for _ in range(RUNS))
    print(f"| {label} | {median:,.1f} |", flush=True)


def main():
    with new_lab() as lab:
        report("`--help` (ms)", command_ms, lab, "--help")
        report("Start to first request (ms)", start_ms, lab)
        for steps in 30, 300:
            report(f"Each of {steps} steps (ms)", step_ms, lab, steps)
        report("Supervisor's peak memory (MiB)", memory_mib, lab, "true")
        report("The same, with 200 MB of output", memory_mib, lab, "seq -f 'line %044.0f' 4000000")
    with new_lab() as lab:
        Repository(lab.home, {}).write(skills(".shiftwork/skills"))
        report("Start, with 1,000 skills in the home (ms)", start_ms, lab)
    with new_lab() as lab:
        lab.repo.commit(skills("skills/active"))
        lab.repo.git("gc", "-q")
        report("Start, with 1,000 skills in the project (ms)", start_ms, lab)
        report("`skills list` of those (ms)", command_ms, lab, "skills", "list")
    with new_lab() as lab:
        lab.repo.write({f"src/{n // 100}/{n}.txt": f"{n}\n" * 100 for n in range(20_000)})
        for command in ["add", "-A"], ["-c", "gc.auto=0", "commit", "-qm", "Many"], ["gc", "-q"]:
            lab.repo.git(*command)
        report("Start, with 20,000 files (ms)", start_ms, lab)


if __name__ == "__main__":
    main()
