import socket

import pytest


@pytest.fixture
def work(tmp_path, monkeypatch):
    for name in ("work", "user/.ssh", "other"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "work"


@pytest.fixture
def own_names(monkeypatch):
    """Names under .test are the loopback, and no other name resolves. Nothing leaves this machine."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host, *more, **named):
        if not (host.endswith(".test") or host in ("127.0.0.1", "localhost")):
            raise socket.gaierror("no such name")
        return resolve("127.0.0.1", *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
