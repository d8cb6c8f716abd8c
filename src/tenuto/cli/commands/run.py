import click

from tenuto.cli.options import given_flags, run_options, setting_options


@click.command()
@click.argument("prompt", required=False)
@run_options
@click.option("--wait-for-stdin", is_flag=True, help="Wait for piped input however late it begins.")
@click.option(
    "--with-file", multiple=True, metavar="PATH", help="Attach an image, PDF or text file. Repeatable."
)
@setting_options()
def command(prompt: str | None, wait_for_stdin: bool, with_file: tuple[str, ...], **output: bool) -> int:
    """Run a task to its end, and print the answer. Piped input is the prompt, or is added to it.

    Exit status: 0 completed, 3 partial, 4 waiting, 130 interrupted, 1 failed, 2 wrong usage or settings.
    """
    from tenuto.cli.headless.run import Headless

    return Headless(**output).run(given_flags(), prompt, wait_for_stdin, with_file)
