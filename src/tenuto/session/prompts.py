"""What a session adds to the user's message, and how to get the typed words back from a stored one."""

import re

from tenuto.util.text import clean, escape_notice

PLAN_ON = (
    "\n\n<session-mode>\nPlan mode is on. Only read: a call that could change anything is denied. "
    "Study the task, then reply with a short, concrete plan: the files to change, how, and how you will "
    "check the result. The user will accept the plan or ask for changes.\n</session-mode>"
)
PLAN_OFF = "\n\n<session-mode>\nPlan mode is off. You may make changes again.\n</session-mode>"
_FILE = '\n\n<attached-file path="'
_ADDED = re.compile(r'\n\n<(?:attached-file path="|session-mode>\n|user-command>\n|skill path=")')


def attached_file(name: str, text: str) -> str:
    return f'{_FILE}{name}">\n{escape_notice(clean(text))}\n</attached-file>'


def as_typed(message: str) -> tuple[str, int]:
    """A stored message without what was added to it, and the number of its attached files."""
    return _ADDED.split(message, maxsplit=1)[0], message.count(_FILE)


def title(prompt: str) -> str:
    """The typed part of a message that a list has put on one line."""
    return re.split(r" <(?:attached-file path=|session-mode>|user-command>|skill path=)", prompt)[0]
