"""Strict loopback stand-ins for the five wire APIs. Each refuses what the real service refuses.

with StandIn("anthropic", [calls(("add", {"a": 1})), "2"]) as server:
    Agent(server.model, **server.settings)          # or the command, with server.flags and server.env
"""

from tests.support.chat_server import calls
from tests.support.stand_ins.server import APIS, KEY, StandIn

__all__ = ["APIS", "KEY", "StandIn", "calls"]
