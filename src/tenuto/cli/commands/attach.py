import click

from tenuto.cli.options import events_option, json_option, pass_settings
from tenuto.config.settings import Settings


@click.command()
@click.argument("name", metavar="ID")
@json_option
@events_option
@pass_settings("journal", "workspace")
def command(name: str, as_json: bool, events: bool, settings: Settings) -> int:
    """Follow a live run to its result and exit status, or print the result of one that has ended.

    On a terminal, a line that you type steers the run, and you are asked what it waits for. Ctrl-C only
    detaches.
    """
    from tenuto.cli.attach import attach

    return attach(settings, name, as_json=as_json, events=events)
