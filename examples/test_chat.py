import pytest
from chat import Chat

from callsheet import fuzz_conversation


@pytest.mark.callsheet
def test_a_second_question(callsheet_run):
    chat = Chat()
    assert "shipped" in chat.say("Where is ORD-1042?")
    assert "processing" in chat.say("Where is ORD-2?")
    assert [call.arguments["order_id"] for call in callsheet_run.history.calls] == ["ORD-1042", "ORD-2"]


def test_the_next_message_works_after_any_fault():
    fuzz_conversation(lambda: Chat().say, max_examples=20)
