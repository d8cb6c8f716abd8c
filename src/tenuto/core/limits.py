"""Fixed limits on input, on a tool batch and on sub-agents."""

from tenuto.util.errors import SettingsError
from tenuto.util.text import MB

LONGEST_ID = 200
PROMPT_BYTES = 10 * MB
REPLY_BYTES = 32 * MB
SAVED_OUTPUT_BYTES = 100 * MB
CALLS_IN_A_REPLY = 256
ARGUMENT_NESTING = 100

PARALLEL_CALLS = 10
TOOL_TIMEOUT = 180.0
RESULT_CHARS = 30_000

SUBAGENT_ITERATIONS = 30
SUBAGENT_DEPTH = 3
SUBAGENTS_AT_ONCE = 10
"""Counted at each depth, so that waiting parents can't use up the slots that their children need."""
SUBAGENTS_IN_A_RUN = 32

DEFAULT_WINDOW = 128_000


def check_text(text: object, what: str) -> None:
    if not isinstance(text, str):
        raise SettingsError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > PROMPT_BYTES or len(text.encode(errors="replace")) > PROMPT_BYTES:
        raise SettingsError(
            f"The {what} is larger than {PROMPT_BYTES // MB} MB. Put it in a file, for a tool."
        )
    if not text.strip("\0").strip():
        raise SettingsError(f"The {what} is empty. Say what the agent should do.")


def check_conversation(name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > LONGEST_ID or not name.isprintable():
        raise SettingsError(
            f"A conversation's id must be 1 to {LONGEST_ID} printable characters, not {name!r:.220}."
        )
