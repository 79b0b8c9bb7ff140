"""An MCP transport to a server that runs in a sandbox."""

import contextlib
import json
import math
import threading
from collections.abc import AsyncIterator, Sequence

import anyio
import anyio.from_thread
import anyio.lowlevel
import anyio.to_thread
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client._transport import TransportStreams
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from runner.halt import Halt
from runner.sandbox.base import Command, Sandbox, capture, script
from runner.store.events import map_text
from runner.text import encodable

MAX_MESSAGE_BYTES = 64 << 20
_WEEK_S = 7 * 24 * 3600
_SEND_TIMEOUT_S = 60


class SandboxedServer:
    """The server reads a named pipe, and each message is written to it by a command of its own.

    So every kind of sandbox can hold a server, with nothing but `Sandbox.run`.
    """

    def __init__(self, sandbox: Sandbox, argv: Sequence[str]) -> None:
        self.last_words = ""
        """The end of its stderr, once it has exited."""
        self._sandbox = sandbox
        self._argv = argv
        self._pipe = f"{sandbox.layout.own}/requests"
        self._halt = Halt()

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[TransportStreams]:
        capture(self._sandbox, Command(["mkfifo", self._pipe]))
        arrived, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage](math.inf)
        token = anyio.lowlevel.current_token()
        server = threading.Thread(target=self._serve, args=(arrived, token), daemon=True)
        server.start()
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._send, unsent)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
        finally:
            self._halt.set("cancel")
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(server.join)

    def _serve(
        self,
        arrived: ObjectSendStream[SessionMessage | Exception],
        token: anyio.lowlevel.EventLoopToken,
    ) -> None:
        partial = bytearray()

        def receive(chunk: bytes) -> None:
            partial.extend(chunk)
            if len(partial) > MAX_MESSAGE_BYTES:
                self._halt.set("cancel")
                partial.clear()
            elif b"\n" in chunk:
                *lines, partial[:] = partial.split(b"\n")
                for line in lines:
                    # Many servers print a banner, or let npm do so.
                    with contextlib.suppress(ValueError, RecursionError, anyio.BrokenResourceError):
                        plain = map_text(json.loads(line.decode(errors="replace")), encodable)
                        message = jsonrpc_message_adapter.validate_python(plain, by_name=False)
                        anyio.from_thread.run(arrived.send, SessionMessage(message), token=token)

        argv = script('pipe=$1; shift; exec "$@" <>"$pipe"', self._pipe, *self._argv)
        try:
            outcome = self._sandbox.run(Command(argv, _WEEK_S), receive, self._halt)
            self.last_words = outcome.stderr.strip() or f"It exited with code {outcome.code}"
        finally:
            anyio.from_thread.run(arrived.aclose, token=token)

    async def _send(self, unsent: ObjectReceiveStream[SessionMessage]) -> None:
        argv = script('cat >"$1"', self._pipe)
        async for each in unsent:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
            command = Command(argv, _SEND_TIMEOUT_S, line.encode(), aside=True)
            await anyio.to_thread.run_sync(
                capture, self._sandbox, command, self._halt, abandon_on_cancel=True
            )
