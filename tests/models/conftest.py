import os

import pytest

from tenuto.models.base import adapter


@pytest.fixture(autouse=True)
def own_cache_and_no_cloud(request, monkeypatch, tmp_path_factory):
    """No cloud's library may look for this machine's credentials."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "ANTHROPIC_", "OPENAI_", "CLOUD_ML_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path_factory.getbasetemp() / "missing.json"))
    if not request.node.get_closest_marker("local"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def no_short_probe(monkeypatch):
    """On a busy machine it would run out before a healthy stand-in has answered."""
    monkeypatch.setattr(adapter, "_PROBE_SECONDS", 100.0)
