import click

from tenuto.cli.options import events_option, given_flags, json_option, setting_options


@click.command()
@click.argument("name", metavar="ID")
@json_option
@events_option
@setting_options(without=("conversation",))
def command(name: str, as_json: bool, events: bool) -> int:
    """Go on with a conversation's last run, with its settings unless flags change them.

    Its money, tokens and iterations carry on, and its clocks start again.
    """
    from tenuto.cli.headless.run import Headless

    return Headless(as_json=as_json, events=events).resume(given_flags(), name)
