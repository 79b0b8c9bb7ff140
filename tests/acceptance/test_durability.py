"""Jobs at full scale: 200 crashes, and 3,000 steps."""

import itertools

import pytest

from tests.support.crashes import crash_run
from tests.support.lab import COMMAND, JOB
from tests.support.processes import peak_memory_mib
from tests.support.steps import DONE, bash, thinking

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]


def test_200_jobs_killed_at_random_are_each_published_once(lab):
    tally = crash_run(lab, jobs=200, seed=2027)

    print(f"\n200 jobs, none lost or published twice: {dict(tally)}")
    assert (tally["kills"], tally["races"]) == (200, 50)


def test_3000_steps_on_a_small_window_take_flat_memory_and_flat_checkpoints(lab):
    lab.add_remote(http=True)
    lab.server.private, lab.model.window, lab.model.keep_requests = True, 16_000, False
    limits = {"steps": 4000, "cost_usd": 500}
    lab.configure(model={"context_window": 16_000}, limits=limits, checkpoint_seconds=0.5)
    lab.push_job()
    lab.launch = {"program": COMMAND}
    memory, pushed = {}, {0: 0}

    def step(number):
        def reply(_):
            if number % 500 == 0 and number:
                pushed[number] = sum(lab.server.push_sizes)
                memory[number] = round(peak_memory_mib(worker.pid), 1)
            work = bash(
                f"echo {number} | tee file-{number % 20}; head -c 600 /dev/urandom | base64"
            )
            return thinking(f"Step {number}") + work if number < 3000 else DONE

        return reply

    lab.model.play(map(step, itertools.count()))
    worker = lab.start_work()
    done = worker.wait(timeout_s=3000)

    early, late = pushed[1000] // 1000, (pushed[3000] - pushed[2000]) // 1000
    print(f"\nPeak MiB by step: {memory}. Bytes pushed a step: {early} early, {late} late")
    assert (done.json["status"], done.json["steps"]) == ("succeeded", 3001)
    assert lab.remote.show(f"logs/{JOB}/transcript.jsonl").count('"type":"tool_result"') == 3000
    assert memory[3000] - memory[500] < 5
    assert late < early * 1.5
