"""What an earlier release stored still opens, whole, and its jobs go on."""

from pathlib import Path

import pytest

from tests.support.steps import DONE

ENV = {"AGENT_LLM_TOKEN": "plum-otter-7731"}


@pytest.fixture(
    params=sorted(Path(__file__).with_name("stored").glob("version-*")), ids=lambda path: path.stem
)
def jobs(lab, request):
    lab.add_remote().git("fast-import", "--quiet", stdin=request.param.read_bytes())
    return lambda *arguments: lab.shiftwork("jobs", *arguments, env={"REPO_URL": lab.remote_url})


def test_results_and_transcripts_open(lab, jobs):
    statuses = {each["id"]: each["status"] for each in jobs("list", "--json").json}

    assert statuses == {"ended": "blocked", "waiting": "queued", "interrupted": "interrupted"}
    assert jobs("show", "ended", "--json").json.items() >= lab.remote.result("ended").items()
    assert "Created a.txt" in jobs("logs", "ended").out
    assert "+x" in jobs("diff", "ended").out


@pytest.mark.parametrize(
    ("job", "remembered"), [("waiting", "Take B"), ("interrupted", "plum-otter-7731")]
)
def test_checkpoints_and_messages_resume(lab, jobs, job, remembered):
    done = lab.work(DONE, job=job, env=ENV)

    assert (done.json["status"], done.json["files_changed"], done.json["steps"]) == (
        "succeeded",
        ["a.txt"],
        3,
    )
    assert remembered in lab.model.turns[0].raw
