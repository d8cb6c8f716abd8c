import threading
from contextlib import ExitStack

import pytest

from tests.support.terminal import IDLE, StreamingServer, Terminal

CONFIG = """
[models."openai-chat:test"]
input_price = 3.0
output_price = 15.0
context_window = 100000
"""


@pytest.fixture
def workspace(tmp_path):
    return tmp_path.resolve()


@pytest.fixture
def hold():
    """Holds a streamed reply up, until it is set."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def launch(workspace, cleanup):
    def launch(*arguments, **options):
        terminal = Terminal(*arguments, cwd=workspace, **options)
        cleanup.callback(terminal.close)
        return terminal

    return launch


@pytest.fixture
def start(launch, cleanup, isolated_home):
    """The app at its prompt, and the server that plays the script."""
    (isolated_home / "config.toml").write_text(CONFIG)

    def start(script, *arguments, **options):
        server = cleanup.enter_context(StreamingServer(script))
        terminal = launch(*server.flags, *arguments, **options)
        terminal.wait(lambda: terminal.prompt.startswith(f"› {IDLE}"))
        return terminal, server

    return start
