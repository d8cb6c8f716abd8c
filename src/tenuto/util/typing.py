"""Before Python 3.12, pydantic refuses `typing.TypedDict`, and takes only that of `typing_extensions`."""

import sys
from types import UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)


def for_pydantic(kind: Any, names: dict[str, Any] | None = None, within: tuple[Any, ...] = ()) -> Any:
    """The same type, with each such TypedDict in it made anew. `names` resolve its annotations."""
    if sys.version_info >= (3, 12) or kind in within:
        return kind
    if is_typeddict(kind):
        return _remade(kind, names, (*within, kind))
    origin: Any = get_origin(kind)
    parts = tuple(for_pydantic(part, names, within) for part in get_args(kind))
    if all(new is old for new, old in zip(parts, get_args(kind), strict=True)):
        return kind
    return (Union if origin is UnionType else origin)[parts if parts[1:] else parts[0]]


def _remade(kind: Any, names: dict[str, Any] | None, within: tuple[Any, ...]) -> Any:
    import typing_extensions

    fields = {}
    for key, hint in get_type_hints(kind, localns=names, include_extras=True).items():
        inner = get_args(hint)[0] if get_origin(hint) is Annotated else hint
        marked = get_origin(inner) in (Required, NotRequired) or key in kind.__required_keys__
        fields[key] = for_pydantic(hint if marked else NotRequired[hint], names, within)
    make: Any = typing_extensions.TypedDict
    remade = make(kind.__name__, fields)
    remade.__doc__ = kind.__doc__
    return remade
