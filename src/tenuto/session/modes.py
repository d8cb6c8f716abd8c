"""The modes that a user switches between: the three permission levels, and plan mode."""

from typing import Literal

Mode = Literal["read", "edit", "all", "plan"]
MODES: dict[Mode, str] = {
    "read": "Edits and commands are asked about",
    "edit": "Commands are asked about",
    "all": "Edits and commands run unasked",
    "plan": "The model only reads, and offers a plan",
}
