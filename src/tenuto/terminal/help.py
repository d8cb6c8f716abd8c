"""The commands and keys, as /help and the completion menu list them."""

import re

COMMANDS = {
    "/help": "List the commands and keys",
    "/model": "Change the model: pick one, or name it",
    "/compact": "Summarise the older steps, to free context",
    "/context": "Show what fills the context",
    "/cost": "Show tokens and spend",
    "/diff": "Show what this conversation has changed",
    "/undo": "Put back the files that the last run changed",
    "/jobs": "List the background jobs, or: /jobs stop NUMBER",
    "/output": "Show a folded result whole",
    "/clear": "Start a new conversation",
    "/resume": "Open an earlier conversation: pick one, or name it",
    "/rewind": "Go back to an earlier message, files included",
    "/exit": "Leave",
}
KEYS = {
    "Enter": "Send. During a run, queue it as steering",
    "Ctrl+J": "New line. Also Alt+Enter, or \\ then Enter",
    "Esc Esc": "Interrupt the run, and keep its text so far",
    "Shift+Tab": "Change the mode: read, edit, all, plan",
    "Ctrl+O": "Show a folded result whole. Again for the one before",
    "!": "Run a command yourself. The model sees it with your next message",
    "@": "Attach a file or an image",
    "Up, Ctrl+R": "Recall or search earlier messages",
    "Ctrl+C": "Clear the prompt, else interrupt, else (twice) leave",
    "Ctrl+D": "Leave",
}
_COMMAND = re.compile(r"(/[A-Za-z][\w-]*)(?: +(.*))?")


def as_command(text: str) -> tuple[str, str] | None:
    """A name and its argument. A path such as /etc/hosts is a message."""
    found = _COMMAND.fullmatch(text)
    return (found[1].lower(), found[2] or "") if found else None
