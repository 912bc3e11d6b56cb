"""Apps in other processes: a command-line app in Python, one for Node, and a web app that lasts the whole run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import DEAD_URL, KEY, model, serving
from socket_apps import needs_socket_mode, serving_sockets, socket_model

from callsheet import Call, CassetteMismatch, FuzzFailure, LoopViolation, fuzz_loop, load, simulate, use_cassette

pytestmark = pytest.mark.slow

CHILDREN = Path(__file__).parent / "children"
LOOKUP = Call("lookup")

has_node = shutil.which("node") and Path(os.environ.get("NODE_PATH", ""), "openai").is_dir()
needs_node = pytest.mark.skipif(not has_node, reason="needs Node, with the openai and ws packages on NODE_PATH")
PYTHON = [sys.executable, CHILDREN / "ask.py"]
NODE = ["node", CHILDREN / "ask.js"]
COMMANDS = [pytest.param(PYTHON, id="python"), pytest.param(NODE, id="node", marks=needs_node)]
SOCKET = pytest.param("--socket", marks=needs_socket_mode)


@pytest.fixture(autouse=True)
def no_way_out(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", DEAD_URL)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def run(command, *arguments):
    return subprocess.run([*command, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("flag", ["--stream", SOCKET])
def test_a_child_is_recorded_and_replayed(cassette, monkeypatch, command, flag):
    with serving_sockets(socket_model()) if flag == "--socket" else serving(model()) as upstream:
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
        with use_cassette(cassette, "record", serve=True) as recording:
            assert run(command, "A", flag) == 'Answer: "shipped"'
    assert load(cassette).exchanges[0].url.endswith(f"{upstream.url.removeprefix('http')}/responses")
    assert KEY not in cassette.read_text()
    assert recording.base_url.split("/")[3] not in cassette.read_text()

    monkeypatch.setenv("OPENAI_BASE_URL", DEAD_URL)
    monkeypatch.delenv("OPENAI_API_KEY")
    with use_cassette(cassette, serve=True):
        assert run(command, "A", flag) == 'Answer: "shipped"'
    with (
        pytest.raises(CassetteMismatch, match=r"turn 1 differs") as caught,
        use_cassette(cassette, serve=True) as replay,
    ):
        run(command, "B", flag, "--quiet")
    assert "input[0].content" in str(caught.value)
    assert len(replay.history.exchanges) == 1


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("flag", ["--json", SOCKET])
def test_a_child_that_answers_only_its_first_call_fails_though_it_exits_well(command, flag):
    with pytest.raises(LoopViolation, match="missing-tool-output"), simulate([[LOOKUP, LOOKUP]], serve=True):
        run(command, "A", flag, "--first-only", "--quiet")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_fuzzer_drives_a_child(command):
    with pytest.raises(FuzzFailure, match=r"(?s)missing-tool-output.*simulate\(script, serve=True\)"):
        fuzz_loop(lambda: run(command, "A", "--first-only"), serve=True, effects=["subprocess"], timeout=60)


CONFTEST = f"""
import os, socket, subprocess, sys
import httpx, pytest

@pytest.fixture(scope="session")
def web(callsheet_base_url):
    environment = os.environ | {{"OPENAI_BASE_URL": callsheet_base_url, "OPENAI_API_KEY": {KEY!r}}}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "web:app", "--fd", str(listener.fileno()), "--lifespan", "off"]
        child = subprocess.Popen(command, cwd={str(CHILDREN)!r}, env=environment, pass_fds=[listener.fileno()])
        with httpx.Client(base_url=f"http://127.0.0.1:{{listener.getsockname()[1]}}", timeout=60) as client:
            yield client
        child.kill()
        child.wait()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it hands its child a socket")
def test_a_web_app_outlives_its_tests(project, server):
    project.pytester.makeconftest(CONFTEST)
    project.write("""
        @pytest.mark.callsheet
        @pytest.mark.parametrize("order", "AB")
        def test_recorded(web, order, callsheet_run, callsheet_base_url):
            assert web.get(f"/?{order}").text == 'Answer: "shipped"'
            assert [call.arguments for call in callsheet_run.history.calls] == [{"order": order}]
            assert callsheet_run.base_url == callsheet_base_url
    """)
    project.run("--callsheet=record").assert_outcomes(passed=2)
    assert [len(load(project.path / "cassettes" / name).exchanges) for name in project.cassettes()] == [2, 2]

    project.write(
        """
        from callsheet import Call, fuzz_loop, simulate

        def test_simulated(web):
            with simulate([[Call("lookup"), Call("lookup")]]):
                web.get("/first-only?A")

        def test_no_block(web):
            assert web.get("/?A").text == "Sorry."

        def test_fuzzed(web):
            reach = fuzz_loop(lambda: web.get("/?A"), effects=["network:127.0.0.1"], max_examples=0, max_rounds=1)
            assert "no handler in another process is watched" in str(reach)
        """,
        "test_more.py",
    )
    result = project.run()
    result.assert_outcomes(passed=3, failed=2)
    result.stdout.fnmatch_lines(
        ["*missing-tool-output*", "*refused 1 request that came while no block was open: POST*"]
    )
    assert len(server.received) == 4


def test_each_worker_has_a_server_of_its_own(project):
    project.write("""
        import httpx, pathlib
        from callsheet import simulate

        @pytest.mark.parametrize("number", range(4))
        def test_shared(callsheet_base_url, worker_id, number):
            pathlib.Path(f"{worker_id}.url").write_text(callsheet_base_url)
            with simulate(["Hello."]):
                assert "Hello." in httpx.post(f"{callsheet_base_url}/responses", json={"input": "Hi"}).text
    """)
    project.run("-p", "xdist", "-n2", apart=True).assert_outcomes(passed=4)
    assert len({path.read_text() for path in project.path.glob("*.url")}) == 2
