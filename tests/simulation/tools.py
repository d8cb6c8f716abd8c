"""Tools of each kind, which do as their arguments say and keep their own log."""

import asyncio
import struct
import zlib
from dataclasses import dataclass
from random import Random

from tenuto import Image, ToolContext, Wait, tool
from tenuto.core.tool import ToolOutput
from tests.simulation.world import prose

KINDS = {
    "look": {"read_only": True},
    "write": {},
    "send": {"independent": True},
    "edit": {"paths": lambda n: f"/simulated/{n % 2}"},
    "deploy": {"needs_approval": True},
}


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(bytes((1 + (width + 7) // 8) * height)))
    return Image(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b""))


IMAGE_TOKENS = {png(200, 200): 54, png(2_000, 2_000): 4_784}
IMAGES = list(IMAGE_TOKENS)


@dataclass(eq=False)
class Execution:
    life: object
    call_id: str
    name: str
    beside: list
    """The tools that were running when it began."""
    running: bool = True
    lingers: bool = False
    """It was cancelled, and is still running."""
    output: str | None = None
    """Set if it got to its end without being cancelled."""
    ended: float = 0.0
    began: int = 0


def _make(name, effects):
    async def work(ctx: ToolContext, n: int, seconds: float, chars: int, how: str = ""):
        life, world = ctx.context, ctx.context.world
        await life.reach()
        beside = [other.name for other in world.executions if other.running and other.life is life]
        world.executions.append(execution := Execution(life, ctx.call_id, name, beside, began=world.moment))
        try:
            await life.pause(1e9 if how in ("hang", "stubborn") else seconds)
            await life.reach()
        except asyncio.CancelledError:
            # As a plain function does, which nothing can stop.
            if how == "stubborn" and not life.death:
                execution.lingers = True
                await asyncio.sleep(100 * seconds + 0.05)
            raise
        finally:
            execution.running = execution.lingers = False
        if how == "raise":
            raise OSError("It broke.")
        execution.output, execution.ended = f"result {prose(Random(n), chars)}.", world.clock.now
        return ToolOutput(execution.output, images=(IMAGES[n % 2],) if how == "image" else ())

    return tool(name=name, **effects)(work)


@tool(independent=True)
async def browse(ctx: ToolContext, n: int, seconds: float, chars: int, how: str = ""):
    """Another program does the work, and supplies the result."""
    await ctx.context.reach()
    ctx.context.world.executions.append(Execution(ctx.context, ctx.call_id, "browse", [], running=False))
    raise Wait


TOOLS = [_make(name, effects) for name, effects in KINDS.items()]


async def approver(approval):
    life = approval.context
    await life.reach()
    if life.world.scenario.parks and life.rng.random() < 0.8:
        return Wait()
    life.waited_for_person += (seconds := life.rng.choice((0, 1, 300)))
    await life.pause(seconds)
    await life.reach()
    answer = life.rng.choice((True, True, False, "Not now", None))
    life.world.answers.setdefault(approval.call_id, []).append(answer)
    if answer is None:
        raise OSError("Nobody is there.")
    return answer
