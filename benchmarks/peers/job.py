"""What the benchmark asks of a contender, and the texts that both ends know. Standard library only."""

from dataclasses import dataclass

MODEL, PROMPT, ANSWER = "bench", "Read the files.", "Done."
LIFTED = 100_000
"""A limit of turns that is never reached."""
WIDE_WINDOW, SMALL_WINDOW = 2_000_000, 8_000
DETAIL = "the disk is offline"


@dataclass(frozen=True, kw_only=True)
class Job:
    url: str
    folder: str
    """For whatever the contender stores."""
    limit: int | None = None
    """Of turns. `None` leaves the default."""
    runs: int = 1
    stream: bool = False
    """Hand the text to the program as it comes."""
    remedies: bool = False
    effects: bool = False
    """The tool is not declared read-only."""
    durable: bool = False
    resume: bool = False
    mask: bool = False


def file_text(path: str) -> str:
    line = f"This is one of the lines of the file {path}, with a few more words to fill it.\n"
    return (line * 30)[:1999] + "."
