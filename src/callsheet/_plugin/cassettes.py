"""Opens a cassette around each test that asks for one, and around the wider fixtures of such tests.

A test's block lives through these steps:

1. *Load*, at setup: the cassette is read, after the skip markers and before any fixture. A test that may be moved from
   vcrpy waits for its wider fixtures, since one of them may say where the old cassette is.
2. *Activate*: the patches go on at the test's first own fixture, and come off after its last.
3. *Conclude*, when the test returns or raises: the verdict may take the place of the test's own outcome.
4. *Close*, after teardown: what the teardown sent is judged too, and a recording is saved.

A fixture with a wider scope serves many tests, so it gets a block and a cassette of its own.
"""

import os
import shlex
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from callsheet._plugin import internals, old_cassettes, options, places
from callsheet._plugin.blame import point_at_test

if TYPE_CHECKING:
    from callsheet._blocks.block import Run
    from callsheet._blocks.cassette import CassetteBlock


def asks_for_cassette(item: pytest.Item) -> bool:
    if item.get_closest_marker("callsheet") and not old_cassettes.stays_with_vcrpy(item):
        return True
    return "callsheet_run" in getattr(item, "fixturenames", ())


@dataclass
class _Test:
    item: pytest.Item
    block: "CassetteBlock | None" = None
    patches: ExitStack | None = None
    error: BaseException | None = None
    """Why the test did not pass."""
    called: bool = False
    """Whether pytest called the test, which it does not under --setup-only."""
    awaits_verdict: bool = False
    """Whether it is a unittest case that has returned, and whose outcome pytest has yet to show."""
    judged: int = 0
    """How many exchanges the last verdict saw."""

    def note(self, error: BaseException | None) -> None:
        """Keep the first reason why the test did not pass."""
        if self.error is None:
            self.error = error


class Cassettes:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._test: _Test | None = None
        self._used_with_cassette: set[pytest.FixtureDef[Any]] = set()
        self._used_without_cassette: set[pytest.FixtureDef[Any]] = set()
        self._vacant_ports: set[int] = set()
        self._passes = 0
        """How many tests have passed so far."""

    def test_command(self) -> str | None:
        """The command that runs the current test alone.

        This may run on the app's event loop and in any working directory, so it asks the system for nothing.
        """
        if not self._test:
            return None
        item = self._test.item
        file = str(places.relative(item.path, self._config.invocation_params.dir))
        target = "::".join([file, *places.names_in_file(item)])
        if not target.isprintable():
            target = file
        return f"pytest {shlex.quote(target)}"

    def folder_of_module(self) -> Path | None:
        return places.test_cassette(self._test.item).parent if self._test else None

    def test_id(self) -> str:
        return self._test.item.nodeid if self._test else ""

    def uses_fixture(self, name: str) -> bool:
        return self._test is not None and name in getattr(self._test.item, "fixturenames", ())

    def run(self) -> "Run":
        __tracebackhide__ = True
        from callsheet._blocks.block import Run

        assert self._test
        block = self._test.block
        if block is None:  # The test asked for the fixture as it ran.
            block = self._load(self._test)
        self._activate()
        return Run(block)

    def move(self, request: pytest.FixtureRequest) -> None:
        __tracebackhide__ = True
        assert self._test
        self._load(self._test, request)
        self._activate()

    def _load(self, test: _Test, request: pytest.FixtureRequest | None = None) -> "CassetteBlock":
        __tracebackhide__ = True
        from callsheet._blocks.cassette import CassetteBlock

        internals.check(test.item)
        path = places.test_cassette(test.item)
        old = None if os.path.lexists(path) else old_cassettes.find(test.item, request)
        with _failing_the_test():
            test.block = CassetteBlock(path, None, old=old, **options.marker_options(test.item))
        return test.block

    def _activate(self) -> None:
        """Put the patches on until after the test's last own fixture. Wider fixtures have been set up by now."""
        test = self._test
        if test and test.block and not test.patches:
            test.patches = ExitStack()
            test.patches.enter_context(test.block.active(ambient=True))
            test.item.addfinalizer(test.patches.close)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        try:
            definitions = internals.definitions(item)
        except pytest.fail.Exception:
            return  # A test that asks for a cassette will fail as it is set up. The others have no need of this.
        used = self._used_with_cassette if asks_for_cassette(item) else self._used_without_cassette
        for fixtures in definitions.values():
            used.update(fixtures)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            if self._test and self._test.patches:  # An interrupt skips the teardown.
                self._test.patches.close()
            self._test = None

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_setup")
    def pytest_runtest_setup_around(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        test = _Test(item)
        self._test = test
        try:
            return (yield)
        except BaseException as error:
            self._raise_instead(self._conclude(test, error), error)
            raise

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if not self._test or not asks_for_cassette(item):  # This runs after skip markers, and before fixtures.
            return
        with _failing_the_test():
            old_cassettes.leave_vcrpy(item)
        may_move = self._config.option.callsheet == "accept" and not os.path.lexists(places.test_cassette(item))
        if may_move and isinstance(item, pytest.Function):
            _add_as_first_own_fixture(item, "_callsheet_move")
        else:
            self._load(self._test)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        test = self._test or _Test(item)
        test.called = True
        try:
            self._activate()
            if test.block and test.block.log.refusal:
                self._raise_instead(test.block.log.refusal, None)
            yield
        except BaseException as error:
            self._raise_instead(self._conclude(test, error), error)
            raise
        if test.block and _is_unittest_case(item):
            test.awaits_verdict = True  # It raises nothing, whether or not it passed.
        else:
            self._raise_instead(self._conclude(test, None), None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        test = self._test or _Test(item)
        if test.block:
            test.block.log.in_teardown = True
        if test.called and test.error is None:
            self._passes += 1
        try:
            yield
        except BaseException as error:
            self._raise_instead(self._close(test, error), error)
            raise
        self._raise_instead(self._close(test, None), None)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Judge a unittest case. pytest has just put its failure in `call`, and will next make the report from that.

        The reports of subtests come through here too, but they come while the case is still running.
        """
        __tracebackhide__ = True
        test = self._test
        if test is None or not test.awaits_verdict or call.when != "call":
            return
        test.awaits_verdict = False
        error = call.excinfo.value if call.excinfo else None
        try:
            self._raise_instead(self._conclude(test, error), error)
        except Exception:  # An error that left this hook would end the whole run.
            call.excinfo = pytest.ExceptionInfo.from_current()

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_makereport")
    def pytest_runtest_makereport_around(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = self._test
        if test and test.block and call.excinfo:
            # A subtest that failed spoils the recording. One that was skipped would leave a gap in an existing one.
            if report.failed or test.block.path.exists():
                test.note(call.excinfo.value)
        return report

    def _conclude(self, test: _Test, error: BaseException | None) -> BaseException | None:
        if test.block:
            error = test.block.conclude(error)
            test.judged = len(test.block.log.passages)
            if error:
                test.block.keep_aside(error)
        test.note(error)
        return error

    def _close(self, test: _Test, error: BaseException | None) -> BaseException | None:
        """Close the block after a teardown that raised `error`, and return what the teardown should raise."""
        block = test.block
        if block is None:
            return error
        if test.error is not None:
            block.close(test.error)
            return error
        if not test.called:
            block.close(AssertionError("the test was not run"))
            return error
        # This also judges a unittest case whose report another plugin made before our turn came.
        if block.log.refusal or len(block.log.passages) > test.judged:
            return block.close(block.conclude(error))
        if error is None:
            error = block.leftover()
        return block.close(error)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if request.scope == "function":
            self._activate()
        elif self._test and (self._test.block or fixturedef in self._used_with_cassette):
            return (yield from self._around_wider_fixture(fixturedef, request, self._test))
        return (yield)

    def _around_wider_fixture(
        self, fixture: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest, test: _Test
    ) -> Generator[None, object, object]:
        """A wider fixture serves many tests, so its model requests can't belong to whichever of them comes first."""
        __tracebackhide__ = True
        from callsheet._blocks.fixture import FixtureBlock

        marked = options.marker_options(request.node)
        marked["redact"] = options.marker_options(test.item).get("redact", [])
        # A fixture that every test gets may be loading the real key, for those that go live.
        loads_settings = internals.is_autouse(fixture) and fixture in self._used_without_cassette
        path = places.fixture_cassette(fixture, request, test.item)
        block = FixtureBlock(
            path,
            needs_key=not loads_settings,
            serves_live_tests=partial(_serves_live_tests, fixture, request.session),
            vacant_ports=self._vacant_ports,
            **marked,
        )
        patches = ExitStack()
        passes_before = self._passes

        def before_teardown() -> None:
            block.log.in_teardown = True
            patches.enter_context(block.active(ambient=True))

        def after_teardown() -> None:
            __tracebackhide__ = True
            patches.close()
            if not block.log.in_teardown:
                return  # The setup failed, and closed the block then.
            if self._passes > passes_before:
                self._raise_instead(block.close(block.conclude(None)), None)
            else:
                block.close(AssertionError("no test that used the fixture passed"))

        # Finalizers run in reverse order, so the fixture's own, which it adds as it runs, come between these two.
        request.addfinalizer(after_teardown)
        try:
            with block.active(ambient=True):
                value = yield
        except BaseException as error:
            self._raise_instead(block.close(block.conclude(error)), error)
            raise
        failure = block.conclude(None, has_ended=False)
        if failure:
            self._raise_instead(block.close(failure) or failure, None)
        request.addfinalizer(before_teardown)
        return value

    def _raise_instead(self, outcome: BaseException | None, error: BaseException | None) -> None:
        """Raise `outcome`, unless it is the `error` that is already on its way."""
        __tracebackhide__ = True
        if outcome is None or outcome is error:
            return
        if self._test:
            point_at_test(outcome, self._test.item)
        raise outcome


@contextmanager
def _failing_the_test() -> Iterator[None]:
    """For a mistake in the use of the marker, which needs no traceback."""
    __tracebackhide__ = True
    try:
        yield
    except (ValueError, TypeError) as error:
        raise pytest.fail.Exception(f"callsheet: {error}", pytrace=False) from None


def _add_as_first_own_fixture(item: pytest.Function, name: str) -> None:
    """The list is replaced, since the parameters of one test share it."""
    definitions = internals.definitions(item)
    names = [each for each in item.fixturenames if each != name]
    wider = [each for each in names if definitions.get(each) and definitions[each][-1].scope != "function"]
    item.fixturenames = [*wider, name, *(each for each in names if each not in wider)]


def _serves_live_tests(fixture: "pytest.FixtureDef[Any]", session: pytest.Session) -> bool:
    """Whether this run has selected a test that uses the fixture and has no cassette."""
    for item in session.items:
        if not asks_for_cassette(item) and fixture in internals.definitions(item).get(fixture.argname, ()):
            return True
    return False


def _is_unittest_case(item: pytest.Item) -> bool:
    unittest = sys.modules.get("unittest")
    if unittest is None or not isinstance(item, pytest.Function) or item.cls is None:
        return False
    return issubclass(item.cls, unittest.TestCase)
