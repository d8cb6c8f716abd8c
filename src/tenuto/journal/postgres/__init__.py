"""The journal of a fleet: a PostgreSQL database that any number of machines share."""

from importlib.util import find_spec

from tenuto.util.errors import missing_extra

if not find_spec("psycopg"):
    raise missing_extra("fleet")

from tenuto.journal.postgres.store import PostgresJournal

__all__ = ["PostgresJournal"]
