"""`McpServer`: how to reach one server."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

from tenuto.util.credentials import check_headers, remember_named
from tenuto.util.errors import SettingsError
from tenuto.util.validate import require_positive

STARTUP_TIMEOUT = 20.0
WORKSPACE_FOLDER = "${workspaceFolder}"
PathLike = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, eq=False)
class McpServer:
    """An MCP server, for `Agent(tools=[...])`. Give it either a `command` or a `url`."""

    name: str
    """Its tools are called `NAME_TOOL`."""
    _: KW_ONLY
    command: PathLike | None = None
    """The program to start, which speaks over its standard input and output."""
    args: Sequence[PathLike] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to our own variables, of which it gets none that look like secrets."""
    cwd: PathLike | None = None
    """By default the agent's workspace, if it has one."""
    url: str | None = field(default=None, repr=False)
    """Where it speaks streamable HTTP."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float | None = None
    """Seconds for a call, in place of the agent's `tool_timeout`."""
    startup_timeout: float = STARTUP_TIMEOUT

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            raise SettingsError(f"An MCP server's name must be printable text, not {self.name!r:.80}.")
        try:
            self._check()
        except ValueError as error:
            raise SettingsError(f"The MCP server '{self.name}' can't be used. {error}") from None
        words = [os.fspath(word) for word in self.args]
        flags = [*pairwise(words), *(word.split("=", 1) for word in words if "=" in word)]
        query = parse_qsl(urlsplit(self.url or "").query)
        named = [(name, value) for name, value in flags if name.startswith("--")]
        remember_named([*self.env.items(), *self.headers.items(), *query, *named])

    def _check(self) -> None:
        if (self.command is None) == (self.url is None):
            raise ValueError("It needs either a command or a url.")
        if self.url is not None:
            if not isinstance(self.url, str) or not re.fullmatch(r"(?i)https?://[^\s/]\S*", self.url):
                raise ValueError("Its url must start with http:// or https://.")
            urlsplit(self.url)
        elif not isinstance(self.command, str | os.PathLike) or not self.command:
            raise ValueError("Its command must name a program. The arguments go in args.")
        if not isinstance(self.args, list | tuple) or not all(
            isinstance(word, str | os.PathLike) for word in self.args
        ):
            raise ValueError("Its args must be a list of text.")
        if not isinstance(self.env, Mapping) or not all(
            isinstance(text, str) for pair in self.env.items() for text in pair
        ):
            raise ValueError("Its env must map names to text.")
        check_headers(self.headers)
        require_positive("Its startup_timeout", self.startup_timeout)
        if self.timeout is not None:
            require_positive("Its timeout", self.timeout)
