"""Limits on cost, steps and time, a model that repeats itself, and long jobs."""

import itertools
import json

import pytest

from tests.support.lab import JOB
from tests.support.steps import DONE, UNAVAILABLE, bash, call, error, thinking, write

TWENTY_CENTS = {"input_tokens": 50_000, "output_tokens": 10_000}


def endless(**changes):
    return (write(f"{n}.txt").but(**changes) for n in itertools.count())


@pytest.mark.parametrize(
    ("flags", "requests", "reason"),
    [
        (["--max-steps", "5"], 5, "step limit: 5 of 5 steps"),
        (["--max-cost", "0.50"], 3, "cost limit: $0.60 of $0.50"),
        (["--max-cost", "0.50", "--model", "unheard-of"], 2, "120,000 of 100,000 tokens"),
    ],
)
def test_a_limit_stops_the_job_with_its_edits_and_the_way_to_go_on(lab, flags, requests, reason):
    lab.model.play(endless(usage=TWENTY_CENTS))

    done = lab.shiftwork("run", "x", "--id", JOB, *flags)

    result = lab.repo.result()
    assert (done.code, result["status"], len(lab.model.requests)) == (1, "stopped", requests)
    assert reason in result["reason"]
    assert len(result["files_changed"]) == requests
    assert lab.model.turns[-1].raw.count("The job is near") == 1
    assert f"shiftwork jobs resume {JOB}" in done.out
    assert ("cost unknown" in done.out) == (result["cost_usd"] is None) == ("--model" in flags)


@pytest.mark.parametrize("slow", [bash("sleep 600"), DONE.but(delay_s=600)])
def test_the_time_limit_ends_a_command_or_a_request(lab, slow):
    done = lab.run(slow, flags=["--timeout", "2s"])

    assert (done.code, done.json["status"]) == (1, "stopped")
    assert "time limit" in done.json["reason"]


def test_a_price_in_the_settings_is_used(lab):
    lab.configure(model={"name": "in-house", "price": {"input": 1, "output": 5, "cache_read": 0.1}})

    done = lab.run(DONE.but(usage=TWENTY_CENTS | {"cache_read_input_tokens": 100_000}))

    assert done.json["cost_usd"] == 0.11


def test_a_stopped_job_goes_on_from_its_branch_with_fresh_limits(lab):
    lab.run(thinking("a") + write("a"), write("b"), flags=["--max-steps", "2"])
    assert lab.shiftwork("jobs", "resume", JOB, "--max-steps", "9", "--json").code == 0

    result = lab.repo.result()
    assert (result["status"], result["steps"], result["files_changed"]) == (
        "succeeded",
        3,
        ["a", "b"],
    )
    assert len(lab.model.turns[-1].results) == 2
    assert lab.repo.show(f"logs/{JOB}/transcript.jsonl").count('"type":"replied"') == 3


@pytest.mark.parametrize("commands", [["cat README.md"], ["cat README.md", "seq 9000"]])
def test_a_model_that_repeats_itself_is_warned_once_and_then_stopped(lab, commands):
    lab.model.play(itertools.chain([write("a")], itertools.cycle(map(bash, commands))))

    done = lab.run()

    assert (done.json["status"], done.json["files_changed"]) == ("stopped", ["a"])
    assert "stuck" in done.json["reason"]
    assert len(lab.model.requests) <= 20
    assert lab.model.turns[-1].raw.count("You are repeating") == 1


def test_the_same_call_with_new_output_is_not_a_loop(lab):
    assert lab.run(*[bash("echo >>log; wc -l log")] * 30).json["status"] == "succeeded"


def four_kilobytes(count):
    return [thinking(f"Step {n}") + bash(f"seq {n + 10}000 {n + 10}660") for n in range(count)]


def test_a_long_job_fits_a_small_window(lab):
    lab.configure(model={"context_window": 16_000})
    lab.model.window = 16_000
    steps = four_kilobytes(60)
    steps[20:20] = [
        bash("head -c 50000000 /dev/zero | tr '\\0' x; seq 99999 >~/big"),
        call("read", path="~/big"),
    ]

    done = lab.run(*steps, prompt="Count  *carefully*.")

    assert (done.json["status"], done.json["steps"]) == ("no_change", 63)
    assert all(
        turn.blocks[0]["text"] == "# Your Job\n\nCount  *carefully*." for turn in lab.model.turns
    )
    assert (
        "omitted of 1 line, 50,000,000 bytes; all of it is in /" in lab.model.turns[21].results[-1]
    )
    assert "Summary of the work." in lab.model.turns[-1].raw
    assert "Files read: ~/big" in lab.model.turns[-1].raw
    assert 5 < len(lab.model.requests) - 63 < 20
    assert done.json["usage"]["output"] == 20 * len(lab.model.requests)


def test_compaction_works_when_the_summary_fails(lab):
    lab.configure(model={"context_window": 16_000, "retries": 0})
    lab.model.window, lab.model.summaries = 16_000, itertools.repeat(UNAVAILABLE)

    def steer(_):
        lab.shiftwork("jobs", "reply", JOB, "leave `legacy/` alone")
        return bash("touch changed.txt; sleep 1")

    done = lab.run(steer, *four_kilobytes(30))

    last = lab.model.turns[-1]
    assert done.json["status"] == "succeeded"
    assert last.raw.count("leave `legacy/` alone") == 1
    assert "Files changed: changed.txt" in last.raw
    assert last.results[-1].startswith("39000\n")
    assert "without a model" in done.err
    stored = map(json.loads, lab.repo.show(f"logs/{JOB}/transcript.jsonl").splitlines())
    assert sum(len(each["text"]) > 3900 for each in stored if each["type"] == "tool_result") == 30


def test_a_window_that_is_smaller_than_listed_is_learned_from_the_refusal(lab):
    lab.model.window = 12_000

    done = lab.run(*four_kilobytes(40))

    assert (done.json["status"], len(lab.model.refusals)) == ("no_change", 1)
    lab.model.refusals.clear()


@pytest.mark.parametrize(
    "full",
    [
        error(400, "invalid_request_error", "prompt is too long"),
        write("a").but(stop="model_context_window_exceeded"),
    ],
)
def test_a_second_overflow_ends_the_job(lab, full):
    done = lab.run(bash("echo"), full, full)

    assert (done.json["status"], done.json["files_changed"]) == ("failed", [])
    assert "context window" in done.json["reason"]
