"""What the loop asks of a model."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, get_args

from msgspec import Struct

from tenuto.core.limits import DEFAULT_WINDOW
from tenuto.core.messages import AssistantMessage, Message
from tenuto.core.usage import Prices, Usage
from tenuto.util.credentials import HEADER_NAME
from tenuto.util.errors import SettingsError
from tenuto.util.validate import require_choice, require_type

Finish = Literal["stop", "length", "refusal", "paused"]
_FINISHES = get_args(Finish)
DeltaKind = Literal["text", "reasoning", "call", "ping"]
OnDelta = Callable[[DeltaKind, str], None]
MAX_SEARCHES = 5


class ToolDefinition(Struct, frozen=True):
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ModelSettings:
    """How the model samples its replies. A setting that the provider doesn't take gives a warning."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: Sequence[str] | None = None
    """Texts that end a reply."""
    parallel_tool_calls: bool | None = None
    """False asks for at most one call in a reply."""
    extra_body: Mapping[str, Any] | None = None
    """Merged into each request's body. It can't replace the messages, the tools or the output cap."""
    extra_headers: Mapping[str, str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name, most, allowed in (("temperature", math.inf, "0 or more"), ("top_p", 1, "from 0 to 1")):
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if value is not None and not (is_number and math.isfinite(value) and 0 <= value <= most):
                raise SettingsError(f"{name} must be a number, {allowed}, not {value!r:.80}.")
        if self.seed is not None and (type(self.seed) is not int or abs(self.seed) >= 2**63):
            raise SettingsError(f"seed must be a whole number that fits 64 bits, not {self.seed!r:.80}.")
        require_type("parallel_tool_calls", self.parallel_tool_calls, bool)
        if self.stop is not None:
            stop = [self.stop] if isinstance(self.stop, str) else self.stop
            if not isinstance(stop, Sequence) or not all(isinstance(text, str) and text for text in stop):
                raise SettingsError(f"stop must be a list of texts, none empty, not {self.stop!r:.80}.")
            object.__setattr__(self, "stop", tuple(stop))
        require_type("extra_body", self.extra_body, Mapping)
        require_type("extra_headers", self.extra_headers, Mapping)
        if self.extra_body is not None:
            try:
                text = json.dumps(dict(self.extra_body), allow_nan=False, ensure_ascii=False).encode()
            except (TypeError, ValueError, RecursionError) as error:
                raise SettingsError(f"extra_body must hold only JSON values: {error}.") from None
            object.__setattr__(self, "extra_body", json.loads(text))
        for name, value in (self.extra_headers or {}).items():
            require_header("extra_headers", name, value)


def require_header(source: str, name: object, value: object) -> None:
    """The message leaves the value out, since it is often a key."""
    if not isinstance(name, str) or not HEADER_NAME.fullmatch(name):
        raise SettingsError(f"{source} has {name!r:.40}, which is not a valid name for a header.")
    if not isinstance(value, str) or not (value.isascii() and value.isprintable()):
        raise SettingsError(f"The header {name} in {source} must be one line of ASCII text.")


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelInfo:
    context_window: int = DEFAULT_WINDOW
    """The window that the server really honours."""
    max_output_tokens: int = 16_000
    """The output cap to ask for. The loop lowers it to a quarter of the window, and to fit a budget."""
    output_limit: int | None = None
    """How far the output cap may be raised: the model's maximum, or the cap that the user set."""
    prices: Prices | None = None
    image_tokens: Callable[[int, int], int] | None = None
    """What an image of this width and height counts as."""
    search_fee_usd: float = 0.0
    """What to set aside for a request's `MAX_SEARCHES` searches, the tokens of their results included."""
    edits_by_patch: bool = False
    """It is trained on OpenAI's patch format, so the workspace tools include `apply_patch`."""
    binds_reasoning: bool = False
    """Stored reasoning is refused once anything before it changes, so the server masks old results."""
    tool_choice_voids_cache: bool = False
    """Forbidding calls makes the provider read the whole history again at the full price."""
    lean: bool = False
    """A small, slow model, which does better with fewer tools."""
    endpoint: str = ""
    """Runs on one endpoint share their backoff. It differs for each key, without holding the key."""
    first_event_timeout: float = 120.0
    gap_timeout: float = 60.0
    """Seconds of silence that count as a fault. Both double with each silent attempt."""
    warnings: tuple[str, ...] = ()
    """Told to the user at the start of each run."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    system: str
    messages: Sequence[Message]
    """The stored history. Each call is followed by its result. Other roles can come in any order."""
    tools: Sequence[ToolDefinition]
    max_output_tokens: int
    notice: str | None = None
    """Tagged text for the end of this request alone. The cache breakpoint belongs before it."""
    past_notices: Mapping[int, str] = field(default_factory=dict)
    """The notice that came just before the reply at each index, for providers that bind reasoning."""
    text_only: bool = False
    """Keep the tools declared, and forbid calls."""
    keep_cache: bool = False
    """With `text_only`, leave it to the prompt to forbid calls, so that the cache still serves."""
    reasoning: str | None = None
    """The reasoning effort."""
    clear_results: bool = False
    """Ask the server to mask old tool results. Only set where reasoning is bound."""
    conversation: str = ""
    """Stable for one history, so it can serve as a cache key."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """For the adapter's encoded messages. The same dict returns while the history only grows at its end."""
    settings: ModelSettings | None = None
    web_search: bool = False
    """Offer the provider's own web search."""
    max_searches: int = MAX_SEARCHES
    """For one request. It is part of the tools' definition, so keep it the same through a run."""
    output_schema: Mapping[str, Any] | None = None
    """The JSON Schema of the final answer, for providers that can hold a reply to it."""


@dataclass(frozen=True, slots=True)
class Reply:
    message: AssistantMessage
    usage: Usage | None = None
    """`None` if the provider gave no count. The loop then charges its estimate."""
    finish: Finish = "stop"
    """`length` if the output cap cut it off. A reply with calls also ends with `stop`.
    `paused` if the provider broke off its searches: it goes on when this reply ends the next request."""
    cost_usd: float | None = None
    """The provider's own bill, which is used in place of the prices."""
    cleared_tokens: int = 0
    """How much the server masked from this request."""
    refusal: str = ""
    """The provider's reason, if `finish` is `refusal`."""
    searches: int = 0
    """With any, the input count adds up the server's own rounds, and is not the size of the history."""
    fee_usd: float = 0.0
    """What the searches cost, on top of the tokens."""
    warnings: tuple[str, ...] = ()
    """What the adapter left out of the request or changed. The user is told each once in a run."""

    def __post_init__(self) -> None:
        # A journal that held any other value couldn't be read back.
        require_choice("finish of a Reply", self.finish, _FINISHES)


class Model(Protocol):
    """One model behind one API. It is shared between runs, never retries, and raises `ModelError`."""

    @property
    def name(self) -> str: ...

    async def describe(self, progress: Callable[[str], None]) -> ModelInfo:
        """Get ready. Called at the start of each run, so keep what was slow to find."""

    async def complete(self, request: Request) -> Reply:
        """Ask for the reply in one piece."""

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        """Report each piece as it comes, and return the whole reply once the stream has closed.

        `call` is a piece of a call's arguments, and `ping` any other sign of life. If `on_delta` raises,
        close the stream and let the error through.
        """

    async def aclose(self) -> None:
        """Close connections. A later request opens new ones."""
