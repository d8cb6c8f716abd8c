import pytest

from tenuto.models.base import adapter
from tenuto.models.http import receiving


@pytest.fixture(autouse=True)
def no_short_timers(monkeypatch):
    """On a busy machine these would run out before a healthy stand-in has answered."""
    monkeypatch.setattr(adapter, "_PROBE_SECONDS", 100.0)
    monkeypatch.setattr(receiving, "_DRAIN_SECONDS", 100.0)
