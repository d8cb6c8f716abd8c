import click

from tenuto.cli.options import pass_settings
from tenuto.config.settings import Settings


@click.command()
@click.argument("name", metavar="ID")
@pass_settings("journal", "workspace")
def command(name: str, settings: Settings) -> None:
    """Interrupt a live or waiting run, and wait for it to end. `tenuto resume` can go on with it later."""
    import asyncio

    from tenuto.cli.mail import send

    click.echo(f"Stopped {asyncio.run(send(settings, name, 'stop'))}.", err=True)
