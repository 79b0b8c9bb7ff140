"""Every provider, through its real SDK over HTTP."""

import contextlib
import io
import itertools
import json
import os
import subprocess
import sys
from unittest import mock

import msgspec
import pytest
from PIL import Image

from runner.config.environment import sort_variables
from runner.config.settings import ModelChoice, ModelSettings
from runner.errors import ShiftworkError
from runner.models.base import Message, ModelError, Request
from runner.models.endpoints import endpoint_of
from runner.models.prices import cost_usd
from runner.models.providers import connect
from runner.store.events import Text, Thinking, ToolResult, ToolSpec
from runner.store.result import Usage
from tests.support.anthropic import KEY
from tests.support.clouds import BEDROCK_TOKEN
from tests.support.providers import NAMES, kept_on_loopback, serve
from tests.support.steps import (
    DONE,
    UNAVAILABLE,
    bash,
    call,
    error,
    raw_call,
    text,
    thinking,
    write,
)

# Its risk is a stranger's credentials file, and ours is the operator's own.
pytestmark = pytest.mark.filterwarnings("ignore:The load_credentials_from_dict method")

PROVIDERS = list(NAMES)
TOOL = ToolSpec("bash", "Run.", {"type": "object", "properties": {"command": {}}, "required": []})
START = Message("user", (Text("Do the job."),))
PI_FILE = ".pi/agent/models.json"


@pytest.fixture
def served():
    with contextlib.ExitStack() as stack:
        yield lambda provider: serve(stack, provider)


@pytest.fixture
def model_of(tmp_path):
    """The provider's client in this process, for what a whole job would only make slower."""

    def make(service, **settings):
        os.environ.update(kept_on_loopback(service.server.url))
        choice = msgspec.convert(service.settings | settings, ModelChoice)
        return connect(choice, sort_variables(service.env))

    with (
        mock.patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True),
        mock.patch("runner.models.providers.import_sdks_lazily"),
    ):
        yield make


def ask(model, *history):
    return model.reply(Request(["Be brief."], [TOOL], [START, *history], 32_000))


def answered(reply):
    results = tuple(ToolResult(each.id, "ok") for each in reply.calls)
    return [Message("assistant", reply.parts), Message("user", results)]


def failure_of(model):
    with pytest.raises(ModelError) as caught:
        ask(model)
    return caught.value


def png():
    data = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(data, "PNG")
    return data.getvalue()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_job_thinks_calls_tools_and_sees_an_image(lab, served, provider):
    service = served(provider)
    lab.repo.commit({"red.png": png()})
    lab.configure(model=service.settings)
    service.server.play(
        [
            thinking("First, a file.") + text("Writing.") + write("a.txt", "é\n") + bash("env"),
            thinking("Now look.") + call("read", path="red.png"),
            raw_call("write", '{"path": "half.txt", "content": "cut sh'),
        ]
    )

    done = lab.run(flags=["--trust"], env=service.env)

    assert (done.json["status"], done.json["files_changed"]) == ("succeeded", ["a.txt"]), done.err
    assert lab.repo.show("a.txt") == "é\n"
    assert (done.json["steps"], service.server.refusals, lab.model.requests) == (4, [], [])
    assert (done.json["cost_usd"] is None) == (provider in ("ollama", "custom"))
    last = service.server.requests[-1]
    assert last.body["model"] == NAMES[provider]
    assert "iVBORw0KGgo" in last.raw or "/9j/" in last.raw
    assert "cut off by the output limit" in last.raw
    assert provider == "google" or "First, a file." in last.raw or "sealed:" in last.raw
    assert "made-up" not in last.raw + done.text + lab.repo.every_object()


def test_a_job_falls_back_to_one_provider_and_is_resumed_on_another(lab, served):
    first, second = served("custom"), served("google")
    lab.configure(model=first.settings | {"retries": 0, "fallback": second.settings})
    first.server.play([thinking("Local thought.") + write("a.txt"), UNAVAILABLE])
    second.server.play([write("b.txt"), error(400, "", "API key not valid.")])
    lab.model.play([write("c.txt")])
    lab.env |= first.env | second.env

    failed = lab.run(flags=["--trust"])
    done = lab.shiftwork("jobs", "resume", "j1", "--json", "--model", "anthropic:claude-opus-5-5")

    assert failed.json["status"] == "failed"
    assert "Check GOOGLE_API_KEY" in failed.json["reason"]
    assert done.json["files_changed"] == ["a.txt", "b.txt", "c.txt"]
    assert (done.json["status"], second.server.refusals) == ("succeeded", [])
    assert "Local thought." not in second.server.requests[0].raw + lab.model.requests[0].raw


def test_any_provider_takes_over_the_conversation_of_any_other(served, model_of):
    services = {provider: served(provider) for provider in PROVIDERS}
    models = {provider: model_of(service) for provider, service in services.items()}
    odd = raw_call("functions.bash<|end|>", "{not json")
    for first, second in itertools.permutations(PROVIDERS, 2):
        history = []
        for provider in first, first, second, second:
            services[provider].server.play([thinking(f"{provider} thinks.") + bash("true") + odd])
            history += answered(ask(models[provider], *history))

        ids = [part.call_id for message in history[1::2] for part in message.parts]
        assert len(set(ids)) == 8
        if not {first, second} <= {"anthropic", "bedrock", "vertex"}:
            assert f"{first} thinks." not in services[second].server.requests[-1].raw


@pytest.mark.parametrize("provider", ["bedrock", "vertex", "openai", "openrouter"])
def test_a_stream_that_breaks_is_a_transient_fault_and_is_paid_for(served, model_of, provider):
    service = served(provider)
    model, impatient = model_of(service), model_of(service, stall_seconds=0.3)
    for breaks in "close", "reset", "error", "pings", "silence":
        service.server.play([(text("Going.") + bash("true")).but(breaks=breaks)])
        stalls = breaks in ("pings", "silence")

        fault = failure_of(impatient if stalls else model)

        assert (fault.fault, "stalled" in fault.problem) == ("transient", stalls), fault
        assert stalls or fault.usage.prompt > 0
    assert len(service.server.requests) == 5


@pytest.mark.parametrize(
    ("provider", "step", "fault", "wait_s"),
    [
        ("openai", error(429, "insufficient_quota", "You exceeded your quota"), "billing", None),
        ("openai", error(429, "tokens", "Please try again in 120ms."), "transient", 0.12),
        ("openai", error(400, "", "Too long", code="context_length_exceeded"), "overflow", None),
        (
            "openai",
            error(400, "", "Not verified", code="invalid_encrypted_content"),
            "binding",
            None,
        ),
        ("openai", error(401, "", "Incorrect API key provided"), "auth", None),
        ("google", error(429, "", "Check your billing details. Retry in 7.5s."), "transient", 7.5),
        ("google", error(400, "", "exceeds the maximum number of tokens"), "overflow", None),
        ("openrouter", error(402, "", "Insufficient credits"), "billing", None),
        ("openrouter", error(402, "", "In flight", {"Retry-After": "3"}), "transient", 3),
        ("openrouter", error(403, "", "Your input was flagged"), "rejected", None),
        ("ollama", error(404, "api_error", 'model "qwen3:8b" not found'), "rejected", None),
        ("custom", error(400, "", "exceeds the available context size"), "overflow", None),
        ("custom", error(500, "server_error", "image input is not supported"), "rejected", None),
        ("custom", error(503, "unavailable_error", "Loading model"), "transient", None),
        ("bedrock", error(400, "", "Input is too long for requested model."), "overflow", None),
        ("bedrock", error(429, "", "Too many tokens, please wait."), "transient", None),
        ("vertex", error(403, "", "Permission denied on resource"), "auth", None),
    ],
)
def test_each_error_is_told_for_what_it_is(served, model_of, provider, step, fault, wait_s):
    service = served(provider)
    service.server.play([step])

    failure = failure_of(model_of(service))

    assert (failure.fault, failure.retry_after_s) == (fault, wait_s)
    assert failure.said == step.error["message"]
    assert len(service.server.requests) == 1


@pytest.mark.parametrize("provider", ["openai", "google"])
def test_usage_and_endings_are_read_and_no_reply_is_free(served, model_of, provider):
    service = served(provider)
    model = model_of(service)
    service.server.play(
        [
            DONE.but(usage={"prompt": 1_000, "cached": 800, "output": 50}),
            text("word " * 400).but(usage={}),
            raw_call("bash", '{"command": "rm -rf /tm').but(stop="max_tokens"),
            DONE.but(stop="refusal"),
        ]
    )

    counted, estimated, cut, refused = (ask(model) for _ in range(4))

    assert counted.usage == Usage(input=200, output=50, cache_read=800)
    assert estimated.usage.input == len(service.server.requests[1].raw) // 4
    assert 400 < estimated.usage.output < 600
    assert (cut.stop, cut.calls[0].arguments) == ("cut_off", '{"command": "rm -rf /tm')
    assert refused.stop == "refused"


def test_openai_stores_nothing_and_takes_a_history_without_its_reasoning(served, model_of):
    service = served("openai")
    model = model_of(service, effort="high")
    service.server.play([thinking("") + text("Looking.") + bash("true")])
    said, results = answered(ask(model))
    bare = Message("assistant", tuple(p for p in said.parts if not isinstance(p, Thinking)))

    assert ask(model, said, results).text == ask(model, bare, results).text == "Done."
    body = service.server.requests[1].body
    assert (body["store"], body["reasoning"]) == (False, {"effort": "high"})
    assert body["input"][1]["encrypted_content"] == "sealed:rs_0"
    assert body["input"][2]["phase"] == "commentary"


def test_a_server_that_refuses_a_default_is_not_sent_it_again(served, model_of):
    service = served("custom")
    server, model = service.server, model_of(service)
    server.most_tokens = 8_192
    server.unknown_fields = {"stream_options": "Extra inputs are not permitted: stream_options"}

    assert ask(model).usage.input > 0
    server.refusals.clear()
    assert ask(model).text == "Done."
    assert (server.refusals, server.requests[-1].body["max_tokens"]) == ([], 8_192)
    assert failure_of(model_of(service, max_tokens=32_000)).fault == "rejected"

    server.unknown_fields = {"max_tokens": "Unsupported. Use 'max_completion_tokens' instead."}
    assert ask(model_of(service)).text == "Done."
    assert server.requests[-1].body["max_completion_tokens"] == 32_000


def test_a_model_without_vision_is_not_sent_an_earlier_image(lab, served):
    blind = served("ollama")
    lab.repo.commit({"red.png": png()})
    lab.configure(model={"retries": 0, "fallback": blind.settings | {"vision": False}})

    done = lab.run(call("read", path="red.png"), UNAVAILABLE, flags=["--trust"], env=blind.env)

    assert done.json["status"] == "no_change"
    assert "cannot see images" in blind.server.requests[0].raw
    assert "image_url" not in blind.server.requests[0].raw


def test_the_clouds_other_logins_work_and_bad_ones_are_auth_faults(served, model_of, tmp_path):
    bedrock, vertex = served("bedrock"), served("vertex")
    for name in "us.anthropic.claude-opus-4-6-v1", "arn:aws:bedrock:us-east-1:1:profile/x-v1:0":
        assert ask(model_of(bedrock, name=name)).text == "Done."
        assert bedrock.server.requests[-1].body["model"] == name
    bedrock.env["AWS_SECRET_ACCESS_KEY"] = "a-wrong-secret"
    assert failure_of(model_of(bedrock)).fault == "auth"
    bedrock.env["AWS_BEARER_TOKEN_BEDROCK"] = BEDROCK_TOKEN
    assert ask(model_of(bedrock)).text == "Done."
    bedrock.env = {"AWS_REGION": "us-east-1", "AWS_PROFILE": "absent"}
    assert failure_of(model_of(bedrock)).fault == "auth"

    (file := tmp_path / "login.json").write_text(vertex.env.pop("GOOGLE_CREDENTIALS"))
    vertex.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(file)
    assert ask(model_of(vertex, name="claude-opus-4-5@20251101")).text == "Done."
    file.write_text(vertex.server.credentials("revoked"))
    assert failure_of(model_of(vertex)).fault == "auth"
    for content in "not json", "[]", '{"type": "service_account"}':
        file.write_text(content)
        with pytest.raises(ModelError, match="not the JSON that Google issues"):
            model_of(vertex)


def test_an_anthropic_token_works_in_place_of_a_key(lab):
    done = lab.run(env={"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": KEY})

    assert done.json["status"] == "no_change"


def test_thepopebots_variables_reach_a_keyless_server_with_no_other_key(lab, served):
    server = served("custom").server
    server.key = None
    config = {"job": "Do the job.", "llm_provider": "custom", "llm_model": "llama3"}
    lab.push_job(files={"logs/j1/job.config.json": json.dumps(config)})
    env = {
        "SECRETS": json.dumps({"OPENAI_API_KEY": "made-up-openai-key"}),
        "OPENAI_BASE_URL": f"{server.url}/v1/",
        "OPENAI_ORG_ID": "made-up-organisation",
        "OPENAI_CUSTOM_HEADERS": "X-Gateway-Key: made-up-gateway-key",
        "LLM_PROVIDER": "",
        "LLM_MODEL": "claude-opus-5-5",
        "LLM_MAX_TOKENS": "4096",
    }

    done = lab.work(env=env)

    assert (done.json["status"], done.json["model"]) == ("no_change", "llama3")
    assert "made-up" not in str(server.requests[0].headers)
    assert (server.requests[0].body["max_tokens"], lab.model.requests) == (32_000, [])


def test_a_committed_pi_file_moves_the_custom_server_once_it_is_trusted(lab, served):
    service = served("custom")
    custom = {
        "baseUrl": service.settings["base_url"],
        "apiKey": "ANTHROPIC_API_KEY",
        "models": [{"id": "other"}, {"id": "llama3", "maxTokens": 1_000}],
    }
    saved = "\ufeff" + json.dumps({"providers": {"custom": custom}}, indent=2).replace("\n", "\r\n")
    lab.repo.commit({PI_FILE: saved})
    lab.env |= service.env | {"LLM_PROVIDER": "custom", "LLM_MODEL": "llama3"}
    lab.env["OPENAI_BASE_URL"] = lab.model.url

    refused = lab.run()
    assert (refused.code, service.server.requests) == (2, [])
    assert lab.run(flags=["--trust"]).json["status"] == "no_change"
    assert service.server.requests[0].body["max_tokens"] == 1_000

    lab.repo.commit({PI_FILE: '{"providers": ['})
    assert f"{PI_FILE} is not valid JSON" in lab.run(job="j2").err


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"LLM_PROVIDER": "openai", "OPENAI_API_KEY": "made-up"}, "--model openai:NAME"),
        ({"LLM_MODEL": "openai:gpt-6.1-sol"}, "Set OPENAI_API_KEY"),
        ({"LLM_PROVIDER": "Google", "MODEL": "gemini-3-pro-preview"}, "Set GOOGLE_API_KEY"),
        ({"LLM_MODEL": "custom:llama3"}, "Set OPENAI_BASE_URL"),
        ({"LLM_MODEL": "custom:llama3", "OPENAI_BASE_URL": "localhost"}, "not an HTTP address"),
        ({"LLM_MODEL": "bedrock:anthropic.claude-opus-5-5"}, "AWS_REGION is not set"),
        ({"LLM_MODEL": "bedrock:x", "AWS_REGION": "us-east-1"}, "Set AWS_BEARER_TOKEN_BEDROCK"),
        ({"LLM_PROVIDER": "vertex", "CLOUD_ML_REGION": "eu"}, "PROJECT_ID is not set"),
        ({"ANTHROPIC_API_KEY": "made-up\nkey"}, "holds a line break"),
        (
            {
                "AGENT_BACKEND": "claude-code",
                "CLAUDE_CODE_OAUTH_TOKEN": "made-up-token",
                "ANTHROPIC_API_KEY": None,
            },
            "Claude Code, which Shiftwork does not run",
        ),
    ],
)
def test_a_provider_that_is_not_set_up_makes_no_job(lab, env, words):
    done = lab.run(env=env | kept_on_loopback(lab.model.url))

    assert (done.code, lab.repo.tip(), lab.model.requests) == (2, "", [])
    assert words in done.err


def test_a_missing_extra_is_named_and_the_check_imports_no_sdk(tmp_path):
    script = """if True:
        import sys
        from runner.config.environment import Environment
        from runner.config.settings import ModelChoice
        from runner.models.providers import require_credentials
        sys.modules["boto3"] = None
        require_credentials(ModelChoice("ollama", "x"), Environment())
        assert not {"anthropic", "openai", "httpx2"} & sys.modules.keys()
        require_credentials(ModelChoice("bedrock", "x"), Environment())
    """
    done = subprocess.run([sys.executable, "-c", script], env={}, capture_output=True, text=True)

    assert "Run `pip install 'shiftwork[bedrock]'`" in done.stderr


def test_openais_key_does_not_follow_the_custom_servers_address():
    given = {"OPENAI_API_KEY": "made-up", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}
    hosted = ModelChoice(provider="openai", name="gpt-6.1-sol")
    both = ModelSettings(provider="custom", name="llama3", fallback=hosted)

    assert endpoint_of(hosted, sort_variables(given)).service.host == "127.0.0.1:1"
    env = sort_variables(given | {"LLM_PROVIDER": "custom"})
    assert endpoint_of(hosted, env).service.host == "api.openai.com"
    with pytest.raises(ShiftworkError, match="both openai and custom"):
        endpoint_of(both, sort_variables(given))


@pytest.mark.parametrize(
    ("settings", "known"),
    [
        ({"provider": "bedrock", "name": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}, True),
        ({"provider": "vertex", "name": "claude-sonnet-4-5@20250929"}, True),
        ({"provider": "google", "name": "models/gemini-2.5-pro"}, True),
        ({"provider": "ollama", "name": "deepseek-chat"}, False),
        ({"provider": "custom", "name": "deepseek-chat"}, False),
        (
            {"provider": "custom", "name": "deepseek-chat", "base_url": "https://api.deepseek.com"},
            True,
        ),
    ],
)
def test_a_price_is_known_only_where_the_seller_is(settings, known):
    assert (cost_usd(ModelChoice(**settings), Usage(input=1_000)) is not None) == known
