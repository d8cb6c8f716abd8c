"""Blocking work reuses idle threads, and never waits for one."""

import asyncio
import subprocess
import sys
import threading

from tenuto.util.tasks import in_thread


def test_jobs_share_threads_which_then_end():
    async def threads():
        return {await in_thread(threading.current_thread) for _ in range(200)}

    used = asyncio.run(threads())
    assert len(used) < 100
    for thread in used:
        thread.join(30)
        assert not thread.is_alive()


def test_no_job_waits_behind_others_that_hang():
    async def meet(count):
        barrier = threading.Barrier(count, timeout=30)
        return sorted(await asyncio.gather(*(in_thread(barrier.wait) for _ in range(count))))

    for count in (10, 50):
        assert asyncio.run(meet(count)) == list(range(count))


def test_a_forked_child_gives_no_job_to_its_parents_threads():
    program = """
import asyncio, os
from tenuto.util.tasks import in_thread

async def work():
    await asyncio.wait_for(asyncio.gather(*(in_thread(os.getpid) for _ in range(8))), 30)

asyncio.run(work())
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
asyncio.run(work())
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
