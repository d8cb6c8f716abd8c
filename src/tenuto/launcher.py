"""From the arguments of one call to a `Run`: its journal, id, plugins and share of a spend limit."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from tenuto.conversations import new_id
from tenuto.core.budget import Budget
from tenuto.core.content.attachments import sort_attachments
from tenuto.core.content.stored_messages import checked_history
from tenuto.core.journal import Journal
from tenuto.core.limits import check_conversation, check_text
from tenuto.core.messages import File, Image, Message
from tenuto.core.plugin import Plugin
from tenuto.journal.memory import MemoryJournal
from tenuto.journal.opening import open_journal
from tenuto.journal.spending import Account, SharedFunds, SpendLimit, account_of
from tenuto.journal.sqlite.network import NetworkWarning
from tenuto.journal.sqlite.store import SqliteJournal
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.recent import Recent
from tenuto.plugins.assembly import Assembly
from tenuto.run import Readers, Run
from tenuto.util.errors import SettingsError
from tenuto.util.validate import require_method, require_type

_IN_MEMORY = re.compile(r"memory-[0-9a-f]{12}")
"""The id of a run that no journal keeps."""


class Launcher:
    def __init__(
        self,
        options: AgentOptions,
        assembly: Assembly,
        journal: Journal | str | os.PathLike[str] | None,
        spend_limit: SpendLimit | None,
    ) -> None:
        self.options, self.assembly = options, assembly
        self._owns_journal = journal is None or isinstance(journal, str | os.PathLike)
        self._keeps_all_runs = journal is not None
        self.journal = open_journal(cast(Any, journal)) if self._owns_journal else cast(Journal, journal)
        require_method("journal", self.journal, "read_output")
        require_type("spend_limit", spend_limit, SpendLimit)
        if spend_limit and not hasattr(self.journal, "ledger"):
            raise SettingsError("spend_limit= needs a journal in SQLite or PostgreSQL, to keep its account.")
        self.accounts = [account_of(spend_limit)] if spend_limit else []
        self._live: set[Run[Any]] = set()

    @cached_property
    def recent(self) -> Recent:
        """Agents share conversations if their journals are the same file or the same database."""
        if isinstance(self.journal, SqliteJournal):
            return Recent(self.journal.path)
        server = getattr(self.journal, "server", None)
        return Recent(getattr(server, "name", object()))

    def request(
        self,
        prompt: str | None,
        conversation: str | None,
        context: Any = None,
        budget: Budget | None = None,
        images: Sequence[Image] = (),
        files: Sequence[File] = (),
        history: Sequence[Message] = (),
        answers: Mapping[str, Any] | None = None,
        *,
        journal: Journal | None = None,
        funds: SharedFunds | None = None,
    ) -> RunRequest:
        """A prompt of `None` resumes. `journal` and `funds` stand in for the Agent's own."""
        require_type("budget", budget, Budget)
        require_type("answers", answers, Mapping)
        if prompt is not None:
            check_text(prompt, "prompt")
        if prompt is None and (files or history):
            raise SettingsError("files= and history= need a prompt. Without one, the run is a resume.")
        if prompt is not None and answers:
            raise SettingsError("answers= goes with a resume, not with a new prompt.")
        if conversation is not None or prompt is None:
            stored_id(conversation)
        images, files = sort_attachments(images or (), files or ())
        kept = bool(conversation or self._keeps_all_runs)
        journal = journal or (self.journal if kept else MemoryJournal())
        funds = funds or self.funds(self.journal)
        return RunRequest(
            prompt=prompt,
            conversation=conversation or (new_id() if kept else f"memory-{new_id()}"),
            journal=journal,
            kept=kept,
            plugins=self._plugins(journal, funds),
            funds=funds,
            recent=self.recent if journal is self.journal and hasattr(journal, "ledger") else None,
            images=images,
            files=files,
            history=checked_history(history) if history else (),
            answers=dict(answers or {}),
            budget=budget,
            context=context,
        )

    def run(self, request: RunRequest, readers: Readers) -> Run[Any]:
        return Run(self.options, request, self._live, readers)

    def funds(self, journal: Any, more: Sequence[Account] = ()) -> SharedFunds | None:
        accounts = [*self.accounts, *more]
        return SharedFunds(journal.ledger, accounts) if accounts else None

    def is_running(self, conversation: str) -> bool:
        """Also before the run has opened its journal."""
        return any(run.conversation == conversation for run in list(self._live))

    async def aclose(self) -> None:
        for model in self.options.models:
            await model.aclose()
        await self.assembly.aclose()
        if self._owns_journal:
            await self.journal.aclose()

    def _plugins(self, journal: Journal, funds: SharedFunds | None) -> list[Plugin]:
        first: list[Plugin] = [funds] if funds else []
        if isinstance(journal, SqliteJournal):
            first.append(NetworkWarning(journal.path))
        private = None if isinstance(journal, MemoryJournal) else getattr(journal, "files", ())
        return [*first, *self.assembly.plugins(private)]


def stored_id(conversation: str | None) -> str:
    """Raises SettingsError unless a journal could have a conversation of this id."""
    check_conversation(conversation)
    assert conversation
    if _IN_MEMORY.fullmatch(conversation):
        raise SettingsError(
            f"The run {conversation} was kept in memory only, so it is gone. To go on from it, pass "
            "history=result.messages. To keep runs, name their conversation, or give the Agent a journal."
        )
    return conversation
