"""The manual's page shows what a run really prints, and its failing recipes fail for the reason given."""

import re

import pytest
from shared_data import ROOT

from callsheet import FuzzFailure

PAGE = (ROOT / "docs" / "fuzzing-handlers.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def failure_of_example(name):
    namespace = {"__name__": "page"}
    exec("\n".join(blocks("python")), namespace)
    with pytest.raises(FuzzFailure) as caught:
        namespace[name]()
    return caught.value


@pytest.mark.slow
def test_the_message_is_the_real_one():
    message = str(failure_of_example("test_naive_search_fails"))
    # Python 3.13 renamed the error.
    assert blocks("text")[0] == f"callsheet.FuzzFailure: {message}\n".replace("re.PatternError", "re.error")


@pytest.mark.slow
def test_the_message_for_a_typed_function_is_the_real_one():
    assert blocks("text")[1] == f"callsheet.FuzzFailure: {failure_of_example('test_nightly_price_fails')}\n"


@pytest.mark.slow
def test_the_frameworks_tool_fails_on_the_division_by_zero():
    pytest.importorskip("agents")
    assert isinstance(failure_of_example("test_the_agents_tool_fails").__cause__, ZeroDivisionError)
