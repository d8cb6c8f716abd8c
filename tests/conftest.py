import gc
import os
import signal

import pytest

from tenuto.util.secrets import looks_secret


def pytest_configure():
    """Under `nohup` or `&`, children would inherit ignored signals. They don't inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def isolated_home(request, tmp_path_factory, monkeypatch):
    """No test sees the user's settings, skills or keys, so none can reach a real provider by accident."""
    for name, value in list(os.environ.items()):
        if (
            name.startswith(("TENUTO_", "OTEL_", "OLLAMA_"))
            or name.endswith("_BASE_URL")
            or looks_secret(name, value)
        ):
            monkeypatch.delenv(name)
    # The cache stays, since it holds the embedded model.
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TENUTO_HOME", str(home))
    return home


@pytest.fixture
def no_garbage():
    """For a test that counts tasks: an SDK client from another test starts one as it is collected."""
    gc.collect()
