"""Runs on many machines: Temporal queues and retries them, and PostgreSQL holds their journal."""

from importlib.util import find_spec

from tenuto.util.errors import missing_extra

if not (find_spec("temporalio") and find_spec("psycopg")):
    raise missing_extra("fleet")

from tenuto.fleet.client import submit
from tenuto.fleet.job import Job

__all__ = ["Job", "submit"]
