"""The one sandbox of a run: it starts with the first command, and the later ones share it."""

import asyncio
import os
import shutil
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tenuto.permissions.hosts import Origin
from tenuto.util.tasks import in_thread
from tenuto.workspace.process import Child, Streams, spawn_here
from tenuto.workspace.protected import stores
from tenuto.workspace.sandbox import seatbelt
from tenuto.workspace.sandbox.caches import cache_of, cache_variables
from tenuto.workspace.sandbox.layout import Layout
from tenuto.workspace.sandbox.linux import bubblewrap
from tenuto.workspace.sandbox.linux.container import Container
from tenuto.workspace.sandbox.network.hosts import HostFilter, proxy_variables
from tenuto.workspace.sandbox.protected_files import ProtectedFiles, Stamps, stamps
from tenuto.workspace.sandbox.sandbox import MACOS, Sandbox, has_own_proc
from tenuto.workspace.sandbox.tmp import TMP, PrivateTmp

_PROXY_PORT = 61_080
"""In the sandbox's own network, above the ports that Linux hands out."""
_CLOSE_SECONDS = 1.0


class LiveSandbox:
    """Call `prepare`, then `spawn`, for one command at a time."""

    def __init__(self, settings: Sandbox, tmp: PrivateTmp, hosts: HostFilter, cached_as: Path) -> None:
        self.settings, self._tmp, self._hosts, self._cached_as = settings, tmp, hosts, cached_as
        self.private: Sequence[Path] = ()
        self.layout: Layout
        self._container: Container | None = None
        self._mounted: Stamps | None = None
        self._watch: ProtectedFiles | None = None
        self._outdated = False
        self._variables: dict[str, str] = {}
        self._proxy: asyncio.Server | None = None
        self._connections: set[asyncio.Task[None]] = set()

    async def prepare(self, is_idle: Callable[[], Awaitable[bool]]) -> ProtectedFiles:
        """Mounts can't be added to a running sandbox. So it starts afresh when they change, if it is idle."""
        ended = self._container is not None and not self._container.alive
        if self._watch and not (ended or self._watch.changed() or (self._outdated and await is_idle())):
            return self._watch
        self._watch = None
        self.layout, mounts = await in_thread(self._look)
        self._outdated = mounts != self._mounted
        if ended or self._mounted is None or (self._outdated and (MACOS or await is_idle())):
            await self.close()
            await self._start()
            self._mounted, self._outdated = mounts, False
        self._watch = await in_thread(ProtectedFiles, self.layout, self._mounted if self._outdated else None)
        return self._watch

    def look_again(self) -> None:
        """The settings may have changed."""
        self._watch = None

    async def spawn(
        self, argv: Sequence[str], cwd: Path | None, env: Mapping[str, str], streams: Streams
    ) -> Child:
        env = {**env, **self._variables}
        if self._proxy_port:
            env |= proxy_variables(env, self._proxy_port, self._hosts.policy.allowed_hosts)
        if self._container:
            return await self._container.spawn(argv, cwd, env, streams)
        argv = seatbelt.command(argv, self.layout, self._tmp.folder, self._proxy_port)
        return await spawn_here(argv, cwd, env, streams)

    async def close(self, seconds: float = _CLOSE_SECONDS) -> None:
        container, self._container, self._mounted, self._watch = self._container, None, None, None
        if self._proxy and not MACOS:
            self._proxy.close()
            self._proxy = None
        if container:
            await container.close(seconds)

    def close_proxy(self) -> None:
        if self._proxy:
            self._proxy.close()
        for connection in self._connections:
            connection.cancel()

    def _look(self) -> tuple[Layout, Stamps]:
        """The layout, and what tells whether a running sandbox still has it."""
        try:
            cache = cache_of(self._cached_as)
        except OSError:
            cache = self._tmp.folder
        layout = self.settings.layout(cache, self.private)
        bubblewrap.make_mount_points(layout)
        found = stamps([*layout.read_only, *stores(layout.workspace)]) | {
            str(cache): (cache.stat().st_ino, 0)
        }
        return layout, {path: stamp for path, stamp in found.items() if stamp}

    async def _start(self) -> None:
        self._variables = await in_thread(self._environment)
        if not MACOS:
            command = await in_thread(
                lambda: bubblewrap.start_command(self.layout, self._tmp.parent, has_own_proc())
            )
            self._container = Container(command)
        if not (self.settings.network or self._proxy):
            listener = await self._container.new_socket() if self._container else socket.socket()
            listener.bind(("127.0.0.1", 0 if MACOS else _PROXY_PORT))
            self._proxy = await asyncio.start_server(self._accept, sock=listener)

    def _environment(self) -> dict[str, str]:
        *writable, cache = self.layout.writable
        downloads = self.settings.network or bool(self._hosts.policy.allowed_hosts)
        variables = cache_variables(cache, writable, downloads=downloads)
        variables["TMPDIR"] = str(self._tmp.folder if MACOS else TMP)
        if git := shutil.which("git"):
            folder = self._tmp.parent / "bin"
            shutil.copyfile(Path(__file__).with_name("git.sh"), folder / "git")
            (folder / "git").chmod(0o755)
            variables["_TENUTO_GIT"] = os.environ.get("_TENUTO_GIT", git)
            variables["PATH"] = os.pathsep.join(
                [str(folder if MACOS else bubblewrap.BIN), *os.get_exec_path()]
            )
        return variables

    @property
    def _proxy_port(self) -> int | None:
        return int(self._proxy.sockets[0].getsockname()[1]) if self._proxy else None

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from tenuto.workspace.sandbox.network.proxy import serve

        connection = asyncio.create_task(serve((reader, writer), self._hosts, self._connect_inside))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _connect_inside(self, origin: Origin) -> socket.socket | None:
        """A connection to a server that a command started, if there is one on that port."""
        addresses = ("127.0.0.1", "::1") if origin.host == "localhost" else (origin.host,)
        for address in addresses if self._container and origin.port != _PROXY_PORT else ():
            with suppress(OSError):
                assert self._container
                inside = await self._container.new_socket(
                    socket.AF_INET6 if ":" in address else socket.AF_INET
                )
                try:
                    await asyncio.get_running_loop().sock_connect(inside, (address, origin.port))
                except BaseException:
                    inside.close()
                    raise
                return inside
        return None
