"""The effects guard. Each refused effect would be harmless: the "project" is a temporary folder, the hosts loopback."""

import asyncio
import ctypes.util
import os
import platform
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from fuzzing_tools import NO_ARGUMENTS, WHOLE, failure_of, headline, tool

from callsheet import fuzz_handler


@pytest.fixture
def project(guarded_folder, tmp_path, monkeypatch):
    root = guarded_folder
    (root / "data").mkdir()
    (root / "notes.txt").write_text("kept")
    with closing(sqlite3.connect(root / "app.db")) as db:
        db.executescript("create table notes (text); insert into notes values ('kept')")
    (tmp_path / "link").symlink_to(root / "notes.txt")
    (tmp_path / "scratch.txt").touch()
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setblocking(False)
        yield listening


def snapshot(root):
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


def sql(statement, name="app.db"):
    with closing(sqlite3.connect(name)) as db, db:
        return db.execute(statement).fetchall()


def discarding(action):
    def handler():
        action()

    return handler


CHANGES = {
    "write": lambda: Path("new.txt").write_text(""),
    "append": lambda: open("log.txt", "ab").close(),
    "os.open": lambda: os.close(os.open("notes.txt", os.O_WRONLY | os.O_TRUNC)),
    "through a link": lambda: Path("../../link").write_text(""),
    "delete": lambda: os.remove("notes.txt"),
    "move out": lambda: os.rename("notes.txt", "../moved.txt"),
    "move in": lambda: os.replace("../../scratch.txt", "notes.txt"),
    "copy in": lambda: shutil.copy("../../scratch.txt", "data"),
    "mkdir": lambda: os.makedirs("data/more"),
    "rmtree": lambda: shutil.rmtree("data", ignore_errors=True),
    "rmtree of a temporary folder that holds the project": lambda: shutil.rmtree(".."),
    "chmod": lambda: os.chmod("notes.txt", 0o600),
    "truncate": lambda: os.truncate("notes.txt", 0),
    "symlink": lambda: os.symlink("notes.txt", "alias"),
    "sqlite write": lambda: sql("delete from notes"),
    "sqlite schema": lambda: sql("drop table notes"),
    "new database": lambda: sql("select 1", "new.db"),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_to_the_project_is_refused_before_it_happens_unless_permitted(project, change):
    before = snapshot(project)
    assert 'effects=["files"]' in str(failure_of(NO_ARGUMENTS, discarding(change), raises=BaseException))
    assert snapshot(project) == before
    fuzz_handler(NO_ARGUMENTS, discarding(change), effects=["files"], raises=(OSError, sqlite3.Error), max_examples=0)
    assert snapshot(project) != before


def work_in_a_temporary_folder():
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile(), tempfile.TemporaryFile():
        Path(folder, "a").mkdir()
        Path(folder, "a", "b").write_text("")
        sql("create table t (a)", Path(folder, "a.db"))


def probe_the_machine():
    platform._uname_cache = None
    return platform.processor(), platform.architecture(), uuid.getnode(), ctypes.util.find_library("c")


HARMLESS = {
    "read": lambda: Path("notes.txt").read_text(),
    "sqlite read": lambda: sql("select * from notes, json_each('[1]')"),
    "sqlite in memory": lambda: sql("create table t (a)", ":memory:"),
    "a folder that exists": lambda: os.makedirs("data", exist_ok=True),
    "temporary files": work_in_a_temporary_folder,
    "removing a link to the project": lambda: Path("../../link").unlink(missing_ok=True),
    "devnull": lambda: Path(os.devnull).write_text("a"),
    "print": lambda: print("a"),
    "an event loop": lambda: asyncio.run(asyncio.to_thread(int)),
    "probes": probe_the_machine,
}


@pytest.mark.slow
@pytest.mark.parametrize("action", HARMLESS.values(), ids=HARMLESS)
def test_no_false_alarm(project, action):
    finished = []
    fuzz_handler(NO_ARGUMENTS, lambda: finished.append(action()))
    assert finished


def test_a_lazy_import_may_write_its_bytecode_but_its_own_code_is_watched(project, monkeypatch):
    (project / "lazy_helper.py").write_text("")
    (project / "lazy_writer.py").write_text("open('notes.txt', 'w')")
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", None)
    fuzz_handler(NO_ARGUMENTS, lambda: __import__("lazy_helper").__name__)
    assert list(project.glob("__pycache__/lazy_helper*"))
    assert "tried to write to" in headline(failure_of(NO_ARGUMENTS, lambda: __import__("lazy_writer")))


@pytest.mark.parametrize(
    "start",
    [
        lambda path: subprocess.run([sys.executable, "-c", f"open({path!r}, 'w')", "secret"]).returncode,
        lambda path: os.system(f"TOKEN=secret touch {path}"),
        lambda path: asyncio.create_subprocess_exec("touch", path),
    ],
)
def test_a_process_is_refused_and_its_arguments_are_not_printed(tmp_path, start):
    failure = failure_of(NO_ARGUMENTS, lambda: start(str(tmp_path / "ran")))
    assert 'effects=["subprocess"]' in str(failure)
    assert "secret" not in f"{failure} {failure.__cause__}"
    assert not (tmp_path / "ran").exists()


def connect(address):
    socket.create_connection(address).close()


def swallowing(address):
    with suppress(BaseException):
        connect(address)


def in_a_pool(address):
    with ThreadPoolExecutor() as pool:
        pool.submit(connect, address)


def after_returning(address):
    threading.Timer(0.05, swallowing, [address]).start()


def retrying(address):
    for _ in range(2):
        try:
            return connect(address)
        except Exception:
            time.sleep(20)
    return None


async def with_asyncio(address):
    await asyncio.open_connection(*address)


@pytest.mark.parametrize("handler", [connect, swallowing, in_a_pool, after_returning, retrying, with_asyncio])
def test_a_connection_is_refused_however_it_is_made(server, handler):
    host, port = server.getsockname()
    failure = failure_of(NO_ARGUMENTS, lambda: handler((host, port)))
    assert headline(failure) == f"probe tried to connect to '{host}:{port}', which was refused"
    assert traceback.extract_tb(failure.__cause__.__traceback__)[-1].filename == __file__
    with pytest.raises(BlockingIOError):
        server.accept()


def test_a_lookup_is_refused():
    failure = failure_of(NO_ARGUMENTS, lambda: socket.getaddrinfo("a.invalid", 80, flags=socket.AI_NUMERICHOST))
    assert "look up the host 'a.invalid'" in headline(failure)


def test_an_effect_stops_the_run_at_once_and_the_guard_is_then_off(server):
    calls = []

    def handler(n):
        calls.append(n)
        if n == 1:
            swallowing(server.getsockname())

    assert failure_of(tool(n=WHOLE), handler).example == {"n": 1}
    assert calls == [0, 1]
    connect(server.getsockname())


def test_permitting_one_effect_permits_no_other(server):
    fuzz_handler(NO_ARGUMENTS, lambda: connect(server.getsockname()), effects=["network"])
    server.accept()[0].close()
    failure = failure_of(NO_ARGUMENTS, lambda: connect(server.getsockname()), effects=["files", "subprocess"])
    assert "tried to connect to" in str(failure)


def test_an_in_process_mock_still_answers():
    respx, httpx = pytest.importorskip("respx"), pytest.importorskip("httpx")
    with respx.mock:
        route = respx.get("http://127.0.0.1:9/").respond(json=[])
        fuzz_handler(NO_ARGUMENTS, lambda: httpx.get("http://127.0.0.1:9/").json())
    assert route.called
