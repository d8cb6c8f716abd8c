import click

from tenuto.cli.options import given_flags, run_options, setting_options


@click.command()
@click.argument("name", metavar="ID", required=False)
@click.option("--due", is_flag=True, help="In place of an ID: every run whose wait for a provider is over.")
@run_options
@setting_options(without=("conversation",))
def command(name: str | None, due: bool, **output: bool) -> int:
    """Go on with a conversation's last run, with its settings unless flags change them.

    Its money, tokens and iterations carry on, and its clocks start again.
    """
    if due == (name is not None):
        raise click.UsageError("Give a conversation's ID, or --due.")
    if name is None:
        from tenuto.cli.due import resume_due

        return resume_due(given_flags())
    from tenuto.cli.headless.run import Headless

    return Headless(**output).resume(given_flags(), name)
