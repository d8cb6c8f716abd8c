"""`@tool`: a function becomes a tool by its signature and docstring."""

import inspect
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any, overload

from tenuto.core.errors import ToolError
from tenuto.core.model import ToolDefinition
from tenuto.core.tool import ALLOWED, Arguments, Effects, Permission, Tool, ToolContext, ToolOutput, as_output
from tenuto.tools.annotations import without_partials
from tenuto.tools.signature import Signature
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import finish_in_thread
from tenuto.util.validate import require_positive, require_tool_name

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike] | Callable[..., PathLike | Iterable[PathLike]]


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
    needs_approval: bool | Callable[..., bool] = False,
    collapse: bool = True,
    stall_exempt: bool = False,
    ends_run: bool = False,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool from a plain or async function. A parameter of type `ToolContext` is filled by the run.

    Args:
        name: What the model calls it, if not the function's name.
        read_only: It has no effects, so calls may overlap, be collapsed, and run again after a crash.
        independent: It has effects, but its calls may overlap each other.
        paths: The files it touches: names of arguments, fixed `Path`s, or a function of the arguments.
        timeout: Seconds that a call may take, in place of the agent's default.
        needs_approval: Ask the agent's approver first: always, or if this function of the arguments is true.
        collapse: Identical read-only calls in a batch run once.
        stall_exempt: The stall guard doesn't count its calls.
        ends_run: Its result is the run's answer, unless it raises.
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
    needs_approval: bool | Callable[..., bool] = False,
    collapse: bool = True,
    stall_exempt: bool = False,
    ends_run: bool = False,
) -> Tool:
    plain = without_partials(function)[0]
    name = name or str(getattr(plain, "__name__", type(plain).__name__))
    require_tool_name(name)
    if timeout is not None and timeout != float("inf"):
        require_positive(f"The timeout of {name}", timeout)
    signature = Signature(function, name)
    touched = None if paths is None else _path_finder(paths, signature, name)
    is_async = inspect.iscoroutinefunction(function)

    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        call = signature.bind(ctx, arguments)
        value = call() if is_async else await finish_in_thread(call)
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
        permit=_permit(needs_approval, signature, name),
        timeout=timeout,
        collapse=collapse,
        stall_exempt=stall_exempt,
        ends_run=ends_run,
        function=function,
    )


def _of_arguments(function: Callable[..., Any], signature: Signature) -> Callable[[Arguments], Any]:
    """A user's function takes some of a call's arguments by name, or else all of them as one dict."""
    wanted = list(inspect.signature(function).parameters.values())
    if not all(
        p.name in signature.names or p.kind is p.VAR_KEYWORD or p.default is not p.empty for p in wanted
    ):
        return function
    if any(p.kind is p.VAR_KEYWORD for p in wanted):
        return lambda arguments: function(**arguments)
    return lambda arguments: function(**{p.name: arguments[p.name] for p in wanted if p.name in arguments})


def _permit(needed: object, signature: Signature, name: str) -> Callable[[Arguments], Permission]:
    ask = Permission("ask", f"{name} needs approval")
    if not callable(needed):
        return lambda _: ask if needed else ALLOWED
    wanted = inspect.signature(needed).parameters.values()
    strangers = [p.name for p in wanted if p.name not in signature.names and p.default is p.empty]
    by_keyword = any(p.kind is p.VAR_KEYWORD for p in wanted)
    if inspect.iscoroutinefunction(needed) or (len(wanted) > 1 and len(strangers) > by_keyword):
        names = ", ".join(signature.names)
        raise SettingsError(f"needs_approval= takes a plain function of some of {name}'s arguments: {names}.")
    decide = _of_arguments(needed, signature)
    hint = ""
    if decide is needed and strangers:
        hint = f". `{strangers[0]}` isn't an argument of {name}, so it was given all of them as a dict"

    def permit(arguments: Arguments) -> Permission:
        try:
            return ask if decide(arguments) else ALLOWED
        except Exception as error:
            return Permission(
                "ask", f"{ask.reason}, since its needs_approval function raised {error!r}{hint}"
            )

    return permit


def _path_finder(paths: Paths, signature: Signature, name: str) -> Callable[[Arguments], tuple[Path, ...]]:
    if callable(paths):
        paths_of = _of_arguments(paths, signature)

        def find(arguments: Arguments) -> list[Any]:
            return [paths_of(arguments)]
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
