import pytest

from tests.support.hub_server import Hub


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests.support.tiny_model import tiny_gguf

    return tiny_gguf(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("tenuto.home.cache_dir", lambda: tmp_path / "cache")
    return tmp_path / "cache" / "models"


@pytest.fixture
def hub(cache, monkeypatch):
    server = Hub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf_stand_in_token")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    yield server
    server.close()
