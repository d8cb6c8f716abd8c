import click

from tenuto.cli.options import given_flags, run_options, setting_options


@click.command()
@click.argument("name", metavar="ID")
@click.argument("call", required=False)
@click.option("--reason", default="", metavar="TEXT", help="Tell the model why.")
@run_options
@setting_options(without=("conversation",))
def command(name: str, call: str | None, reason: str, **output: bool) -> int:
    """Refuse a call that a run waits for, and go on with the run. With no CALL, refuse all of them."""
    from tenuto.cli.answers import Answer
    from tenuto.cli.headless.prompt import decode_argument
    from tenuto.cli.headless.run import Headless

    return Headless(**output).resume(
        given_flags(), name, Answer(decode_argument(reason).strip() or False, True, call)
    )
