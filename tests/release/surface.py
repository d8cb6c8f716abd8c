"""Describes the public surface as JSON, and says what a later description has lost.

The snapshots describe release 0.1.0 (commit 11050f9). Never write them from later code. To make them again:

    PYTHONPATH=RELEASE/src python -m tests.release.surface
"""

import dataclasses
import importlib
import inspect
import json
import sys
import types
import typing
from pathlib import Path
from unittest import mock

import click
import msgspec

SNAPSHOTS = Path(__file__).parent / "snapshots"
MODULES = ("tenuto", "tenuto.testing", "tenuto.fleet")
MADE_BY_THE_RUNTIME = {"Run", "State"}
"""No user calls their constructors."""
OPERATORS = {"__call__", "__aenter__", "__aexit__", "__aiter__", "__enter__", "__exit__", "__await__"}
OPERATORS |= {"__iter__", "__add__", "__sub__"}


def snapshot(name):
    return json.loads((SNAPSHOTS / f"{name}.json").read_text())


def save(name, entries):
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (SNAPSHOTS / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def losses(old, new, at=""):
    """A dict may gain keys, and a list members. All else must be equal."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = []
        for key, value in old.items():
            found += losses(value, new[key], f"{at}.{key}") if key in new else [f"{at}.{key} is gone"]
        if at.endswith(".parameters"):
            added = [key for key in new if key not in old]
            found += [f"{at}.{key} is new and required" for key in added if new[key]["required"]]
            if [key for key in new if key in old] != [key for key in old if key in new]:
                found.append(f"{at} changed order")
        return found
    if isinstance(old, list) and isinstance(new, list):
        return [f"{at} lost {each!r}" for each in old if each not in new]
    if at.endswith(".required") and new is False:
        return []  # Every call that gave the value still works.
    same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{at} was {old!r} and is {new!r}"]


def public(names):
    return [name for name in names if not name.startswith("_")]


def fields_of(kind):
    if dataclasses.is_dataclass(kind):
        return public(each.name for each in dataclasses.fields(kind))
    return public(getattr(kind, "__struct_fields__", getattr(kind, "_fields", ())))


def value_of(value):
    if names := fields_of(type(value)):
        return {"class": type(value).__name__} | {name: value_of(getattr(value, name)) for name in names}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list | dict | set | frozenset | bytes | Path):
        return repr(value)
    return "<callable>" if callable(value) else "<object>"


def unaliased(hint):
    return getattr(hint, "__value__", hint)


def literals(hint):
    hint = unaliased(hint)
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    inner = hint if isinstance(hint, list) else typing.get_args(hint)
    return [value for each in inner for value in literals(each)]


def alternatives(hint):
    """The types that a hint admits, by their bare names, since their modules are private."""
    hint = unaliased(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return [name for each in arguments for name in alternatives(each)]
    if origin is typing.Literal:
        return sorted({type(each).__name__ for each in arguments})
    if origin in (tuple, list, dict):
        inner = arguments[-1] if origin is dict else arguments[0]
        return [f"{origin.__name__} of {name}" for name in alternatives(inner)]
    return [getattr(origin or hint, "__name__", str(hint))]


def hints_of(owner):
    try:
        return typing.get_type_hints(owner)
    except (NameError, TypeError):  # A name that only a type checker imports.
        return inspect.get_annotations(owner)


def factory_defaults(kind):
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
    else:
        fields = msgspec.structs.fields(kind) if hasattr(kind, "__struct_fields__") else ()
    factories = {each.name: each.default_factory for each in fields if callable(each.default_factory)}
    return {name: make() if make() == make() else "<new each time>" for name, make in factories.items()}


def parameters_of(function):
    hints = hints_of(function.__init__) if inspect.isclass(function) else {}
    hints, made, found = hints | hints_of(function), factory_defaults(function), {}
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(given):
        if each.name.startswith("_"):
            continue
        variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        entry = {"kind": each.kind.name.lower(), "required": each.default is each.empty and not variadic}
        if each.kind <= each.VAR_POSITIONAL:
            entry["position"] = position
        if each.default is not each.empty:
            entry["default"] = value_of(made.get(each.name, each.default))
        if values := literals(hints.get(each.name)):
            entry["literals"] = values
        found[each.name] = entry
    return found


def function_of(function):
    plain = inspect.unwrap(function)
    return {"async": inspect.iscoroutinefunction(plain), "parameters": parameters_of(function)}


def members_of(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("tenuto")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    hints, found = hints_of(kind), {}
    for name in sorted({*public(names), *names & OPERATORS}):
        member = getattr(kind, name, None)
        if name not in fields_of(kind) and (inspect.isfunction(member) or inspect.ismethod(member)):
            found[name] = function_of(member)
        else:
            values = literals(hints.get(name))
            found[name] = {"attribute": True} | ({"literals": values} if values else {})
    return found


def class_of(kind, exported):
    bases = [base for base in kind.__mro__[1:] if base in exported or base.__module__ == "builtins"]
    entry = {"bases": [base.__name__ for base in bases]}
    if kind.__name__ == "State":  # Its few public attributes are checked on a live one.
        return entry
    entry["members"] = members_of(kind)
    if getattr(kind, "_is_protocol", False):
        return entry | {"protocol": True}
    if getattr(kind, "__parameters__", ()):
        entry["generic"] = True
    if names := fields_of(kind):
        entry["fields"] = names
    if kind.__name__ not in MADE_BY_THE_RUNTIME and (names or inspect.isfunction(kind.__init__)):
        entry["parameters"] = parameters_of(kind)
    return entry


def describe_name(path):
    module_name, _, name = path.rpartition(".")
    module = importlib.import_module(module_name)
    assert name in module.__all__, f"{path} is no longer exported"
    value = unaliased(getattr(module, name))
    if inspect.isclass(value):
        return class_of(value, [getattr(module, each) for each in module.__all__])
    if inspect.isfunction(value):
        return function_of(value)
    return {"admits": alternatives(value), "literals": literals(value)}


def describe_struct(name):
    """An event, or a part of one, as it is written."""
    kind = getattr(importlib.import_module("tenuto"), name)
    config, fields = kind.__struct_config__, msgspec.structs.fields(kind)
    return {
        "tag": f"{config.tag_field}={config.tag}",
        "fields": {each.encode_name: alternatives(each.type) for each in fields},
    }


def root_command():
    """The click group that the entry point runs, wherever it lives."""
    from tenuto.cli.main import main

    with (
        mock.patch.object(click.Command, "main", autospec=True, return_value=0) as run,
        mock.patch.object(sys, "argv", ["tenuto", "--help"]),
        mock.patch.object(sys, "exit"),
    ):
        main()
    return run.call_args.args[0]


def describe_command(root, line):
    context = click.Context(root, **root.context_settings)
    command = root
    if name := line.partition(" ")[2]:
        command = root.get_command(context, name)
        assert command, f"{line} is gone"
        command._help_option = None  # click keeps the one from any test that ran the command on its own.
        context = click.Context(command, context, **command.context_settings)
    found, position = {}, 0
    for each in command.get_params(context):
        entry = {"required": each.required, "repeatable": each.multiple, "values": each.nargs}
        if isinstance(each.default, int | float | str) and each.default is not False:
            entry["default"] = each.default
        if isinstance(each.type, click.Choice):
            entry["choices"] = list(each.type.choices)
        elif "|" in (each.metavar or ""):
            entry["choices"] = each.metavar.strip("[]").split("|")
        if each.envvar:
            entry["variables"] = [each.envvar] if isinstance(each.envvar, str) else list(each.envvar)
        if isinstance(each, click.Argument):
            position += 1
            found[f"argument {position}"] = entry
            continue
        entry["values"] = 0 if each.is_flag or each.count else each.nargs
        for spelling in each.opts + each.secondary_opts:
            found[spelling] = entry | {
                "spellings": each.opts if spelling in each.opts else each.secondary_opts,
                "negates": spelling in each.secondary_opts,
            }
    return {"parameters": dict(sorted(found.items()))}


if __name__ == "__main__":
    import tenuto

    paths = [f"{module}.{name}" for module in MODULES for name in importlib.import_module(module).__all__]
    save("names", {path: describe_name(path) for path in paths})
    structs = [name for name in tenuto.__all__ if isinstance(getattr(tenuto, name), msgspec.StructMeta)]
    save("events", {name: describe_struct(name) for name in structs})
    root = root_command()
    lines = ["tenuto", *(f"tenuto {name}" for name in root.list_commands(click.Context(root)))]
    save("commands", {line: describe_command(root, line) for line in lines})
