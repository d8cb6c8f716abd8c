"""A user's `ModelSettings`, as they go into a request."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from tenuto.core.model import ModelSettings

SAMPLING = ("temperature", "top_p", "seed", "stop", "parallel_tool_calls")
# The loop counts on these: they hold the conversation, or they bound what a reply can cost.
_CONVERSATION = (
    "model stream messages input contents system instructions systemInstruction system_instruction"
)
_CAPS = "max_tokens max_completion_tokens max_output_tokens maxOutputTokens n_predict num_predict num_ctx"
_RESERVED = frozenset(f"{_CONVERSATION} {_CAPS} n candidateCount candidate_count max_tool_calls".split())
_HOLD_CAPS = {
    "generationConfig": "generationConfig",
    "generation_config": "generationConfig",
    "options": "options",
}


def combined(configured: ModelSettings, given: ModelSettings | None) -> ModelSettings:
    """Each of the agent's settings overrides the one in the model's config."""
    values = {field.name: getattr(given, field.name, None) for field in fields(configured)}
    values = {name: value for name, value in values.items() if value is not None}
    return replace(configured, **values) if values else configured


def usable_extra(extra: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """`extra_body` without what would displace the history or the output cap, and the names taken out."""
    usable, ignored = {}, []
    for name, value in extra.items():
        if name in _HOLD_CAPS and isinstance(value, dict):
            usable[_HOLD_CAPS[name]], inner = usable_extra(value)
            ignored += inner
        elif name in _RESERVED or name in _HOLD_CAPS or (name == "tools" and not isinstance(value, list)):
            ignored.append(name)
        else:
            usable[name] = value
    return usable, ignored


def merged(ours: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Objects are merged, tools are added to ours, and any other value replaces ours."""
    result = dict(ours)
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(ours.get(name), dict):
            value = merged(ours[name], value)
        result[name] = [*ours.get(name, ()), *value] if name == "tools" and isinstance(value, list) else value
    return result


def left_out(settings: ModelSettings, taken: Container[str], model: str) -> Iterator[str]:
    """A warning for each of the user's settings that is not sent."""
    for name in SAMPLING:
        if name not in taken and getattr(settings, name) not in (None, ()):
            yield f"{model} doesn't take the setting {name}, so it is left out."
    for name in usable_extra(settings.extra_body or {})[1]:
        yield f"extra_body can't set {name}, so that is left out."
