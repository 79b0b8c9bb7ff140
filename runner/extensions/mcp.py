"""Talk to an MCP server, through the official SDK, from code that is not async."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import partial
from typing import Any

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client._transport import Transport, TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, Tool

from runner.halt import Halt, HaltedError

MAX_TOOLS = 200
_START_TIMEOUT_S = 180  # allows for `npx` or `uvx` to install the server

# The SDK logs tracebacks that may quote a secret. Each failure reaches us as an exception too.
for _name in "mcp", "client", "httpx2":
    logging.getLogger(_name).addHandler(logging.NullHandler())


class ServerError(Exception):
    """The server did not start, did not answer, or broke the protocol."""


@contextlib.asynccontextmanager
async def http_transport(url: str, headers: Mapping[str, str]) -> AsyncIterator[TransportStreams]:
    timeout = httpx2.Timeout(30, read=None)  # each call has its own limit
    async with (
        httpx2.AsyncClient(headers=dict(headers), timeout=timeout) as http,
        streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


@contextlib.contextmanager
def _as_server_error(obituary: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except HaltedError:
        raise
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        ended = f". The server has exited: {words}" if (words := obituary()) else ""
        raise ServerError(f"{str(cause) or type(cause).__name__}{ended}") from None


class Connection:
    def __init__(
        self, transport: Callable[[], Transport], halt: Halt, obituary: Callable[[], str]
    ) -> None:
        """`obituary` gives the server's last words, once it has exited."""
        self._obituary = obituary
        self.tools: list[Tool] = []
        self._halt = halt
        self._stack = contextlib.ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.call, self._portal.stop, True)
        try:
            with _as_server_error(self._obituary):
                start = partial(self._portal.start_task, self._hold_open, transport)
                self._client: Client = halt.call(start)[1]
        except BaseException:
            self.close()
            raise

    async def _hold_open(self, transport: Callable[[], Transport], *, task_status: Any) -> None:
        async with Client(transport(), read_timeout_seconds=_START_TIMEOUT_S) as client:
            page = await client.list_tools()
            self.tools += page.tools
            while page.next_cursor and page.tools and len(self.tools) <= MAX_TOOLS:
                page = await client.list_tools(cursor=page.next_cursor)
                self.tools += page.tools
            task_status.started(client)
            await anyio.sleep_forever()

    def call(self, name: str, arguments: dict[str, Any], timeout_s: float) -> CallToolResult:
        def call() -> CallToolResult:
            call_tool = partial(self._client.call_tool, name, arguments, timeout_s)
            return self._portal.call(call_tool)

        with _as_server_error(self._obituary):
            return self._halt.call(call)

    def close(self) -> None:
        self._stack.close()
