"""All that lies outside Tenuto and outlives a crash, and one life of the process within it."""

import asyncio
from dataclasses import dataclass, field
from random import Random

from tenuto.testing import VirtualClock

_SYLLABLES = ("ta", "ne", "lo", "mir", "sen", "ou", "ka", "dre", "vi", "pol", "the", "an")
_rng = Random(0)
PROSE = " ".join("".join(_rng.choices(_SYLLABLES, k=_rng.randint(1, 3))) for _ in range(12_000))


def prose(rng, chars):
    start = rng.randrange(5_000)
    return (PROSE * (1 + chars // 50_000))[start : start + chars]


def draw(rng, odds):
    """One kind of trouble, or none."""
    roll = rng.random() * max(1.0, 1.25 * sum(odds.values()))
    for kind, share in odds.items():
        if (roll := roll - share) < 0:
            return kind
    return None


class World:
    def __init__(self, seed, scenario):
        self.seed, self.scenario = seed, scenario
        self.clock = VirtualClock()
        self.moment = 0
        """Counts each contact between Tenuto and the world, and so orders them."""
        self.attempts = []
        """The provider's own record."""
        self.executions = []
        """The tools' own record."""
        self.answers = {}
        """By call: each answer that a person or another program gave, whether or not it arrived."""
        self.verdicts = []
        """What each check and each reviewer said, with the moment."""
        self.lives = []
        self.disk = None
        self.files = None
        """The workspace, in the seeds that have one."""


@dataclass(eq=False)
class Life:
    """One process. Once it is dead, nothing that it does reaches the world."""

    world: World
    rng: Random
    order: str
    """`prompt`, `resume`, `compact` or `undo`."""
    began: float
    first_seq: int
    ended: float = 0.0
    triggers: dict = field(default_factory=dict)
    """What happens at each of its contacts with the world, by their number."""
    contacts: int = 0
    death: str | None = None
    disk_full: bool = False
    interrupted_at: float | None = None
    waited_for_person: float = 0.0
    answers: dict = field(default_factory=dict)
    """What its resume brought for the calls that waited."""
    was_waiting: bool = False
    found_waiting: list = field(default_factory=list)
    steering: list = field(default_factory=list)
    heard: list = field(default_factory=list)
    """The events that a listener got."""
    result: object = None
    leftovers: list = field(default_factory=list)
    over: asyncio.Event = field(default_factory=asyncio.Event)

    def touch(self):
        """Mark a contact with the world. False if the process didn't live to make it."""
        if not self.death:
            self.world.moment += 1
            self.contacts += 1
            if trigger := self.triggers.pop(self.contacts, None):
                trigger()
        return not self.death

    async def reach(self):
        """As `touch`, but a dead process gets no further."""
        if not self.touch():
            await asyncio.Future()

    async def pause(self, seconds):
        """Round times make things happen at the same instant, where turns of the loop decide the order."""
        await asyncio.sleep(seconds)
        for _ in range(self.rng.choice((0, 0, 0, 1, 3))):
            await asyncio.sleep(0)

    def die(self, death):
        if not self.death and not self.result:
            self.death, self.ended = death, self.world.clock.now
            self.over.set()
