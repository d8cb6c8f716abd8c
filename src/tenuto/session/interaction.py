"""What a session needs from its front end."""

from typing import Protocol

from tenuto.core.events import Event
from tenuto.core.tool import Approval


class Interaction(Protocol):
    async def show(self, event: Event) -> None:
        """Called with each event of a run or a compaction, in order."""

    async def approve(self, request: Approval) -> bool | str:
        """True allows the call. A string declines it, and tells the model why."""

    async def answer(self, question: str) -> str:
        """The user's answer to the model's question."""
