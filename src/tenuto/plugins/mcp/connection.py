"""One connection to one server. It has its own task, since the SDK must be left where it was entered."""

import asyncio
import contextvars
import importlib
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tenuto.core.limits import REPLY_BYTES
from tenuto.permissions.addresses import is_plainly_private
from tenuto.plugins.mcp.listing import Listing
from tenuto.plugins.mcp.login import can_log_in, stored_login
from tenuto.plugins.mcp.process import ServerProcess
from tenuto.plugins.mcp.server import McpServer
from tenuto.util.credentials import remember_named
from tenuto.util.errors import TenutoError
from tenuto.util.secrets import without_password
from tenuto.util.tasks import cancel, in_thread, race
from tenuto.util.text import one_line

CLOSE_SECONDS = 3.0
COOLDOWN_SECONDS = 60.0
"""Seconds for which a server that timed out at its start isn't tried again, so that no run waits for it."""


class ConnectionLost(Exception):
    """The connection is gone. The message says why."""


class SessionExpired(ConnectionLost):
    """The server has forgotten our session, and did not run the call."""


class Connection:
    def __init__(self, server: McpServer, folder: Path | None) -> None:
        self.server, self.listing = server, Listing()
        self.warnings: list[str] = []
        """What a run should tell the user. Each goes on from "The MCP server 'NAME'"."""
        self.failure = ""
        self.was_ready = self.needs_login = False
        self.failure_reported = False
        self.folder, self._loop = folder, asyncio.get_running_loop()
        self._client: Any = None
        self._process: ServerProcess | None = None
        self._http_status = 0
        self._retry_at = 0.0
        self._settled, self._failed, self._closing = asyncio.Event(), asyncio.Event(), asyncio.Event()
        # It outlasts the run that opened it, so it must not keep that run's context variables.
        self._task = self._loop.create_task(self._run(), context=contextvars.Context())

    @property
    def replaceable(self) -> bool:
        """Whether a new connection should take its place."""
        return bool(self.failure) and self._loop.time() >= self._retry_at

    @property
    def closed(self) -> bool:
        return self._task.done()

    def serves(self, server: McpServer, folder: Path | None) -> bool:
        """A program works in its run's folder, so a run in another worktree needs one of its own."""
        return server is self.server and (folder == self.folder or not server.command)

    async def ready(self) -> None:
        await self._settled.wait()
        if self.failure:
            raise ConnectionLost(self.failure)

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Callable[..., Awaitable[None]]
    ) -> Any:
        """Raises ConnectionLost, or the SDK's MCPError for an error that the server sent."""
        await self.ready()
        from mcp.client.oauth import OAuthError
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        try:
            answer = self._client.call_tool(name, arguments, progress_callback=on_progress)
            return await race(answer, self._until_lost(), grace=0.05)
        except OAuthError as error:
            raise ConnectionLost(self._described(error)) from None
        except SessionNotFoundError:
            self._fail("its session has expired")
            self.failure_reported = True
            self._closing.set()
            raise SessionExpired(self.failure) from None
        except ConnectionClosedError as error:
            if not self._process:  # Over HTTP each call has its own stream, and the others may be well.
                raise ConnectionLost(self._described(error)) from None
            self._closing.set()
            return await self._until_lost()

    async def aclose(self) -> None:
        starting = not self._settled.is_set()
        self._fail("the agent was closed")
        self._closing.set()
        if not starting:
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        await cancel([self._task], CLOSE_SECONDS)

    async def _until_lost(self) -> None:
        await self._failed.wait()
        raise ConnectionLost(self.failure)

    async def _run(self) -> None:
        try:
            # The older handshake comes first: some servers exit or stay silent when probed for the newer.
            if await self._connect("legacy"):
                await self._connect("auto")
        except Exception as error:
            self._fail(self._described(error))
        finally:
            self._fail("the connection was closed")

    async def _connect(self, mode: str) -> bool:
        """Hold the connection until it ends. True if the server wants the other handshake."""
        if self.server.command:
            self._process = ServerProcess(self.server, self.folder, self.warnings.append)
        try:
            await in_thread(importlib.import_module, "mcp.client.client")
            return await self._serve(mode)
        finally:
            if self._process:
                await self._process.end()

    async def _serve(self, mode: str) -> bool:
        from mcp import Client
        from mcp.shared.exceptions import ConnectionClosedError, MCPError
        from mcp_types import Implementation

        self._closing.clear()
        client = Client(
            self._process.transport(self._closing.set) if self._process else self._http(),
            mode=mode,
            client_info=Implementation(name="tenuto", version="1"),
            middleware=[self.listing.drop_bad_tools],
            validate_tool_results=False,
            cache=None,
        )
        timer, initialized = self._loop.call_later(self.server.startup_timeout, self._time_out), False
        try:
            async with client:
                initialized = True
                await self.listing.read(client)
                timer.cancel()
                self._client, self.was_ready = client, True
                self._settled.set()
                await self._closing.wait()
                if self._process and not self.failure:
                    self._fail(await self._process.exit_reason())
        except Exception as error:
            timer.cancel()
            cause = _first(error)
            if self._process and isinstance(cause, ConnectionClosedError):
                self._fail(await self._process.exit_reason())
            elif isinstance(cause, MCPError) and mode == "legacy" and not initialized and not self.failure:
                return True
            else:
                self._fail(self._described(cause))
        finally:
            timer.cancel()
        return False

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._http_status = response.status_code
            remember_named([("Authorization", response.request.headers.get("authorization", ""))])

        assert self.server.url
        local = is_plainly_private(urlsplit(self.server.url).hostname or "")
        async with (
            httpx2.AsyncClient(
                headers={name: value.strip() for name, value in self.server.headers.items()},
                timeout=httpx2.Timeout(None, connect=self.server.startup_timeout),
                auth=stored_login(self.server),
                trust_env=not local,
                event_hooks={"response": [note_status]},
            ) as http,
            streamable_http_client(
                self.server.url,
                http_client=http,
                max_sse_event_size=REPLY_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _time_out(self) -> None:
        self._retry_at = self._loop.time() + COOLDOWN_SECONDS
        limit = self.server.startup_timeout
        self._fail(
            f"it didn't answer within {limit:g} seconds. If it needs longer, raise its startup_timeout"
        )
        self._task.cancel()

    def _fail(self, why: str) -> None:
        if not self.failure:
            words = self._process.stderr_tail() if self._process else ""
            self.failure = f"{why.rstrip('.')}." + (f" Its standard error ends: {words}" if words else "")
        self._settled.set()
        self._failed.set()

    def _described(self, error: BaseException) -> str:
        if isinstance(error, TenutoError):
            return one_line(without_password(str(error)), 300)
        from mcp.client.oauth import AuthorizationRequiredError

        cause = error.__cause__ or error
        refused = cause is error and self._http_status == 401 and can_log_in(self.server)
        if refused or any(isinstance(each, AuthorizationRequiredError) for each in (error, cause)):
            self.needs_login = True
            command = f"tenuto mcp login {shlex.quote(self.server.name)}"
            return f"HTTP 401, so it needs a login. Run `{command}`, or send a token in its headers"
        text = f"{type(cause).__name__}: {cause}".removeprefix("MCPError: ").removesuffix(": ")
        if cause is error and self._http_status >= 400:
            cure = "Check its headers" if self._http_status in (401, 403) else "Check its url"
            text = f"HTTP {self._http_status}, {text}. {cure}"
        # A URL's path can be a key too.
        return one_line(without_password(text.replace(self.server.url or "\0", "its url")), 300)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
