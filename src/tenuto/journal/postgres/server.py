"""Statements sent to PostgreSQL over a few shared connections, through restarts.

Each is a transaction of its own, so a client that freezes holds no lock, and each must be safe to repeat.
psycopg's pool isn't used, since it hides why a connection failed and is slow to notice a server's return.
"""

import asyncio
import os
import random
import re
import secrets
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from tenuto.core.errors import JournalError
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import remember, without_password
from tenuto.util.tasks import PerLoop
from tenuto.util.text import one_line

VERSION = 2
CONNECTIONS = 8
RETRY_SECONDS = 60.0
"""Seconds for which a server that has answered before is tried again."""
_DEFAULTS = {
    "connect_timeout": 4,
    "application_name": "tenuto",
    "client_encoding": "utf8",
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_CREATION_LOCK = 0x74656E75746F
_NO_JOURNAL = "to_regclass('tenuto.format') IS NULL"
_BAD_URL = (
    "The journal's URL can't be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with any @ / ? % or space in the password percent-encoded."
)

Connection = psycopg.AsyncConnection[tuple[Any, ...]]
Rows = list[tuple[Any, ...]]


def new_key() -> int:
    return secrets.randbits(63)


@dataclass(slots=True)
class _Pool:
    idle: list[Connection] = field(default_factory=list)
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CONNECTIONS))
    preparing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Server:
    def __init__(self, url: str) -> None:
        given = _parsed(url)
        remember(given.get("password"))
        remember(os.environ.get("PGPASSWORD"))
        self._settings: dict[str, Any] = _DEFAULTS | given
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"PostgreSQL at {given.get('host', 'its default host')}{port}/{given.get('dbname', '')}"
        self._pools = PerLoop(_Pool)
        self._answered = False
        self._version = 0

    async def connect(self) -> Connection:
        return await psycopg.AsyncConnection.connect(autocommit=True, **self._settings)

    async def ready(self, *, create: bool) -> bool:
        """Whether the database has a journal. `create` makes one, or brings an older one up to date."""
        if self._version < (VERSION if create else 1):
            async with self._pools.get().preparing:
                if self._version < VERSION:
                    self._version = await self._prepare(create)
        return self._version > 0

    async def run(self, statement: str, *, retry_for: float = RETRY_SECONDS, **values: Any) -> Rows:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        give_up, cancellations = loop.time() + retry_for, task.cancelling()
        while True:
            try:
                return await self._once(statement, values)
            except (psycopg.Error, OSError, UnicodeError) as error:
                if task.cancelling() > cancellations:
                    raise asyncio.CancelledError from None
                if not (self._answered and _is_transient(error) and loop.time() < give_up):
                    raise self.explained(error) from None
            await self.aclose()  # What cut one connection has cut the idle ones too.
            await asyncio.sleep(random.uniform(0.1, 0.5))

    def explained(self, error: Exception) -> JournalError:
        cause = str(error).strip().partition("\n")[0].rpartition("failed: ")[2]
        return JournalError(one_line(without_password(f"Can't use the journal in {self.name}: {cause}"), 500))

    async def aclose(self) -> None:
        idle = self._pools.get().idle
        while idle:
            await idle.pop().close()

    async def _once(self, statement: str, values: dict[str, Any]) -> Rows:
        pool = self._pools.get()
        async with pool.slots:
            connection = pool.idle.pop() if pool.idle else await self.connect()
            self._answered = True
            try:
                cursor = await connection.execute(statement, values or None, binary=bool(values))
                rows = await cursor.fetchall() if cursor.description else []
            except BaseException:
                await connection.close()
                raise
            pool.idle.append(connection)
            return rows

    async def _prepare(self, create: bool) -> int:
        exists = (await self.run("SELECT to_regclass('tenuto.format')"))[0][0]
        version: int = (await self.run("SELECT version FROM tenuto.format"))[0][0] if exists else 0
        if version > VERSION:
            raise JournalError(f"A newer version of Tenuto made the journal in {self.name}. Upgrade Tenuto.")
        while create and version < VERSION:
            script = files(__package__).joinpath(f"version-{version + 1}.sql").read_text()
            # Another process may have got there first.
            needed = f"(SELECT version FROM tenuto.format) = {version}" if version else _NO_JOURNAL
            await self.run(
                f"SELECT pg_advisory_xact_lock({_CREATION_LOCK});"
                f" DO $all$ BEGIN IF {needed} THEN {script} END IF; END $all$"
            )
            version += 1
        return version


def _is_transient(error: Exception) -> bool:
    """A lost connection, a restart or a deadlock, and not a full disk or a value past a limit."""
    lasting = errors.DiskFull | errors.ProgramLimitExceeded
    return isinstance(error, psycopg.OperationalError | OSError) and not isinstance(error, lasting)


def _parsed(url: str) -> dict[str, Any]:
    """libpq's own errors quote the URL, and it would take part of an unescaped password for the host."""
    scheme, _, rest = url.strip().partition("://")
    login = re.sub(r"\?[a-z_]+=.*", "", rest).rpartition("@")[0]
    try:
        given: dict[str, Any] = conninfo_to_dict(f"{scheme.lower()}://{rest}")
    except (psycopg.Error, ValueError):
        raise SettingsError(_BAD_URL) from None
    if re.search("[@/]", login) or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise SettingsError(_BAD_URL)
    return given
