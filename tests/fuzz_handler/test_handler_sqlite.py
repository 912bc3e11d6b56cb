"""The guard's stand-in for `sqlite3.connect`, and what happens to a connection that gets past it."""

import asyncio
import sqlite3
import traceback
from contextlib import closing
from sqlite3 import connect as connect_bound_early

import pytest
from fuzzing_tools import NO_ARGUMENTS, failure_of, headline

from callsheet import afuzz_handler, fuzz_handler


def run(connection, statement):
    with closing(connection), connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def database(guarded_folder):
    file = guarded_folder / "shop.db"
    run(sqlite3.connect(file), "create table orders as select 'kept' as state")
    return file


@pytest.mark.parametrize("module", [sqlite3, sqlite3.dbapi2], ids=["sqlite3", "dbapi2"])
def test_a_watched_connection_may_read_and_not_write(database, module):
    fuzz_handler(NO_ARGUMENTS, lambda: run(module.connect(database), "select * from orders"), max_examples=0)
    failure = failure_of(NO_ARGUMENTS, lambda: run(module.connect(database), "delete from orders"))
    assert "tried to write to the database" in headline(failure)
    assert run(sqlite3.connect(database), "select * from orders") == [("kept",)]
    assert module.connect is connect_bound_early


@pytest.mark.parametrize("connect", [connect_bound_early, sqlite3.Connection])
def test_a_connection_that_cannot_be_watched_is_refused_as_it_opens(database, connect):
    failure = failure_of(NO_ARGUMENTS, lambda: run(connect(database), "delete from orders"))
    assert "tried to open the database" in headline(failure)
    assert run(sqlite3.connect(database), "select * from orders") == [("kept",)]


def test_a_refused_opening_shows_the_handler_and_no_other_frame(guarded_folder):
    def handler():
        sqlite3.connect(guarded_folder / "new.db").close()

    refusal = failure_of(NO_ARGUMENTS, handler).__cause__
    assert [frame.name for frame in traceback.extract_tb(refusal.__traceback__)] == ["handler"]


@pytest.mark.slow
def test_a_fuzzer_that_ends_first_leaves_the_stand_in_to_the_other(database):
    rows = []

    async def both():
        first = asyncio.create_task(afuzz_handler(NO_ARGUMENTS, lambda: asyncio.sleep(0), max_examples=0))

        async def read_after_the_first():
            await first
            rows.extend(run(sqlite3.connect(database), "select * from orders"))

        await asyncio.sleep(0)
        await afuzz_handler(NO_ARGUMENTS, read_after_the_first, max_examples=0)

    asyncio.run(both())
    assert rows[0] == ("kept",)
    assert sqlite3.connect is connect_bound_early
