import os

import pytest

from tests.support.fleet import Fleet, Postgres, Temporal, sql


@pytest.fixture(autouse=True)
def no_outside_servers(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("TEMPORAL_", "PG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture
def url(postgres):
    sql(postgres.url(), "DROP SCHEMA IF EXISTS tenuto CASCADE")
    return postgres.url()


@pytest.fixture
def fleet(url, temporal, tmp_path):
    with Fleet(url, temporal.address, tmp_path) as fleet:
        yield fleet
