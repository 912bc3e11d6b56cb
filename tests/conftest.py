import gc
import textwrap
from contextlib import suppress
from dataclasses import replace

# pytester forgets each module that is first imported inside a test, and these break if they are loaded twice.
import openai.resources  # noqa: F401
import pytest
from loopback import KEY, model, serving
from openai import OpenAI
from shared_data import ROOT

import callsheet
from callsheet import _settings

with suppress(ImportError):  # Only openai 3 has it.
    import httpcore2  # noqa: F401

# The public names load on first use, so this loads the whole package before pytester can forget a part of it.
for public_name in callsheet.__all__:
    getattr(callsheet, public_name)


@pytest.fixture(autouse=True)
def full_collections_between_tests():
    """Late in a run, one takes most of a second. A test with a short timeout would take that for the code's time."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 10**9)
    yield
    gc.set_threshold(young, middle, old)


@pytest.fixture(autouse=True)
def default_settings():
    """Keeps this run's options out of the blocks under test, and their recordings out of its summary."""
    run = _settings.current()
    with _settings.applied(_settings.Settings(test_command=run.test_command, test_id=run.test_id, folders=run.folders)):
        yield


@pytest.fixture
def guarded_folder(default_settings, tmp_path):
    """An empty folder that the fuzzers' guard takes for the project, so that a failure of the guard harms nothing."""
    root = tmp_path / "above" / "project"
    root.mkdir(parents=True)
    with _settings.applied(replace(_settings.current(), folders=_settings.PytestFolders(root, root, tmp_path))):
        yield root


@pytest.fixture
def server():
    with serving(model()) as server:
        yield server


@pytest.fixture
def client(server):
    with OpenAI(base_url=server.url, api_key=KEY) as client:
        yield client


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "cassette.json"


@pytest.fixture
def project(pytester, server, monkeypatch):
    """A user's project, whose `app.ask` talks to `server`. `project.run(*args)` is a pytest run in this process."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeini("[pytest]")
    pytester.makepyfile(
        app="""
        import os
        from loopback import loop
        from openai import OpenAI

        def client():
            return OpenAI(base_url=os.environ["OPENAI_BASE_URL"])

        def ask(question="A", **options):
            return loop(client(), question, **options)
        """
    )
    return Project(pytester)


class Project:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path

    def write(self, source, name="test_app.py"):
        (self.path / name).parent.mkdir(exist_ok=True, parents=True)
        (self.path / name).write_text("import pytest\nfrom app import *\n" + textwrap.dedent(source), encoding="utf-8")

    def run(self, *args, apart=False):
        args = ("-p", "callsheet", "-p", "no:cacheprovider", "--assert=plain", *args)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
            patch.setattr("sys.dont_write_bytecode", True)
            return self.pytester.runpytest_subprocess(*args) if apart else self.pytester.runpytest_inprocess(*args)

    def cassettes(self):
        folder = self.path / "cassettes"
        return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
