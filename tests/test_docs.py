"""The manual's examples run, its messages are real, and its links and reference are whole."""

import ast
import re
import shutil

import pytest
from importers.foreign_files import save_vcrpy
from loopback import DEAD_URL
from rules.made_up import sound_loop
from shared_data import ROOT

import callsheet
from callsheet._redaction.redactor import KEPT_HEADERS

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
FRAMEWORK_PAGES = sorted((ROOT / "docs/frameworks").glob("*.md"))
"""Their examples need the frameworks at pinned versions, so `compat/run` runs them."""


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def source_of(page):
    return "\n\n".join(blocks(page, "python"))


def unindented(text):
    return "\n".join(line.strip() for line in text.splitlines())


def failures_in(result):
    return "\n".join(line[1:].strip() for line in result.outlines if line.startswith("E"))


def names_of_tests(source):
    """The tests that pytest should find in a module's source."""
    names = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) and statement.name.startswith("test_"):
            names.append(statement.name)
    return names


@pytest.fixture
def run_as_user(pytester, monkeypatch):
    """Runs a module of tests beside the example apps, with the cassettes that the manual's tests need."""
    monkeypatch.setenv("OPENAI_BASE_URL", DEAD_URL)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    for app in ("orders", "weather", "notes", "reminders", "chat"):
        shutil.copy(ROOT / "examples" / f"{app}.py", pytester.path)
    folder = pytester.path / "cassettes/test_orders"
    shutil.copytree(ROOT / "cassettes/examples/test_orders", folder)
    shutil.copytree(ROOT / "tests/docs_cassettes", folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "cassettes/examples/test_reminders", folder, dirs_exist_ok=True)
    shutil.copy(folder / "test_order_status.json", folder / "test_order_status_fails.json")
    save_vcrpy(pytester.path / "cassettes/old.yaml", sound_loop())

    def run(source, *args):
        (pytester.path / "test_orders.py").write_text(source, encoding="utf-8")
        return pytester.runpytest_subprocess("-p", "no:randomly", "-rA", *args)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_examples_run(run_as_user, page):
    source = source_of(page)
    for framework in set(re.findall(r"\b(agents|pydantic_ai|langchain_openai)\b(?= import|\.)", source)):
        pytest.importorskip(framework, reason="needs the `frameworks` extra")
    names = names_of_tests(source)
    assert names, "the page has examples, but no test that runs them"
    assert len(names) == len(set(names)), "a test hides an earlier one of the same name"
    expected = {("FAILED" if name.endswith("_fails") else "PASSED", name) for name in names}

    result = run_as_user(source)

    outcomes = re.findall(r"(?m)^(PASSED|FAILED|ERROR) test_orders.py(?:::(\w+))?", result.stdout.str())
    assert result.ret in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    assert set(outcomes) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "number", "test", "old", "new"),
    [
        ("recording.md", 0, "test_order_status", '"DHL"', '"UPS"'),
        ("tutorial.md", 0, "test_order_status", "is ORD-1042?", "is ORD-1042, please?"),
        ("tutorial.md", 1, "test_handler", 'ORDERS.get(order_id, {"error": "no such order"})', "ORDERS[order_id]"),
        ("tutorial.md", 2, "test_loop", "for call in calls:", "for call in calls[:1]:"),
        ("tutorial.md", 3, "test_chat", "items = [*self.history,", "items = self.history = [*self.history,"),
    ],
)
def test_the_failure_shown_after_an_edit_is_the_real_one(run_as_user, pytester, page, number, test, old, new):
    for app in (pytester.path / "orders.py", pytester.path / "chat.py"):
        app.write_text(app.read_text().replace(old, new))
    result = run_as_user(source_of(page).replace(old, new), "-k", test)
    assert unindented(blocks(page, "text")[number]) in failures_in(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "test", "shown_on", "number"),
    [
        ("fuzzing-conversations.md", "test_chat_fails", "fuzzing-conversations.md", 0),
        ("watching-handlers.md", "test_checkout_fails", "watching-handlers.md", 0),
        ("README.md", "test_price_fails", "README.md", 0),
        ("fuzzing-conversations.md", "test_till_fails", "README.md", 1),
    ],
)
def test_the_failure_shown_is_the_real_one(run_as_user, page, test, shown_on, number):
    result = run_as_user(source_of(page), "-k", test)
    assert unindented(blocks(shown_on, "text")[number]) in failures_in(result)


def test_each_message_with_a_cure_is_one_of_ours():
    texts = []
    for path in (ROOT / "src").rglob("*.py"):
        constants = (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant))
        texts += [node.value for node in constants if isinstance(node.value, str)]
    messages = re.findall(r"(?m)^\| `(.*?)` \|", text_of("errors.md"))
    assert len(messages) > 40
    assert [message for message in messages if not any(message in text for text in texts)] == []


def test_every_public_name_has_an_example():
    used = set(re.findall(r"\w+", "\n".join(map(source_of, PAGES))))
    assert [name for name in callsheet.__all__ if name not in used] == []


@pytest.mark.slow
def test_the_failure_and_the_summary_of_reach_are_the_real_ones(run_as_user):
    result = run_as_user(source_of("reach.md"), "-k", "test_price_fails or test_cancel")
    printed = [line.removeprefix("E").strip() for line in result.outlines]
    for line in "".join(blocks("reach.md", "text")).splitlines():
        assert line.strip() in printed


@pytest.mark.slow
def test_the_summary_of_accept_is_the_real_one(run_as_user):
    result = run_as_user(blocks("editing.md", "python")[0], "--callsheet=accept")
    result.assert_outcomes(passed=1)
    assert blocks("editing.md", "text")[0] in result.stdout.str()


@pytest.mark.slow
def test_the_settings_shown_are_accepted(run_as_user, pytester):
    pytester.makepyprojecttoml(blocks("reference.md", "toml")[0])
    run_as_user(blocks("recording.md", "python")[0], "--strict-config").assert_outcomes(passed=1)


@pytest.mark.parametrize("page", [*PAGES.values(), *FRAMEWORK_PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


def test_the_reference_is_complete(pytester):
    options = set(
        re.findall(r"(?:--callsheet[\w-]*|callsheet_\w+)", pytester.runpytest_inprocess("--help").stdout.str())
    )
    assert len(options) > 10
    assert [name for name in [*callsheet.__all__, *options] if f"`{name}" not in text_of("reference.md")] == []
    assert [name for name in KEPT_HEADERS if f"`{name}`" not in text_of("secrets.md")] == []
