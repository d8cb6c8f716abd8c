"""What a function's annotations mean, also where they are strings."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from tenuto.core.tool import ToolContext


class Field(NamedTuple):
    """A parameter that the model fills in."""

    name: str
    kind: Any
    default: Any
    """`...` if it has none."""
    note: str | None


def without_partials(function: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """The function itself, and the keywords that `functools.partial` has fixed."""
    fixed: set[str] = set()
    while isinstance(function, partial):
        fixed |= function.keywords.keys()
        function = function.func
    return function, fixed


def names_around(function: Callable[..., Any]) -> dict[str, Any]:
    """Its module's names, and those of the functions that it was defined in, as far as they still exist.

    So a type that is defined inside a function is found only if the tool is made there too.
    """
    plain: Any = inspect.unwrap(function if inspect.isroutine(function) else _behind(function))
    module, place = getattr(plain, "__globals__", {}), getattr(plain, "__qualname__", "")
    local: dict[str, Any] = {}
    frame = inspect.currentframe() if "<locals>" in place else None
    while frame:
        if frame.f_globals is module and place.startswith(f"{frame.f_code.co_qualname}."):
            local = {**frame.f_locals, **local}
        frame = frame.f_back
    with suppress(TypeError, ValueError):
        local |= inspect.getclosurevars(plain).nonlocals
    return {**module, **local}


def type_of(parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        return ToolContext if parameter.name == "ctx" else Any
    # Left unevaluated, since the context's own type is often imported for type checkers only.
    if isinstance(text := parameter.annotation, str):
        outermost = text.strip("'\"").split("[")[0].split(".")[-1]
        if outermost == "ToolContext":
            return ToolContext
    holder = SimpleNamespace(__annotations__={"x": parameter.annotation})
    try:
        return get_type_hints(holder, names, include_extras=True)["x"]
    except NameError as error:
        raise NameError(f"{error}. Import or define that type at the top of its module.") from error


def is_context(kind: Any) -> bool:
    if get_origin(kind) in (Union, UnionType, Annotated):
        return any(map(is_context, get_args(kind)))
    return (get_origin(kind) or kind) is ToolContext


def note_in(kind: Any) -> str | None:
    """The text of `Annotated[int, "text"]`."""
    extras = get_args(kind)[1:] if get_origin(kind) is Annotated else ()
    return next((extra for extra in extras if isinstance(extra, str)), None)


def _behind(thing: Any) -> Any:
    """What calling a class, a wrapper or another object runs."""
    if inspect.isclass(thing):
        return thing.__init__
    return thing if hasattr(thing, "__wrapped__") else thing.__call__
