"""The Agent's arguments for a run's finish, and the plugins that they call for."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Literal

from tenuto.core.model import Model
from tenuto.core.plugin import Plugin
from tenuto.core.tool import Runtime, Tool
from tenuto.core.workspace import Workspace
from tenuto.util.errors import SettingsError
from tenuto.util.validate import require_choice, require_positive

PathLike = str | os.PathLike[str]
ReadOnlyTools = Callable[[Any, Runtime], AbstractAsyncContextManager[list[Tool]]]
"""Makes a reviewer's tools for a run's workspace."""
_NO_JOURNAL = "attempts= needs checkpoints, which a run in memory lacks. Name a conversation or a journal."


class FinishOptions:
    def __init__(
        self,
        *,
        check: str | Callable[..., Any] | None = None,
        check_in: Literal["sandbox", "host"] | None = None,
        check_timeout: float | None = None,
        protect: Iterable[PathLike] | PathLike = (),
        review: bool = False,
        review_model: Model | None = None,
        read_only_tools: ReadOnlyTools | None = None,
        attempts: int = 1,
        worktree: bool = False,
        setup: str | None = None,
        worktree_copy: Iterable[PathLike] | PathLike = (),
    ) -> None:
        if not (check is None or callable(check) or _is_command(check)):
            raise SettingsError(f"The check must be a command or a function, not {check!r:.80}.")
        if not (setup is None or _is_command(setup)):
            raise SettingsError(f"The setup must be a command, not {setup!r:.80}.")
        if check_in is not None:
            require_choice("check_in", check_in, ("sandbox", "host"))
        if check_timeout is not None:
            require_positive("check_timeout", check_timeout)
        if check_in == "sandbox" and callable(check):
            raise SettingsError("check_in='sandbox' needs a command. A function runs in this process.")
        for name, switch in (("review", review), ("worktree", worktree)):
            if not isinstance(switch, bool):
                raise SettingsError(f"{name}= takes True or False, not {switch!r:.80}.")
        if type(attempts) is not int or attempts < 1:
            raise SettingsError(f"The attempts must be a whole number from 1, not {attempts!r:.80}.")
        self.judges = check is not None or review
        if attempts > 1 and not self.judges:
            raise SettingsError(
                "--attempts (attempts=) needs something to judge each attempt by. Add --check or --review."
            )
        self._check, self._check_in, self._check_timeout = check, check_in, check_timeout
        self._protect, self._copy = _paths("protect", protect), _paths("worktree_copy", worktree_copy)
        self._review, self._review_model, self._attempts = review, review_model, attempts
        self._worktree, self._setup, self._read_only_tools = worktree, setup, read_only_tools

    def require(self, workspaces: Sequence[Workspace]) -> None:
        needs = {"protect": self._protect, "attempts": self._attempts > 1, "worktree": self._worktree}
        for name in () if workspaces else filter(needs.get, needs):
            raise SettingsError(f"{name}= needs a workspace. Add workspace_tools(path) to the tools.")

    def around(
        self,
        plugins: Sequence[Plugin],
        workspaces: Sequence[Workspace],
        *,
        private: Sequence[Path] | None,
        output_type: Any = None,
        parse: Callable[[str], Any] | None = None,
    ) -> list[Plugin]:
        """One run's plugins. `private` is what its journal keeps on disk, or `None` if that is in memory.

        Those at the front are left last, so they see the files after every process has ended.
        """
        self.require(workspaces)
        if self._attempts > 1 and private is None:
            raise SettingsError(_NO_JOURNAL)
        first: list[Plugin] = []
        last: list[Plugin] = []
        if self._worktree:
            from tenuto.plugins.finish.worktree import Worktree

            first.append(Worktree(workspaces[0], self._setup, self._copy))
        if workspaces and (private is not None or self._protect or self._review):
            from tenuto.plugins.checkpoints import Checkpoints

            first += [Checkpoints(workspace, private or ()) for workspace in workspaces]
        if self._protect:
            from tenuto.plugins.finish.protect import Protect

            first.append(Protect(workspaces[0], self._protect))
        if self._check is not None:
            from tenuto.plugins.finish.check import Check

            last.append(Check(self._check, self._check_in, self._check_timeout, output_type, parse))
        if self._review:
            from tenuto.plugins.finish.review import Review

            last.append(Review(self._review_model, self._read_only_tools))
        if self._attempts > 1:
            from tenuto.plugins.finish.attempts import Attempts

            last.append(Attempts(self._attempts))
        return [*first, *plugins, *last]


def _is_command(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _paths(name: str, given: Any) -> tuple[str, ...]:
    items = (
        list(given or ()) if isinstance(given, Iterable | None) and not isinstance(given, str) else [given]
    )
    texts = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
    for text in texts:
        if not _is_command(text):
            raise SettingsError(f"{name}= takes paths or globs, not {text!r:.80}.")
    return tuple(texts)
