"""Sharing an event loop among hundreds of runs.

asyncio runs all that is ready before it looks at sockets and timers again. If 500 runs took a step together,
the rest of the program would wait for all of them. So only a few may begin a step in each pass of the loop.
"""

import asyncio

from tenuto.util.tasks import PerLoop

RUNS_AT_A_TIME = 10
_turns = PerLoop(lambda: asyncio.Semaphore(RUNS_AT_A_TIME))


async def take_turn() -> None:
    """Returns at once unless many runs are ready. A turn ends by itself, so a slow run holds up no other."""
    turns = _turns.get()
    await turns.acquire()
    asyncio.get_running_loop().call_soon(turns.release)
