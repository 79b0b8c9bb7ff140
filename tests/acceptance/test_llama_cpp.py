"""The `custom` provider against a real llama.cpp server: a test of the protocol, not the model."""

import json
import socket
import subprocess
from pathlib import Path

import httpx2
import pytest

from tests.conftest import UV
from tests.support.processes import wait_for
from tests.support.programs import require_program

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
CACHE = Path.home() / ".cache/shiftwork-tests"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "made-up-llama-key-for-tests"
WINDOW = 4_096


def llama_server():
    prefix = CACHE / "llama.cpp"
    if not (program := prefix / "bin/llama-server").exists():
        create = [require_program("micromamba"), "create", "--quiet", "--yes", "--prefix", prefix]
        subprocess.run([*create, "--channel", "conda-forge", "llama.cpp=*=cpu*"], check=True)
    return program


def weights():
    if not (file := CACHE / f"{Path(MODEL).name}.gguf").exists():
        subprocess.run([UV, "run", "--script", HERE / "make_gguf.py", MODEL, file], check=True)
    return file


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """What a user sets to reach the running server."""
    command = [llama_server(), "--model", weights(), "--chat-template-file", HERE / "tools.jinja"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command += ["--host", "127.0.0.1", "--port", port, "--api-key", KEY, "--offline"]
    command += ["--ctx-size", WINDOW, "--parallel", 1, "--temp", 0, "--threads", 1]
    url, log = f"http://127.0.0.1:{port}/v1", tmp_path_factory.mktemp("llama") / "server.log"

    def ready():
        assert server.poll() is None, log.read_text()
        try:
            return httpx2.get(f"{url}/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    with log.open("w") as out:
        server = subprocess.Popen(list(map(str, command)), env={}, stdout=out, stderr=out)
    try:
        wait_for(ready, 120)
        yield {
            "LLM_PROVIDER": "custom",
            "LLM_MODEL": "smollm2",
            "OPENAI_BASE_URL": url,
            "CUSTOM_API_KEY": KEY,
            "ANTHROPIC_API_KEY": None,
        }
    finally:
        server.kill()
        server.wait()


def test_a_real_model_calls_a_tool_and_the_server_takes_its_result(lab, variables):
    lab.configure(model={"context_window": WINDOW, "max_tokens": 64}, limits={"steps": 2})

    done = lab.start_run(prompt="Run: cat README.md", env=variables).wait(600)

    events = [json.loads(line) for line in lab.repo.show("logs/j1/transcript.jsonl").splitlines()]
    replies = [event for event in events if event["type"] == "replied"]
    calls = [part for part in replies[0]["parts"] if part["type"] == "tool_call"]
    result = next((event for event in events if event["type"] == "tool_result"), {})
    assert [(each["name"], json.loads(each["arguments"])) for each in calls] == [
        ("bash", {"command": "cat README.md"})
    ], done.err
    assert (result["call_id"], result["text"].strip()) == (calls[0]["id"], "# Example")
    assert (done.json["steps"], done.json["cost_usd"]) == (2, None), done.err
    # An estimate has no cached tokens, so these are the server's own counts.
    assert replies[1]["usage"]["cache_read"] > replies[1]["usage"]["input"] > 0


def test_a_wrong_key_ends_the_job_at_once(lab, variables):
    done = lab.run(env=variables | {"CUSTOM_API_KEY": "a-wrong-key-for-tests"})

    assert (done.json["status"], done.json["steps"]) == ("failed", 0)
    assert "Check CUSTOM_API_KEY" in done.json["reason"]


def test_a_request_larger_than_the_servers_window_is_told_as_that(lab, variables):
    done = lab.run(prompt="Count these. " + "word " * 2 * WINDOW, env=variables)

    assert done.json["status"] == "failed"
    assert "Set model.context_window" in done.json["reason"]
