"""The errors that Tenuto raises. Each message names the cause and, where there is one, the cure."""

from typing import Literal

from tenuto.util.errors import TenutoError

FaultKind = Literal["passing", "permanent", "settings", "overflow", "reasoning"]


class JournalError(TenutoError):
    """The journal can't be read or written."""


class ConversationBusy(JournalError):
    """The conversation has another writer."""


class ToolError(TenutoError):
    """Raised by a tool, to give the model this message as an error result."""


class ModelError(TenutoError):
    """A request that gave no reply.

    `kind` picks what the loop does: retry a `passing` fault, fail at once on a `permanent` or `settings`
    one, shrink the context after an `overflow`, and drop stored `reasoning` that the provider refused.
    """

    def __init__(
        self,
        message: str,
        kind: FaultKind = "passing",
        *,
        retry_after: float | None = None,
        window: int | None = None,
        billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        """Seconds that the provider asked us to wait."""
        self.window = window
        """The window that an overflow error named."""
        self.billed = billed
        """The provider had begun to answer, so the attempt is charged by estimate."""
