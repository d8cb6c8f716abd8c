"""`@tool`: a function becomes a tool by its signature and docstring."""

import inspect
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any, overload

from tenuto.core.errors import ToolError
from tenuto.core.messages import Image
from tenuto.core.model import ToolDefinition
from tenuto.core.tool import ALLOWED, Arguments, Effects, Permission, Tool, ToolContext, ToolOutput
from tenuto.tools.annotations import without_partials
from tenuto.tools.signature import Signature
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import finish_in_thread
from tenuto.util.validate import require_positive

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike] | Callable[..., PathLike | Iterable[PathLike]]
LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    read_only: bool = False,
    independent: bool = False,
    paths: Paths | None = None,
    timeout: float | None = None,
    needs_approval: bool = False,
    collapse: bool = True,
    stall_exempt: bool = False,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool from a plain or async function. A parameter of type `ToolContext` is filled by the run.

    Args:
        name: What the model calls it, if not the function's name.
        read_only: It has no effects, so calls may overlap, be collapsed, and run again after a crash.
        independent: It has effects, but its calls may overlap each other.
        paths: The files it touches: names of arguments, fixed `Path`s, or a function of the arguments.
        timeout: Seconds that a call may take, in place of the agent's default.
        needs_approval: Ask the agent's approver before each call.
        collapse: Identical read-only calls in a batch run once.
        stall_exempt: The stall guard doesn't count its calls.
    """
    if function is None:
        return partial(tool, **options)
    if isinstance(function, Tool) or not callable(function):
        what = f"{function.name}, which is one already" if isinstance(function, Tool) else repr(function)
        raise SettingsError(f"Can't make a tool of {what}. Write @tool or @tool(name=...) above a function.")
    return _Method(function, options) if _lacks_self(function) else _make(function, **options)


class _Method:
    """`@tool` on a method. Each object has its own tool."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options

    def __get__(self, instance: object, owner: type | None = None) -> "Tool | _Method":
        return self if instance is None else _make(MethodType(self._function, instance), **self._options)

    def __repr__(self) -> str:
        return f"the method {self._function.__qualname__} without its object"


def _lacks_self(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and next(iter(inspect.signature(function).parameters), "") == "self"


def _make(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    read_only: bool = False,
    independent: bool = False,
    paths: Paths | None = None,
    timeout: float | None = None,
    needs_approval: bool = False,
    collapse: bool = True,
    stall_exempt: bool = False,
) -> Tool:
    plain = without_partials(function)[0]
    name = name or str(getattr(plain, "__name__", type(plain).__name__))
    if not LEGAL_NAME.fullmatch(name):
        raise SettingsError(
            f"{name!r} can't name a tool. Pass name=, with up to 64 ASCII letters, digits, '_' or '-'."
        )
    if timeout is not None and timeout != float("inf"):
        require_positive(f"The timeout of {name}", timeout)
    signature = Signature(function, name)
    touched = None if paths is None else _path_finder(paths, signature, name)
    permission = Permission("ask", f"{name} needs approval") if needs_approval else ALLOWED

    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        call = signature.bind(ctx, arguments)
        value = call() if inspect.iscoroutinefunction(function) else await finish_in_thread(call)
        value = await value if inspect.isawaitable(value) else value
        if isinstance(value, AsyncIterator):
            value = [item async for item in value]
        elif isinstance(value, Iterator):
            value = await finish_in_thread(list, value)  # A generator's body runs only now.
        return as_output(value)

    return Tool(
        definition=ToolDefinition(name, signature.description, signature.schema),
        run=run,
        validate=signature.validate,
        effects=lambda arguments: Effects(read_only, touched(arguments) if touched else None, independent),
        permit=lambda _: permission,
        timeout=timeout,
        collapse=collapse,
        stall_exempt=stall_exempt,
        function=function,
    )


def _path_finder(paths: Paths, signature: Signature, name: str) -> Callable[[Arguments], tuple[Path, ...]]:
    if callable(paths):
        wanted = list(inspect.signature(paths).parameters.values())
        by_name = all(p.name in signature.names or p.kind is p.VAR_KEYWORD for p in wanted)

        def find(arguments: Arguments) -> list[Any]:
            if not by_name:
                return [paths(arguments)]
            takes_all = any(p.kind is p.VAR_KEYWORD for p in wanted)
            return [paths(**(arguments if takes_all else {p.name: arguments[p.name] for p in wanted}))]
    else:
        given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
        if unknown := [x for x in given if x not in signature.names and not isinstance(x, os.PathLike)]:
            advice = "For a fixed file, pass a Path."
            raise SettingsError(f"paths= names {unknown[0]!r}, which is not an argument of {name}. {advice}")

        def find(arguments: Arguments) -> list[Any]:
            return [arguments[x] if isinstance(x, str) else x for x in given]

    def resolve(arguments: Arguments) -> tuple[Path, ...]:
        groups = [[v] if isinstance(v, str | os.PathLike) else v or () for v in find(arguments)]
        try:
            return tuple(Path(os.path.realpath(path)) for group in groups for path in group)
        except ValueError as error:
            raise ToolError(f"That is not a usable path: {error}.") from error

    return resolve


def as_output(value: object) -> ToolOutput:
    """Text stays text, images go beside it, and anything else becomes JSON."""
    if isinstance(value, ToolOutput):
        return value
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
