"""The options that commands share."""

import functools
import shlex
from collections.abc import Callable
from typing import Any

import click

from tenuto.config.settings import SPECS, Settings, flag

Command = Callable[..., Any]
_FLAGS = "tenuto.flags"

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
events_option = click.option("--events", is_flag=True, help="Make standard error a stream of JSON Lines.")
_detach_option = click.option(
    "--detach", is_flag=True, help="Print the id, and leave the run to go on alone."
)


def run_options(function: Command) -> Command:
    """The options of every command that drives a run. They are the arguments of `Headless`."""
    return json_option(events_option(_detach_option(function)))


def setting_options(*names: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add the flags of these settings, or of all. `given_flags` then has the ones that were used."""
    chosen = names or [name for name in SPECS if SPECS[name].metavar is not None and name not in without]

    def decorate(function: Command) -> Command:
        for name in reversed(chosen):
            function = _option(name)(function)
        return function

    return decorate


def pass_settings(*names: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add the flags of these settings, or of all, and call the command with `settings`."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def with_settings(*args: Any, **kwargs: Any) -> Any:
            from tenuto.config.load import load_settings

            return function(*args, settings=load_settings(given_flags()), **kwargs)

        return setting_options(*names, without=without)(with_settings)

    return decorate


def given_flags() -> dict[str, Any]:
    """The flags on the command line, before and after the command's name, still as text."""
    flags: dict[str, Any] = click.get_current_context().meta.setdefault(_FLAGS, {})
    return flags


def journal_option(settings: Settings) -> str:
    """What a command in a hint needs, to find the journal that this command's flags chose."""
    flags = given_flags()
    if "journal" in flags:  # A URL may hold a password.
        return " --journal " + ("URL" if settings.journal_is_url else shlex.quote(str(settings.journal)))
    return (
        f" --workspace {shlex.quote(str(settings.workspace))}"
        if "workspace" in flags and settings.journal
        else ""
    )


def _option(name: str) -> Callable[[Command], Command]:
    spec = SPECS[name]
    common: dict[str, Any] = {"help": spec.help, "expose_value": False, "callback": _keep}
    if not spec.metavar:
        return click.option(f"{flag(name)}/{flag(f'no_{name}')}", default=None, **common)
    repeatable = isinstance(getattr(_DEFAULTS, name), tuple)
    return click.option(flag(name), name, metavar=spec.metavar, multiple=repeatable, **common)


def _keep(context: click.Context, option: click.Parameter, value: Any) -> None:
    flags = context.meta.setdefault(_FLAGS, {})
    if isinstance(value, tuple):
        if value:
            flags[option.name] = flags.get(option.name, ()) + value
    elif value is not None:
        flags[option.name] = value


_DEFAULTS = Settings()
