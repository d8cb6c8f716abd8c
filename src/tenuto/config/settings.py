"""The table of settings. Each line gives a flag, a TENUTO_* variable, a config key and their validation.

`tenuto --help` imports this, so it imports nothing heavy.
"""
# ruff: noqa: RUF009

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tenuto.config import values as v
from tenuto.core.budget import Budget
from tenuto.core.limits import SUBAGENTS_IN_A_RUN, TOOL_TIMEOUT

Harmless = Callable[[Any, Any], bool]
"""Whether an untrusted workspace may set this new value in place of the present one."""


class Spec(NamedTuple):
    parse: v.Parser
    help: str
    metavar: str | None = None
    """With one, the setting has a flag. An empty one makes the flag a switch."""
    harmless: Harmless = lambda new, old: True
    stored: bool = True
    """It is kept with a run, for a resume."""
    in_config: bool = True
    flag: str | None = None
    """Where the flag isn't named after the key."""
    is_limit: bool = False
    """Once the user has set it, an untrusted workspace can only lower it."""


def _setting(default: Any, parse: v.Parser, metavar: str | None, help: str, **more: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(parse, help, metavar, **more)})


def _no_wider(*levels: object) -> Harmless:
    return lambda new, old: levels.index(new) <= levels.index(old)


def _adds_nothing(new: tuple[object, ...], old: tuple[object, ...]) -> bool:
    return set(new) <= set(old)


_PERMISSIONS, _SANDBOX = ("read", "edit", "all"), ("on", "auto", "off")
_LEVELS = ("debug", "info", "warning", "error")
_text, _texts, _time = v.optional(v.text), v.many(v.text), v.optional(v.duration)


# fmt: off
@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """What a command runs with. Paths are absolute. `load.load_settings` makes one."""

    model: str | None = _setting(
        None, _text, "PROVIDER:NAME", "The model, such as anthropic:NAME, openai-chat:NAME or local.")
    base_url: str | None = _setting(
        None, v.optional(v.url), "URL", "The provider's address, as its SDK means it.", harmless=operator.eq)
    context_window: int | None = _setting(
        None, v.optional(v.positive), "N", "The tokens that the server really honours.")
    reasoning: str | None = _setting(
        None, v.text, "EFFORT", "The reasoning effort, such as low, medium or high.")
    fallback_model: str | None = _setting(
        None, _text, "PROVIDER:NAME", "Takes over when the model stays unavailable.")
    web_search: bool = _setting(
        False, v.switch, "", "Let the model use its provider's own web search.", harmless=operator.le)
    stream: bool = _setting(
        True, v.switch, "", "Ask for replies as a stream (the default), or in one piece.")

    max_iterations: int | None = _setting(
        100, v.optional(v.positive), "N", "The most replies from the model. Default: 100.", is_limit=True)
    max_cost: float | None = _setting(
        None, v.optional(v.dollars), "USD", "The most to spend, sub-agents included.", is_limit=True)
    max_daily_cost: float | None = _setting(
        None, v.optional(v.dollars), "USD", "The most that all runs on the journal spend in any 24 hours.",
        is_limit=True)
    max_total_tokens: int | None = _setting(
        None, v.optional(v.positive), "N", "The most tokens, over all requests.", is_limit=True)
    max_duration: float | None = _setting(
        None, _time, "T", "Answer within this time: 90, 90s, 10m or 1h30m.", is_limit=True)
    timeout: float | None = _setting(
        None, _time, "T", "Fail a run that is still going after this time.", is_limit=True)
    tool_timeout: float = _setting(
        TOOL_TIMEOUT, v.duration, "T", "The time for one tool call. Default: 3m.", is_limit=True)

    permissions: Literal["read", "edit", "all"] = _setting(
        "read", v.choice(*_PERMISSIONS), "read|edit|all", "What tools may do unasked. Default: read.",
        harmless=_no_wider(*_PERMISSIONS))
    allow: tuple[str, ...] = _setting(
        (), _texts, "RULE", "Also allow this, such as 'shell(git status *)'. Repeatable.",
        harmless=_adds_nothing)
    deny: tuple[str, ...] = _setting(
        (), _texts, "RULE", "Never allow this. Repeatable.")
    sandbox: Literal["auto", "on", "off"] = _setting(
        "auto", v.choice(*_SANDBOX), "auto|on|off", "Confine the shell. Default: auto, wherever it can be.",
        harmless=_no_wider(*_SANDBOX))
    network: bool = _setting(
        False, v.switch, "", "Let the sandboxed shell use the network.", harmless=operator.le)
    allow_hosts: tuple[str, ...] = _setting(
        (), _texts, "HOST[:PORT]", "Let sandboxed commands reach this host, or *.DOMAIN. Repeatable.",
        harmless=_adds_nothing, flag="--allow-host")
    pass_env: tuple[str, ...] = _setting(
        (), _texts, "NAME", "Give commands this variable, though it looks secret. Repeatable; takes *.",
        harmless=_adds_nothing)
    sandbox_writable: tuple[Path, ...] = _setting(
        (), v.many(v.path), None, "More folders that the sandboxed shell may write to.",
        harmless=_adds_nothing)

    check: str | None = _setting(
        None, _text, "COMMAND", "Accept an answer only when this command passes.", harmless=operator.eq)
    check_in: Literal["sandbox", "host"] | None = _setting(
        None, v.choice("sandbox", "host"), "sandbox|host", "Where the check runs. Default: host.",
        harmless=lambda new, old: new in ("sandbox", old))
    check_timeout: float | None = _setting(
        None, _time, "T", "The time for one check. Default: as for a tool call.", is_limit=True)
    protect: tuple[str, ...] = _setting(
        (), _texts, "PATH", "A path or glob that the agent may not change. Repeatable.")
    review: bool = _setting(
        False, v.switch, "", "Have a second agent review the work before it is accepted.",
        harmless=operator.ge)
    review_model: str | None = _setting(
        None, _text, "PROVIDER:NAME", "The model that reviews. Default: the main one.")
    attempts: int = _setting(
        1, v.positive, "N", "Try up to N times from the same files, judged by the check or the review.",
        is_limit=True)
    worktree: bool = _setting(
        False, v.switch, "", "Work in a git worktree, and leave the work on the branch tenuto/ID.",
        harmless=operator.ge)
    setup: str | None = _setting(
        None, _text, "COMMAND", "Prepare the worktree with this command.", harmless=operator.eq)
    worktree_copy: tuple[str, ...] = _setting(
        (), _texts, "PATH", "Copy these ignored files into the worktree. Repeatable.", harmless=_adds_nothing)
    schema: Path | None = _setting(
        None, v.optional(v.path), "FILE", "A JSON Schema that the answer must fit.", harmless=operator.eq)

    park: bool = _setting(
        False, v.switch, "", "Wait for approvals and answers, with no process, and exit with 4.",
        harmless=operator.ge)
    max_wait: float | None = _setting(
        None, _time, "T", "How long a provider may keep the run waiting. Default: 1h, or the run's duration.",
        is_limit=True)
    notify: tuple[str, ...] = _setting(
        (), v.many(v.any_url), "URL",
        "A webhook or apprise URL, told when the run ends or waits. Repeatable.",
        harmless=_adds_nothing, stored=False)
    subagent_model: str | None = _setting(
        None, _text, None, "The model for sub-agents.")
    max_subagents: int = _setting(
        SUBAGENTS_IN_A_RUN, v.count, None, "The most sub-agents in a run. 0 switches them off.",
        is_limit=True)
    summary_model: str | None = _setting(
        None, _text, None, "The model that writes summaries.")
    mask: bool = _setting(
        True, v.switch, None, "Replace old tool results with pointers, when that pays.")
    summarise_at: float = _setting(
        0.8, v.share, None, "How full the context gets before a summary.")
    trim_at: float = _setting(
        0.95, v.share, None, "How full the context gets before old steps are dropped.")
    stall_strict: bool = _setting(
        False, v.switch, None, "Judge a stall by the calls alone, whatever their results.")
    stall_exempt: tuple[str, ...] = _setting(
        (), _texts, None, "Tools whose calls never count towards a stall.")

    workspace: Path = _setting(
        Path(), v.path, "DIR", "The folder to work in. Default: the current one.",
        stored=False, in_config=False)
    conversation: str | None = _setting(
        None, v.text, "ID", "Start or continue the conversation of this name.",
        stored=False, in_config=False)
    journal: str | Path | None = _setting(
        None, v.location, "URL", "Another journal: a file, or postgresql://...",
        harmless=operator.eq, stored=False)
    log_level: str | None = _setting(
        None, v.choice(*_LEVELS), "LEVEL", "Log to standard error: debug, info, warning or error.",
        stored=False)

    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """The tables of SECTIONS follow, validated, with only the keys that were set."""
    mcp: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    hooks: Mapping[str, list[Mapping[str, Any]]] = field(default_factory=dict)
    otel: Mapping[str, Any] = field(default_factory=dict, repr=False)
    mcp_json: Path | None = None
    """The workspace's .mcp.json, if it has one and that is trusted."""
    plan: bool = False
    """An interactive front end starts in plan mode."""
    warnings: tuple[str, ...] = ()
    """What was ignored, for the front end to show."""

    @property
    def journal_is_url(self) -> bool:
        return "://" in str(self.journal)

    @property
    def budget(self) -> Budget:
        return Budget(
            self.max_iterations, self.max_cost, self.max_total_tokens, self.max_duration, self.timeout)
# fmt: on


SPECS: dict[str, Spec] = {line.name: line.metadata["spec"] for line in fields(Settings) if line.metadata}
MODEL_SETTINGS = ("model", "fallback_model", "subagent_model", "summary_model", "review_model")

ANY_NAME = "*"
SAMPLING_KEYS: dict[str, v.Parser] = {
    "temperature": v.at_least_zero,
    "top_p": v.fraction,
    "seed": v.count,
    "stop": v.exact_texts,
    "parallel_tool_calls": v.switch,
}
_HOOKS = [{"command": v.text, "tools": _texts, "timeout": v.duration}]
SECTIONS: dict[str, Any] = {
    "models": {
        ANY_NAME: {
            **dict.fromkeys(
                ("input_price", "output_price", "cache_read_price", "cache_write_price"), v.price
            ),
            **dict.fromkeys(("context_window", "max_output_tokens"), v.positive),
            **SAMPLING_KEYS,
            "base_url": v.url,
            "extra_body": v.json_table,
            "extra_headers": v.pairs,
        }
    },
    "mcp": {
        ANY_NAME: {
            "command": v.text,
            "args": v.words,
            "env": v.pairs,
            "cwd": v.path,
            "url": v.url,
            "headers": v.pairs,
            "timeout": v.duration,
            "startup_timeout": v.duration,
        }
    },
    "hooks": {"before_call": _HOOKS, "after_call": _HOOKS, "at_end": _HOOKS},
    "otel": {"endpoint": v.url, "headers": v.pairs, "content": v.switch},
}
"""The shape of a config file's tables: a dict is a table, a list an array of tables, the rest parsers."""


def flag(name: str) -> str:
    return (name in SPECS and SPECS[name].flag) or "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return "TENUTO_" + name.upper()


def provider(model: str | None) -> str:
    return (model or "").partition(":")[0].lower()


def meant_for_another_model(key: str, beside: str | None, model: str | None) -> bool:
    """An address or a window goes with the model that it stands beside, so a key never goes astray."""
    if beside is None:
        return False
    if key == "base_url":
        return provider(beside) != provider(model)
    return key == "context_window" and beside != model
