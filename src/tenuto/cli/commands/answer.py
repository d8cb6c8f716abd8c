import click

from tenuto.cli.options import given_flags, run_options, setting_options


@click.command()
@click.argument("name", metavar="ID")
@click.argument("words", nargs=-1, required=True, metavar="[CALL] TEXT")
@run_options
@setting_options(without=("conversation",))
def command(name: str, words: tuple[str, ...], **output: bool) -> int:
    """Answer a question that a run waits for, and go on with the run. With no CALL, answer all of them."""
    from tenuto.cli.answers import Answer
    from tenuto.cli.headless.prompt import decode_argument
    from tenuto.cli.headless.run import Headless

    *call, text = words
    if len(call) > 1:
        raise click.UsageError("Got unexpected extra arguments")
    if not text.strip():
        raise click.UsageError("The answer is empty.")
    return Headless(**output).resume(
        given_flags(), name, Answer(decode_argument(text), False, call[0] if call else None)
    )
