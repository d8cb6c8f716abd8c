"""Asking before a command deletes or overwrites something."""

import sys

import click

from tenuto.util.errors import SettingsError

yes_option = click.option("--yes", "-y", is_flag=True, help="Don't ask first.")


def agreed(question: str) -> bool:
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    answer = sys.stdin.buffer.readline(100) if sys.stdin else b""
    if not answer or not sys.stdin.isatty():
        click.echo(err=True)
    if not answer:
        raise SettingsError("Nothing was changed, since nobody answered. Add --yes to go ahead unasked.")
    return answer.strip().lower() in (b"y", b"yes")
