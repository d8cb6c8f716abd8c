"""The accounts of shared cost caps, in SQLite. postgres/version-2.sql has the same rules."""

from collections.abc import Callable
from sqlite3 import Connection as Db

from tenuto.journal.spending import STALE_SECONDS, Account, Entry

_HOLDS = "SELECT holder, owner, time, held, if_lost FROM holds WHERE account = ?"


def post(
    account: Account, entry: Entry, owner: str, is_alive: Callable[[str], bool], now: float, db: Db
) -> tuple[float, bool]:
    """Runs in one transaction. Returns what the run now holds, and whether it should wait for more."""
    where = (account.name, account.period)
    db.execute("INSERT OR IGNORE INTO accounts (name, period) VALUES (?, ?)", where)
    (key,) = db.execute("SELECT id FROM accounts WHERE name = ? AND period = ?", where).fetchone()
    _charge(db, key, now, entry.charge)
    before = db.execute("SELECT held, if_lost FROM holds WHERE holder = ?", (entry.holder,)).fetchone()
    db.execute("DELETE FROM holds WHERE holder = ?", (entry.holder,))
    if entry.last:
        return 0.0, False
    kept, if_lost = (max(before[0] - entry.charge, 0.0), before[1]) if before else (0.0, 0.0)
    held, wait = entry.hold, False
    if entry.hold > kept:
        others = _live_holds(db, key, is_alive, now)
        free = account.cap - _spent(db, key, now - account.period) - sum(amount for amount, _ in others)
        wait = free < entry.hold and any(in_flight for _, in_flight in others)
        held = kept if wait else min(entry.hold, max(free, kept))
    if_lost = min(if_lost if wait else entry.if_lost, held)
    db.execute("INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?)", (entry.holder, key, owner, now, held, if_lost))
    return held, wait


def _live_holds(db: Db, key: int, is_alive: Callable[[str], bool], now: float) -> list[tuple[float, float]]:
    """A crashed run is charged for the request that it had in flight, and loses its hold."""
    holds, live = db.execute(_HOLDS, (key,)).fetchall(), []
    owners = set(filter(is_alive, {owner for _, owner, *_ in holds}))
    for other, owner, time, held, if_lost in holds:
        if owner in owners and time > now - STALE_SECONDS:
            live.append((held, if_lost))
        else:
            db.execute("DELETE FROM holds WHERE holder = ?", (other,))
            _charge(db, key, time, if_lost)
    return live


def _charge(db: Db, key: int, time: float, amount: float) -> None:
    if amount:
        db.execute("INSERT INTO charges VALUES (?, ?, ?)", (key, time, amount))
        db.execute("UPDATE accounts SET spent = spent + ? WHERE id = ?", (amount, key))


def _spent(db: Db, key: int, since: float) -> float:
    """The account keeps a running total, from which charges are taken as they leave the period."""
    old = "FROM charges WHERE account = :key AND time <= :since"
    values = {"key": key, "since": since}
    total = f"(SELECT total(amount) {old})"
    db.execute(f"UPDATE accounts SET spent = max(spent - {total}, 0) WHERE id = :key", values)
    db.execute(f"DELETE {old}", values)
    return float(db.execute("SELECT spent FROM accounts WHERE id = ?", (key,)).fetchone()[0])
