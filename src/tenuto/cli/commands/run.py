import click

from tenuto.cli.options import events_option, given_flags, json_option, setting_options


@click.command()
@click.argument("prompt", required=False)
@json_option
@events_option
@click.option("--wait-for-stdin", is_flag=True, help="Wait for piped input however late it begins.")
@setting_options()
def command(prompt: str | None, as_json: bool, events: bool, wait_for_stdin: bool) -> int:
    """Run a task to its end, and print the answer. Piped input is the prompt, or is added to it.

    Exit status: 0 completed, 3 partial, 130 interrupted, 1 failed, 2 wrong usage or settings.
    """
    from tenuto.cli.headless.run import Headless

    return Headless(as_json=as_json, events=events).run(given_flags(), prompt, wait_for_stdin)
