"""Each provider, served by its stand-in on loopback."""

from dataclasses import dataclass

from tests.support.anthropic import KEY, Anthropic
from tests.support.clouds import AWS_KEY_ID, AWS_SECRET, Bedrock, Vertex
from tests.support.openai import Chat, Responses

NAMES = {
    "anthropic": "claude-sonnet-5-6",
    "bedrock": "global.anthropic.claude-sonnet-5-6",
    "vertex": "claude-sonnet-5-6",
    "openai": "gpt-6.1-sol",
    "google": "gemini-3-pro-preview",
    "openrouter": "anthropic/claude-sonnet-5.6",
    "ollama": "qwen3:8b",
    "custom": "gpt-4o",
}


@dataclass
class Served:
    server: object
    settings: dict
    """The `model` section that reaches it."""
    env: dict


def kept_on_loopback(url):
    """Variables that let no SDK look for a metadata service, or reach any other host."""
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "HTTPS_PROXY": url,
        "HTTP_PROXY": url,
        "NO_PROXY": "127.0.0.1",
    }


def serve(stack, provider):
    key = None if provider == "ollama" else f"made-up-{provider}-key-for-tests"
    env = {f"{provider.upper()}_API_KEY": key} if key else {}
    claudes = {"anthropic": Anthropic, "bedrock": Bedrock, "vertex": Vertex}
    if provider in claudes:
        server = claudes[provider]()
    else:
        server = Responses(key) if provider == "openai" else Chat(key, provider)
    stack.enter_context(server)
    if provider == "anthropic":
        env = {"ANTHROPIC_API_KEY": KEY}
    elif provider == "bedrock":
        env = {"AWS_ACCESS_KEY_ID": AWS_KEY_ID, "AWS_SECRET_ACCESS_KEY": AWS_SECRET}
        env["AWS_REGION"] = "us-east-1"
    elif provider == "vertex":
        env = {"GOOGLE_CREDENTIALS": server.credentials(), "CLOUD_ML_REGION": "us-east5"}
        env["ANTHROPIC_VERTEX_PROJECT_ID"] = "my-project"
    url = server.url + ("" if provider in ("anthropic", "bedrock") else "/v1")
    settings = {"provider": provider, "name": NAMES[provider], "base_url": url}
    return Served(server, settings, env | kept_on_loopback(server.url))
