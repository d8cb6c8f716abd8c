"""What the loop asks of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, get_args

from msgspec import Struct

from tenuto.core.limits import DEFAULT_WINDOW
from tenuto.core.messages import AssistantMessage, Message
from tenuto.core.usage import Prices, Usage
from tenuto.util.validate import require_choice

Finish = Literal["stop", "length", "refusal"]
DeltaKind = Literal["text", "reasoning", "call", "ping"]
OnDelta = Callable[[DeltaKind, str], None]


class ToolDefinition(Struct, frozen=True):
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelInfo:
    context_window: int = DEFAULT_WINDOW
    """The window that the server really honours."""
    max_output_tokens: int = 16_000
    """The output cap to ask for. The loop lowers it to a quarter of the window, and to fit a budget."""
    prices: Prices | None = None
    binds_reasoning: bool = False
    """Stored reasoning is refused once anything before it changes, so the server masks old results."""
    lean: bool = False
    """A small, slow model, which does better with fewer tools."""
    endpoint: str = ""
    """Runs on one endpoint share their backoff."""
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
    reasoning: str | None = None
    """The reasoning effort."""
    clear_results: bool = False
    """Ask the server to mask old tool results. Only set where reasoning is bound."""
    conversation: str = ""
    """Stable for one history, so it can serve as a cache key."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """For the adapter's encoded messages. The same dict returns while the history only grows at its end."""


@dataclass(frozen=True, slots=True)
class Reply:
    message: AssistantMessage
    usage: Usage | None = None
    """`None` if the provider gave no count. The loop then charges its estimate."""
    finish: Finish = "stop"
    """`length` if the output cap cut it off. A reply with calls also ends with `stop`."""
    cost_usd: float | None = None
    """The provider's own bill, which is used in place of the prices."""
    cleared_tokens: int = 0
    """How much the server masked from this request."""

    def __post_init__(self) -> None:
        # A journal that held any other value couldn't be read back.
        require_choice("finish of a Reply", self.finish, get_args(Finish))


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
