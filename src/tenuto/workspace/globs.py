"""Globs and .gitignore files, matched a name at a time, so that no pattern can take exponential time."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

_CLASSES = {"digit": "0-9", "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z"}
_SPECIAL = re.compile(r"\[.*\]|\\.?|[*?/!\s]")


@dataclass(frozen=True, slots=True)
class Glob:
    """Without a slash it matches a name at any depth. `**` stands for any number of folders."""

    pieces: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Glob":
        text = re.sub(r"\[:(\w+):\]", lambda named: _CLASSES.get(named[1], named[0]), text.rstrip("/"))
        text = re.sub(r"\\([*?[])|\\(.)", lambda char: char[2] or f"[{char[1]}]", text.replace("[^", "[!"))
        pieces = text.removeprefix("/").split("/") if "/" in text else ["**", text]
        return cls((*pieces, "*") if pieces[-1] == "**" else tuple(pieces))

    def matches(self, path: str) -> bool:
        parts = path.split("/")
        if not fnmatchcase(parts[-1], self.pieces[-1]):
            return False
        reached = {0}
        for piece in self.pieces:
            if piece == "**":
                reached = set(range(min(reached), len(parts) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], piece)}
            if not reached:
                return False
        return len(parts) in reached


class IgnoreFile:
    def __init__(self, text: str) -> None:
        lines = [re.sub(r"(?<![\\ ]) +$", "", line) for line in text.split("\n") if line[:1] != "#"]
        lines = [line for line in reversed(lines) if line.strip("!/ ") and len(line) < 1000]
        self._rules = [(Glob.parse(x.removeprefix("!")), x[0] != "!", x[-1] == "/") for x in lines]
        # Most paths hold no piece of any pattern, and one search spares them the rest.
        pieces = (max(_SPECIAL.split(line), key=len) for line in lines)
        self._hint = re.compile("|".join(map(re.escape, pieces)))

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """What the last line that matches this very path says, if one does."""
        if self._hint.search(path):
            for glob, ignored, folders_only in self._rules:
                if (is_folder or not folders_only) and glob.matches(path):
                    return ignored
        return None
