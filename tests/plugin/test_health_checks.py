"""A wider fixture's requests to the model's server that are not for the model."""

import socket

import pytest

from callsheet._blocks import fixture

pytestmark = pytest.mark.slow

SUITE = """
    import httpx, os, socket, urllib.request

    ORIGIN = {origin!r}

    def over_a_bare_socket():
        with socket.create_connection(("127.0.0.1", httpx.URL(ORIGIN).port)) as connection:
            connection.sendall(b"GET /health HTTP/1.0\\r\\n\\r\\n")

    @pytest.fixture(scope="session")
    def checked():
        try:
            {check}
        except Exception:
            pytest.skip("the model is down")

    @pytest.mark.callsheet
    def test_marked(checked):
        pass
"""
UNMARKED = """
    def test_unmarked(checked):
        pass
"""
GET = "httpx.get(ORIGIN + '/health').raise_for_status()"


@pytest.fixture
def server(server):
    server.respond = lambda received: {"status": "ok"}
    return server


@pytest.fixture
def not_ours(monkeypatch):
    """No server counts as part of pytest's process tree, as a daemon or a container does not."""
    monkeypatch.setattr(fixture, "listening_ports", lambda with_children: set())


def write(project, server, check=GET, more=""):
    project.write(SUITE.format(origin=server.origin, check=check) + more)


def stop(server):
    server.shutdown()
    server.server_close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def test_it_is_recorded_and_then_needs_neither_the_server_nor_its_variable(project, server, monkeypatch, not_ours):
    write(project, server)
    project.run("--callsheet=record").assert_outcomes(passed=1)
    assert project.cassettes() == ["test_app/fixture+checked.json"]
    connections = server.connections
    project.run().assert_outcomes(passed=1)
    assert server.connections == connections

    stop(server)
    monkeypatch.delenv("OPENAI_BASE_URL")
    project.run().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("urllib.request.urlopen(ORIGIN + '/api/tags')", "*GET*/api/tags*"),
        ("over_a_bare_socket()", "*GET*/health came from a bare socket*"),
    ],
)
def test_one_that_was_not_recorded_is_refused_by_name(project, server, not_ours, check, message):
    write(project, server, check)
    result = project.run()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([message])
    assert server.received == []


def test_one_to_another_machine_is_refused_before_it_connects(project, server, monkeypatch):
    monkeypatch.setattr(fixture, "loopback_port", lambda url: None)
    write(project, server)
    project.run().assert_outcomes(errors=1)
    assert server.connections == 0


def test_an_unmarked_test_gets_the_truth_only_while_it_is_selected(project, server, not_ours):
    write(project, server, more=UNMARKED)
    project.run("--callsheet=record").assert_outcomes(passed=2)
    project.run().assert_outcomes(passed=2)
    assert len(server.received) == 2

    stop(server)
    project.run().assert_outcomes(skipped=2)
    project.run("-m", "callsheet").assert_outcomes(passed=1)


def test_a_suite_that_skips_without_its_server_still_skips(project, server):
    write(project, server)
    stop(server)
    project.run().assert_outcomes(skipped=1)


OWN_SERVER = """
    import httpx, os, socket, subprocess, sys, time

    PORT = httpx.URL(os.environ["OPENAI_BASE_URL"]).port
    SERVE = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(PORT)]

    def is_up():
        try:
            return httpx.get(f"http://127.0.0.1:{PORT}/").is_success
        except httpx.ConnectError:
            return False

    def has_its_port():
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", PORT)) == 0

    def wait_until(is_true):
        while not is_true():
            time.sleep(0.05)
"""


def test_a_child_process_is_really_asked_in_every_mode(project, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    project.write(
        OWN_SERVER
        + """
    @pytest.fixture(scope="session")
    def started():
        with subprocess.Popen(SERVE) as process:
            try:
                wait_until(has_its_port)
                yield is_up()
            finally:
                process.terminate()

    def test_it(started, callsheet_run):
        assert started
    """
    )
    for mode in ("replay", "record"):
        project.run(f"--callsheet={mode}").assert_outcomes(passed=1)
    assert project.cassettes() == []


def test_a_server_that_comes_up_on_a_vacant_port_is_really_asked(project, monkeypatch, not_ours):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    project.write(
        OWN_SERVER
        + """
    @pytest.fixture(scope="session")
    def started():
        assert not is_up()
        with subprocess.Popen(SERVE) as process:
            try:
                wait_until(is_up)
                yield
            finally:
                process.terminate()

    @pytest.fixture(scope="module")
    def checked(started):
        return is_up()

    def test_it(checked, callsheet_run):
        assert checked
    """
    )
    project.run().assert_outcomes(passed=1)
