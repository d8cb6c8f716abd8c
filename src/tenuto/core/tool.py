"""What the loop asks of a tool, and what a tool may ask of its run."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, MappingView
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeGuard, TypeVar

from tenuto.core.events import Event
from tenuto.core.messages import Image
from tenuto.core.model import ModelInfo, ToolDefinition
from tenuto.core.state import State
from tenuto.core.workspace import Workspace

if TYPE_CHECKING:
    from tenuto.core.calls.subagent import Subagent
    from tenuto.core.plugin import Plugin

ContextT = TypeVar("ContextT")
Arguments = dict[str, Any]

SAVED = "/tenuto-saved"
"""A virtual folder, in which tools can read whatever was clipped, masked or summarised."""
HISTORY = f"{SAVED}/history.txt"
NO_ANSWER = "The user gave no answer. Use your own judgement."


def saved_path(call_id: str) -> str:
    return f"{SAVED}/{call_id}.txt"


@dataclass(frozen=True, slots=True)
class Effects:
    """What one call touches. It drives scheduling, collapsing, checkpoints and crash recovery."""

    read_only: bool = False
    paths: tuple[Path, ...] | None = None
    """Absolute, with links resolved. A folder stands for all that is in it, and `None` for anything."""
    independent: bool = False


@dataclass(frozen=True, slots=True)
class Permission:
    decision: Literal["allow", "ask", "deny"]
    reason: str = ""
    """Why it isn't simply allowed, and the setting that would allow it."""
    rule: str = ""
    """The narrowest rule that would allow this call from now on, if there is one."""
    preview: str = ""
    """The diff or the command, for the person who is asked."""


ALLOWED = Permission("allow")


class Wait(Exception):
    """An approver returns this, or a tool raises it, to be answered later by `resume(answers=...)`."""


def is_wait(value: object) -> TypeGuard[Wait | type[Wait]]:
    """The class counts too, as it does in `raise Wait`."""
    return value is Wait or isinstance(value, Wait)


class Question(Wait):
    """A wait for a person's answer to the question that it holds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    """What an approver is asked. It answers `True`, `False`, a reason for refusing, or `Wait()`."""

    call_id: str
    name: str
    arguments: Arguments
    reason: str
    rule: str
    preview: str
    conversation: str
    context: Any


Approver = Callable[[Approval], Awaitable[bool | str | Wait] | bool | str | Wait]


@dataclass(frozen=True, slots=True)
class ToolOutput:
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    diff: str | None = None
    spill: Path | None = None
    """A temporary file with the whole output, when `text` is only its head and tail. The loop deletes it."""
    timed_out: bool = False
    """The tool ran into a time limit of its own."""
    interrupted: bool = False
    """The call was cancelled, and this is its output until then."""
    blocked: bool = False
    """From a tool that ends the run: the task can't be done, and this says why."""
    files_seen: Mapping[str, str] = field(default_factory=dict)


def as_output(value: object) -> ToolOutput:
    """Text stays text, images go beside it, and anything else becomes JSON. A Wait is raised."""
    if isinstance(value, ToolOutput):
        return value
    if is_wait(value):
        raise value
    if value is None or isinstance(value, str):
        return ToolOutput(value or "")
    if isinstance(value, bytes):
        return ToolOutput(value.decode(errors="replace"))
    parts = value if isinstance(value, list | tuple) else [value]
    if images := tuple(part for part in parts if isinstance(part, Image)):
        text = "\n".join(as_output(part).text for part in parts if not isinstance(part, Image))
        return ToolOutput(text, images=images)
    from pydantic_core import to_json

    try:
        return ToolOutput(to_json(value, fallback=_plainer, inf_nan_mode="strings").decode())
    except ValueError:
        return ToolOutput(repr(value))


def _plainer(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, MappingView) and isinstance(value, Iterable) else str(value)


class Runtime(Protocol):
    """A live run, as built-in tools and plugins see it."""

    @property
    def conversation(self) -> str: ...
    @property
    def context(self) -> Any: ...
    @property
    def state(self) -> State:
        """This agent's state."""

    @property
    def root(self) -> State:
        """The main agent's state."""

    @property
    def info(self) -> ModelInfo: ...
    @property
    def locals(self) -> dict[object, Any]:
        """Scratch space that lasts as long as the run, shared with its sub-agents."""

    @property
    def tool_timeout(self) -> float: ...
    @property
    def result_chars(self) -> int:
        """About the longest result that isn't clipped."""

    def record(self, event: Event, *, sync: bool = False) -> None: ...
    async def flush(self) -> None:
        """Wait until all that was recorded is in the journal."""

    def waiting_for_person(self) -> AbstractContextManager[None]:
        """Pause the run's time-out."""

    async def approve(
        self, ctx: "ToolContext[Any]", name: str, arguments: Arguments, permission: Permission
    ) -> bool:
        """Ask about something that a running call wants to do.

        Raises Wait, for the tool to pass on. Once approved, the call is run again, and this returns True.
        """

    async def can_go_on(self) -> bool:
        """Whether the time, money and tokens that are left allow another step."""

    async def saved(self, path: str) -> Path | None:
        """A real copy of a file in SAVED, or of the whole folder. `None` for a path outside it."""

    async def spawn(self, call_id: str, task: str, background: bool) -> ToolOutput: ...
    async def run_subagent(self, key: str, task: str, subagent: "Subagent") -> State:
        """Run a sub-agent to its end, or go on with the one that has this key. A tool uses its call's id.

        Raises Wait, which must be let through, if the sub-agent can only go on after a resume.
        """


@dataclass(frozen=True, slots=True)
class ToolContext(Generic[ContextT]):
    context: ContextT
    """What the program passed to `run`. It is never journalled."""
    call_id: str = ""
    """Unique in the conversation and stable across a resume, so it can be an idempotency key."""
    conversation: str = ""
    _runtime: Runtime | None = field(default=None, repr=False)


def runtime_of(ctx: ToolContext[Any]) -> Runtime:
    assert ctx._runtime is not None, "built-in tools only work inside a run"
    return ctx._runtime


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Tool:
    """Made by `@tool`. Its callables get the arguments that `validate` returned, and may raise ToolError."""

    definition: ToolDefinition
    run: Callable[[ToolContext[Any], Arguments], Awaitable[ToolOutput]]
    validate: Callable[[Arguments], Arguments] = dict
    effects: Callable[[Arguments], Effects] = lambda _: Effects()
    permit: Callable[[Arguments], Permission] = lambda _: ALLOWED
    """Asked just before the call would run, so it sees what earlier calls did."""
    timeout: float | None = None
    """`None` is the agent's default. A tool that keeps its own time says `math.inf`."""
    collapse: bool = True
    stall_exempt: bool = False
    delegates: bool = False
    """It only waits for other work, such as a sub-agent. It takes no lock, and a resume calls it again."""
    ends_run: bool = False
    """Its result, unless that is an error, is the agent's answer."""
    plugin: "Plugin | None" = None
    workspace: Workspace | None = None
    """Where it works, if it is one of `workspace_tools()`."""
    function: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        return self.definition.name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the decorated function itself, as a unit test would."""
        if self.function is None:
            raise TypeError(f"The tool {self.name} only works inside a run.")
        return self.function(*args, **kwargs)
