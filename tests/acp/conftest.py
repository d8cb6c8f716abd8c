from contextlib import ExitStack

import pytest

from tests.acp.editor import Editor
from tests.support.terminal import StreamingServer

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
def cleanup(isolated_home):
    (isolated_home / "config.toml").write_text(CONFIG)
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(workspace, cleanup):
    """An editor that has initialised `tenuto acp`, and the server that plays the model's script."""

    def start(script, *arguments, **capabilities):
        server = cleanup.enter_context(StreamingServer(script))
        editor = cleanup.enter_context(Editor(workspace, *server.flags, *arguments))
        editor.call("initialize", protocolVersion=1, clientCapabilities=capabilities)
        return editor, server

    return start
