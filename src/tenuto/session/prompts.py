"""What a session adds to the user's message, and how to get the typed words back from a stored one."""

import re

from tenuto.util.secrets import redact
from tenuto.util.text import clean, escape_notice

PLAN_ON = (
    "\n\n<session-mode>\nPlan mode is on. Only read: a call that could change anything is denied. "
    "Study the task, then reply with a short, concrete plan: the files to change, how, and how you will "
    "check the result. The user will accept the plan or ask for changes.\n</session-mode>"
)
USER_COMMAND = "!"
"""The name under which a command that the user ran is shown as a call."""
COMMAND_CHARS = 20_000
_FILE = '\n\n<attached-file path="'
_ADDED = re.compile(r'\n\n<(?:attached-file path="|session-mode>\n|user-command>\n|skill path=")')


def attached_file(name: str, text: str) -> str:
    return f'{_FILE}{name}">\n{escape_notice(clean(text))}\n</attached-file>'


def user_command(command: str, output: str) -> str:
    if (extra := len(output) - COMMAND_CHARS) > 0:
        head = COMMAND_CHARS // 4
        output = f"{output[:head]}\n[... {extra:,} characters left out]\n{output[head + extra :]}"
    body = escape_notice(redact(clean(f"$ {command}\n{output}")))
    return f"\n\n<user-command>\nBefore this message, the user ran:\n{body.rstrip()}\n</user-command>"


def skill(path: str, text: str) -> str:
    body = escape_notice(clean(text)).strip()
    return f'\n\n<skill path="{path}">\nThe user asks you to follow this skill.\n\n{body}\n</skill>'


def as_typed(message: str) -> tuple[str, int]:
    """A stored message without what was added to it, and the number of its attached files."""
    return _ADDED.split(message, maxsplit=1)[0], message.count(_FILE)


def title(prompt: str) -> str:
    """The typed part of a message that a list has put on one line."""
    return re.split(r" <(?:attached-file path=|session-mode>|user-command>|skill path=)", prompt)[0]
