"""Fixtures that call the API, unittest classes, and other plugins."""

import pytest

pytestmark = pytest.mark.slow

FIXTURES = """
    import httpx, os

    @pytest.fixture(scope="session")
    def health():
        return httpx.post(os.environ["OPENAI_BASE_URL"] + "/health", json={"input": "up"}).status_code

    @pytest.fixture(scope="module")
    def shared(health):
        yield ask("module setup")
        ask("module teardown")

    @pytest.fixture
    def own():
        yield ask("setup")
        ask("teardown")

    @pytest.mark.callsheet
    @pytest.mark.parametrize("n", "ab")
    def test_order(shared, own, n):
        assert "module setup" in shared and "setup" in own
        ask(n)
"""


def test_fixtures_that_call_the_api_replay_in_any_selection(project, server):
    project.write(FIXTURES)
    project.run("--callsheet=record").assert_outcomes(passed=2)
    names = ["fixture+shared", "test_order[a]", "test_order[b]"]
    assert project.cassettes() == [f"test_app/{name}.json" for name in names]
    server.received.clear()
    project.run("test_app.py::test_order[b]").assert_outcomes(passed=1)
    assert [received.path for received in server.received] == ["/v1/health"]


@pytest.mark.parametrize(
    ("old", "new", "outcomes"),
    [
        ('ask("setup")', 'ask("setup 2")', {"errors": 2}),
        ('ask("teardown")', 'ask("teardown 2")', {"passed": 2, "errors": 2}),
        ('ask("teardown")', "pass", {"passed": 2, "errors": 2}),
        ('ask("module setup")', 'ask("module setup 2")', {"errors": 2}),
        ('ask("module teardown")', "pass", {"passed": 2, "errors": 1}),
    ],
)
def test_a_change_in_a_fixture_is_caught(project, old, new, outcomes):
    project.write(FIXTURES)
    project.run("--callsheet=record")
    project.write(FIXTURES.replace(old, new))
    result = project.run()
    result.assert_outcomes(**outcomes)
    result.stdout.fnmatch_lines(["E*CassetteMismatch*"])


UNITTEST = """
    import unittest

    @pytest.mark.callsheet
    class Orders(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            cls.greeting = ask("class")

        def setUp(self):
            ask("setup")

        def test_order(self):
            self.assertIn("shipped", ask("A"))
"""


def test_unittest_classes(project, server):
    project.write(UNITTEST)
    project.run("--callsheet=record").assert_outcomes(passed=1)
    project.run().assert_outcomes(passed=1)
    assert len(server.received) == 6
    good = {name: (project.path / "cassettes" / name).read_bytes() for name in project.cassettes()}

    project.write(UNITTEST.replace('ask("A")', 'ask("B")'))
    result = project.run()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*turn 3 differs*"])

    project.write(UNITTEST.replace('"shipped"', '"lost"'))
    result = project.run("--callsheet=rerecord")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*is kept in*"])
    assert good == {name: (project.path / "cassettes" / name).read_bytes() for name in good}


@pytest.mark.parametrize("plugin", ["asyncio", "anyio"])
def test_async_tests_and_fixtures(project, server, plugin):
    project.write(
        f"""
        import asyncio, os, pytest_asyncio
        from loopback import async_loop
        from openai import AsyncOpenAI

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @{"pytest_asyncio" if plugin == "asyncio" else "pytest"}.fixture
        async def aclient():
            async with AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"]) as client:
                await async_loop(client, "setup")
                yield client
                await async_loop(client, "teardown")

        @pytest.mark.{plugin}
        async def test_order(aclient, callsheet_run):
            await asyncio.gather(async_loop(aclient, "A"), async_loop(aclient, "B", stream=True))
            assert len(callsheet_run.history.calls) == 3
        """
    )
    for mode in ("record", "replay"):
        arguments = ("-p", plugin, "-o", "asyncio_default_fixture_loop_scope=function", f"--callsheet={mode}")
        project.run(*arguments).assert_outcomes(passed=1)
    assert len(server.received) == 8


def test_beside_pytest_recording_respx_and_pytest_randomly(project, server, monkeypatch):
    project.write(
        """
        import httpx

        @pytest.mark.vcr
        @pytest.mark.parametrize("n", "ab")
        def test_old(n):
            assert "shipped" in ask(n)

        @pytest.mark.callsheet
        @pytest.mark.parametrize("n", "ab")
        def test_new(n, respx_mock):
            respx_mock.get("http://127.0.0.1:9/status").respond(text="mocked")
            respx_mock.route(path__regex="/responses$").pass_through()
            assert "mocked" in ask(n, handler=lambda order: httpx.get("http://127.0.0.1:9/status").text)
        """
    )
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    project.run("--callsheet=record", "--record-mode=once", "-p", "no:cacheprovider", apart=True).assert_outcomes(
        passed=4
    )
    project.run("--block-network", "-p", "randomly", "--randomly-seed=3", apart=True).assert_outcomes(passed=4)
    assert len(server.received) == 8


def test_given_under_the_marker_is_refused_only_if_it_sends(project):
    project.write(
        """
        from hypothesis import given, strategies as st

        pytestmark = pytest.mark.callsheet

        @given(st.booleans())
        def test_pure(flag):
            assert flag in (True, False)

        @given(st.booleans())
        def test_sends(flag):
            ask()
        """
    )
    result = project.run("--callsheet=record", apart=True)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*a cassette can't be shared by the examples of @given*"])


def test_wider_fixtures_get_distinct_cassettes_and_the_modules_options(project):
    for name in "ab":
        project.write(
            f"@pytest.fixture(scope='session')\ndef seed():\n    return ask('{name}')\n", f"{name}/conftest.py"
        )
        project.write(
            """
            import random
            pytestmark = pytest.mark.callsheet(redact=["instructions"], ignore=["top_p"])

            @pytest.fixture(scope="module", params=["en", "ko"])
            def language(request):
                return request.param

            @pytest.fixture(scope="module")
            def greeting(language):
                return ask(language, instructions="private", top_p=random.random())

            def test_it(seed, greeting, language):
                assert language in greeting
            """,
            f"{name}/test_{name}.py",
        )
    project.pytester.syspathinsert()
    for mode in ("record", "replay"):
        project.run(f"--callsheet={mode}").assert_outcomes(passed=4)
    assert project.cassettes()[:3] == [
        "a/fixture+seed.json",
        *(f"a/test_a/fixture+greeting[{x}].json" for x in ("en", "ko")),
    ]
    assert not any("private" in (project.path / "cassettes" / name).read_text() for name in project.cassettes())


def test_a_fixture_that_loads_the_key_for_everyone_sees_no_placeholder(project, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    project.write(
        """
        import os

        @pytest.fixture(scope="session", autouse=True)
        def dotenv():
            os.environ.setdefault("OPENAI_API_KEY", "from-dotenv")

        def test_offline(callsheet_run):
            pass

        def test_live():
            assert os.environ["OPENAI_API_KEY"] == "from-dotenv"
        """
    )
    project.run(apart=True).assert_outcomes(passed=2)


def test_record_stops_at_state_that_a_fixture_replayed(project, server):
    source = """
        @pytest.fixture(scope="module")
        def first():
            return client().responses.create(model="m", input="A").id

        def test_follow_up(first, callsheet_run):
            client().responses.create(model="m", input={!r}, previous_response_id=first)
    """
    for question in "BC":
        project.write(source.format(question))
        result = project.run("--callsheet=record")
    result.stdout.fnmatch_lines(["E*can't be recorded on its own: its previous_response_id*"])
    assert len(server.received) == 2
