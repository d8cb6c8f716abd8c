"""Helpers for testing agents with no provider and no waiting, and for testing a journal of your own."""

from tenuto.testing.clock import VirtualClock
from tenuto.testing.journal_contract import JournalContract
from tenuto.testing.scripted import ScriptedModel, call, reply

__all__ = ["JournalContract", "ScriptedModel", "VirtualClock", "call", "reply"]
