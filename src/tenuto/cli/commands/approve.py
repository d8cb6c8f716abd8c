import click

from tenuto.cli.options import given_flags, run_options, setting_options


@click.command()
@click.argument("name", metavar="ID")
@click.argument("call", required=False)
@click.option("--always", is_flag=True, help="Also save a rule that allows such calls in this workspace.")
@run_options
@setting_options(without=("conversation",))
def command(name: str, call: str | None, always: bool, **output: bool) -> int:
    """Allow a call that a run waits for, and go on with the run. With no CALL, allow all of them."""
    from tenuto.cli.answers import Answer
    from tenuto.cli.headless.run import Headless

    return Headless(**output).resume(given_flags(), name, Answer(True, True, call, always))
