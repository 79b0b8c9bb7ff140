"""The secrets that an MCP server is granted: those that its settings name, and no others."""

import re
from collections.abc import Mapping

from runner.config.environment import Environment, secret_name
from runner.config.settings import McpServer
from runner.errors import ShiftworkError

_REFERENCE = re.compile(r"\$\{(\w+)\}")


def granted(server: McpServer) -> list[str]:
    texts = server.url or "", *server.env.values(), *server.headers.values()
    return sorted({*server.secrets, *(name for text in texts for name in _REFERENCE.findall(text))})


def approval_requests(servers: Mapping[str, McpServer]) -> list[str]:
    """A sandboxed server that is granted nothing can do no more than the model can."""
    requests = []
    for name, server in servers.items():
        secrets = " and ".join(granted(server))
        if server.url:
            requests.append(
                f"call the MCP server {name} at {server.url} with {secrets or 'no secret'}"
            )
        elif secrets:
            requests.append(f"give {secrets} to the MCP server {name} ({' '.join(server.argv)})")
    return requests


def expand(text: str, env: Environment) -> str:
    def value(match: re.Match[str]) -> str:
        name = secret_name(match[1])
        if (found := env.get(name)) is None:
            raise ShiftworkError(f"{name} is not set", remedy=f"Run `shiftwork secrets set {name}`")
        return found

    return _REFERENCE.sub(value, text)


def variables(server: McpServer, env: Environment) -> dict[str, str]:
    """Of a stdio server."""
    templates = {name: f"${{{name}}}" for name in server.secrets} | server.env
    return {name: expand(text, env) for name, text in templates.items()}
