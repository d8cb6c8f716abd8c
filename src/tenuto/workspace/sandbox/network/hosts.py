"""Which hosts a sandbox may reach: the rules decide, then a person, and the model hears of the rest."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from tenuto.core.tool import Permission
from tenuto.permissions.addresses import is_link_local, is_loopback, is_plainly_private, is_public
from tenuto.permissions.hosts import Origin
from tenuto.permissions.policy import Policy
from tenuto.permissions.rules import host_and_port

Ask = Callable[[Origin, Permission], Coroutine[Any, Any, bool]]
_OWN_PROXY_SETTINGS = {"pip_proxy", "npm_config_proxy", "npm_config_https_proxy", "cargo_http_proxy"}
_MOST_QUESTIONS = 10
"""For one call. A command that tries a thousand hosts must not ask a thousand times."""


class Blocked(Exception):
    """Its text is the reason, for the command and the model."""


class HostFilter:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._answers: dict[Origin, asyncio.Task[bool]] = {}
        self._askers: dict[Ask, list[Origin]] = {}
        self._notes: dict[Origin, str] = {}
        self._asked_for = 0.0

    async def check_host(self, origin: Origin) -> None:
        """Raises Blocked."""
        permission = self.policy.judge_network(origin)
        if permission.decision == "allow" or self._approved(origin):
            return
        self._notes[origin] = f"The sandbox blocked {origin}: {permission.reason}."
        if is_loopback(origin.host):
            self._notes[origin] = (
                f"No command listens on {origin}. For a server outside the sandbox, {permission.reason}."
            )
        if permission.decision == "ask" and self._askers:
            await self._ask(next(reversed(self._askers)), origin, permission)
        if not self._approved(origin):
            raise Blocked(self._notes.get(origin, permission.reason))

    def check_address(self, origin: Origin, address: str) -> None:
        """A wildcard never opens a private address, and only the address itself opens a link-local one."""
        named = self.policy.names_network(origin) or (
            self._approved(origin) and is_plainly_private(origin.host)
        )
        if is_public(address) or (named and (address == origin.host or not is_link_local(address))):
            return
        allowing = address if is_link_local(address) else origin
        self._notes[origin] = (
            f"The sandbox blocked {origin}: its address is private, so it needs --allow-host {allowing}."
        )
        raise Blocked(self._notes[origin])

    @asynccontextmanager
    async def asking(self, ask: Ask) -> AsyncIterator[None]:
        """Within the block, `ask` decides on new hosts. At its end, also on those blocked between calls."""
        asked = self._askers[ask] = []
        try:
            yield
            for origin in list(self._notes):
                if (permission := self.policy.judge_network(origin)).decision == "ask":
                    await self._ask(ask, origin, permission)
            for origin in asked:
                # It raises what `ask` raised.
                await self._answers[origin]
        finally:
            for origin in self._askers.pop(ask):
                answer = self._answers[origin]
                if answer.cancel() or answer.cancelled() or answer.exception():
                    del self._answers[origin]

    async def time_spent_asking(self) -> float:
        """Since the last call. It first waits for the answers that are still to come."""
        if waiting := [answer for answer in self._answers.values() if not answer.done()]:
            await asyncio.wait(waiting)
        seconds, self._asked_for = self._asked_for, 0.0
        return seconds

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, {}
        return list(notes.values())[:_MOST_QUESTIONS]

    def forget_refusals(self) -> None:
        self._answers = {origin: answer for origin, answer in self._answers.items() if self._approved(origin)}

    async def _ask(self, ask: Ask, origin: Origin, permission: Permission) -> None:
        async def timed() -> bool:
            began = time.monotonic()
            if approved := await ask(origin, permission):
                self._asked_for += time.monotonic() - began
                self._notes[origin] = f"The user has allowed {origin}."
            return approved

        if origin not in self._answers and len(self._askers[ask]) < _MOST_QUESTIONS:
            self._answers[origin] = asyncio.create_task(timed())
            self._askers[ask].append(origin)
        if origin in self._answers:
            await asyncio.wait([self._answers[origin]])

    def _approved(self, origin: Origin) -> bool:
        answer = self._answers.get(origin)
        return bool(
            answer and answer.done() and not (answer.cancelled() or answer.exception()) and answer.result()
        )


def proxy_variables(env: Mapping[str, str], port: int, allowed: Sequence[str]) -> dict[str, str]:
    """What makes programs use the sandbox's proxy."""
    url = f"http://127.0.0.1:{port}"
    # If a host on this machine is allowed, the proxy must see it. It then tries the sandbox's own first.
    local = any(is_loopback(host_and_port(host)[0]) for host in allowed)
    variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), url)
    variables["no_proxy"] = "" if local else "localhost,127.0.0.1,::1,0.0.0.0"
    variables |= {name.upper(): value for name, value in variables.items()}
    variables |= {name: url for name in env if name.lower() in _OWN_PROXY_SETTINGS}
    variables |= {"YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    java.append("-Daether.connector.http.useSystemProperties=true")
    return variables | {name: " ".join([env.get(name, ""), *java]) for name in ("MAVEN_OPTS", "GRADLE_OPTS")}
