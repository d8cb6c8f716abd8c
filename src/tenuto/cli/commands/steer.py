import click

from tenuto.cli.options import pass_settings
from tenuto.config.settings import Settings
from tenuto.util.errors import SettingsError


@click.command()
@click.argument("name", metavar="ID")
@click.argument("text")
@pass_settings("journal", "workspace")
def command(name: str, text: str, settings: Settings) -> None:
    """Queue a message for a live run. The model sees it after its present step."""
    import asyncio

    from tenuto.cli.headless.prompt import decode_argument
    from tenuto.cli.mail import send

    if not text.strip():
        raise SettingsError("The message is empty.")
    conversation = asyncio.run(send(settings, name, "steer", decode_argument(text)))
    click.echo(f"Queued for {conversation}.", err=True)
