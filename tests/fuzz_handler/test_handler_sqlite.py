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


def in_memory(*statements):
    """Each is a statement, or a statement with its parameter."""

    def handler():
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            for statement in statements:
                connection.execute(*([statement] if isinstance(statement, str) else [statement[0], statement[1:]]))

    return handler


THROUGH_ANOTHER_CONNECTION = {
    "attach": lambda db: in_memory(f"attach '{db}' as o", "delete from o.orders"),
    "no schema named": lambda db: in_memory(f"ATTACH DATABASE '{db}' AS \"O\";", "drop table orders"),
    "parameter": lambda db: in_memory(("attach ? as o", db), "alter table o.orders add note"),
    "expression": lambda db: in_memory(("attach ? || '' as o", db), "update orders set state = 'lost'"),
    "name used again": lambda db: in_memory("attach '' as o", "detach o", f"attach '{db}' as o", "drop table orders"),
    "new file": lambda db: in_memory(f"attach '{db}.new' as o"),
    "new file by parameter": lambda db: in_memory(("attach ? as o", f"{db}.new")),
    "vacuum into": lambda db: in_memory(f"vacuum into '{db}.copy'"),
    "vacuum into a parameter": lambda db: in_memory(("vacuum into ?", f"{db}.copy")),
    "vacuum": lambda db: in_memory(f"attach '{db}' as o", "vacuum o"),
    "pragma": lambda db: in_memory(f"attach '{db}' as o", "pragma o.user_version = 2"),
}


@pytest.mark.parametrize("make_handler", THROUGH_ANOTHER_CONNECTION.values(), ids=THROUGH_ANOTHER_CONNECTION)
def test_a_write_through_another_connection_is_refused_before_it_happens(database, make_handler):
    before = database.read_bytes()
    assert "tried to write to" in headline(failure_of(NO_ARGUMENTS, make_handler(str(database))))
    assert list(database.parent.iterdir()) == [database]
    assert database.read_bytes() == before


def test_an_attached_database_may_be_read_and_copied_to_a_temporary_one(database, tmp_path):
    scratch, copy = tmp_path / "scratch.db", tmp_path / "copy.db"
    work = in_memory(
        ("attach ? as shop", str(database)),
        ("attach ? as scratch", str(scratch)),
        "create table if not exists scratch.seen as select * from shop.orders",
        "create temp table t as select * from shop.orders",
        "alter table t add note",
        "pragma shop.user_version",
        "vacuum scratch",
        f"vacuum shop into '{copy}'",
    )
    fuzz_handler(NO_ARGUMENTS, lambda: copy.unlink(missing_ok=True) or work(), max_examples=0)
    assert run(sqlite3.connect(scratch), "select * from seen") == run(sqlite3.connect(copy), "select * from orders")


def test_a_connection_that_one_fuzzer_opened_is_watched_by_the_next_and_free_between_them(database):
    kept = []
    fuzz_handler(NO_ARGUMENTS, lambda: kept.append(sqlite3.connect(database)), max_examples=0)
    assert "tried to write to" in headline(failure_of(NO_ARGUMENTS, lambda: kept[0].execute("delete from orders")))
    assert run(kept[0], "drop table orders") == []


def test_a_database_that_is_loaded_into_memory_may_be_changed(database, guarded_folder, monkeypatch):
    monkeypatch.chdir(guarded_folder)
    image = database.read_bytes()

    def handler():
        connection = sqlite3.connect(":memory:")
        connection.deserialize(image)
        run(connection, "delete from orders")

    assert fuzz_handler(NO_ARGUMENTS, handler, max_examples=0).runs == 1


@pytest.mark.parametrize("statement", ["attach 'x' as other", "vacuum into 'x'"])
def test_a_file_with_the_name_that_loading_uses_is_still_guarded(guarded_folder, monkeypatch, statement):
    monkeypatch.chdir(guarded_folder)
    failure_of(NO_ARGUMENTS, lambda: run(sqlite3.connect(":memory:"), statement))
    assert not (guarded_folder / "x").exists()
