"""What one server takes, as far as its refusals have shown."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tenuto.core.errors import ModelError
from tenuto.models.families import EFFORTS, nearest_effort
from tenuto.util.text import one_line

_ABOUT_EFFORT = r"(?i)effort|thinking.?(?:level|budget)|support\w* (?:thinking|reasoning)|\bthink\b"
_CHOICES = r"(?i)(?:supported|valid|allowed) (?:\w+ )?(?:values|levels|types)|one of|should be|expected"
_NESTED = ("generationConfig", "thinkingConfig", "toolConfig", "options", "output_config", "reasoning")


class Dialect:
    def __init__(self, levels: str) -> None:
        self.efforts = tuple(levels.split())
        self.refused: set[str] = set()
        """Optional fields that are no longer sent."""

    def effort(self, wanted: str | None) -> str | None:
        """The level to send. A word that we don't know may be a server's own, and goes as it is."""
        if wanted is None or wanted.lower() not in EFFORTS:
            return wanted or None
        return nearest_effort(wanted.lower(), self.efforts)

    def accepted(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in fields.items() if name not in self.refused}
        for name in _NESTED if self.refused else ():
            if isinstance(kept.get(name), dict) and not (inner := self.accepted(kept[name])):
                del kept[name]
            elif isinstance(kept.get(name), dict):
                kept[name] = inner
        return kept

    def drop_field(self, refusal: str, body: bytes, optional: Iterable[str]) -> bool:
        """Stop sending the first field that the refusal names. Later ones may be an echo of the request."""
        sent = (name for name in optional if name not in self.refused and f'"{name}":'.encode() in body)
        named = [(found.start(), name) for name in sent if (found := re.search(mention(name), refusal))]
        if named:
            self.refused.add(min(named)[1])
        return bool(named)

    def drop_effort(self, refusal: str, sent: str | None) -> bool:
        """Keep the levels that the refusal lists, or else drop the one that it names, or else drop all."""
        if sent not in self.efforts or not re.search(_ABOUT_EFFORT, refusal):
            return False
        choices = re.split(_CHOICES, refusal, maxsplit=1)[1:]
        others = [level for level in self.efforts if level != sent]
        listed = [level for level in others if choices and _names_level(choices[0], level)]
        self.efforts = tuple(listed or (others if _names_level(refusal, str(sent)) else ()))
        return True


def known_effort(effort: str | None) -> str | None:
    """For an adapter that translates the effort, where the server would never see a wrong one."""
    if effort and effort not in EFFORTS:
        choices = ", ".join(EFFORTS)
        raise ModelError(
            f"Unknown reasoning effort {one_line(effort, 40)!r}. Use one of {choices}.", "settings"
        )
    return effort


def _names_level(text: str, level: str) -> bool:
    # The text is the repr of a body, where None is a null.
    return bool(re.search(rf"\b(?:{level}|{level.upper()})\b", text))


def mention(field: str) -> str:
    """Servers spell a field in either case. One that is also a common word must be marked as a name."""
    words = re.findall(r"[A-Za-z][a-z]*", field)
    if len(words) > 1 or field in ("temperature", "seed"):
        return rf"(?i)\b{'[_ ]?'.join(words)}\b"
    quoted = rf"['\"`]{field}\\?['\"`](?!: )"
    return rf"{quoted}|\w\.{field}\b|\b{field}(?:\.\w+)*: |(?:parameter|field|argument|supplied)\W+{field}\b"
