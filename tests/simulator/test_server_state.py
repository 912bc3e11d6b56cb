"""The simulated server keeps what the API keeps, and knows all that it issued."""

import openai
import pytest
from gallery import calls_in, client, create, question, run

from callsheet import Call, LoopViolation, Reasoning, simulate

LOOKUP = Call("lookup", {"order": "A"})


@pytest.mark.parametrize(
    ("request_fields", "status"),
    [
        ({"input": "Hi", "previous_response_id": "resp_elsewhere"}, 400),
        ({"input": [{"type": "item_reference", "id": "msg_elsewhere"}]}, 404),
    ],
)
def test_what_was_never_issued_is_an_error(request_fields, status):
    with pytest.raises(LoopViolation, match=r"^unstored-reference.*never issued"), simulate([]) as simulated:
        client.responses.create(model="m", **request_fields)
    assert simulated.history.exchanges[0].status == status


def test_a_conversation_from_elsewhere_is_empty():
    conversation = {"extra_body": {"conversation": "conv_elsewhere"}}
    with pytest.raises(LoopViolation, match=r"^missing-tool-output"), simulate([LOOKUP]):  # noqa: PT012
        assert create("Hi", **conversation).to_dict()["conversation"] == {"id": "conv_elsewhere"}
        create("Never mind.", **conversation)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda sealed: sealed, None),
        (lambda sealed: None, "unstored-reference"),
        (lambda sealed: sealed[:20], "malformed-request"),
    ],
    ids=["kept", "dropped", "cut"],
)
@pytest.mark.parametrize("event", ["response.output_item.done", "response.completed"])
def test_encrypted_reasoning_without_store(change, rule, event):
    def app():
        events = list(create(question(), store=False, stream=True))
        final = events[-1].response
        reasoning = next(e for e in events if e.type == event)
        reasoning = (final.output[0] if reasoning is events[-1] else reasoning.item).to_dict()
        reasoning["encrypted_content"] = change(reasoning["encrypted_content"])
        return create([*question(), reasoning, final.output[1], *map(run, calls_in(final))], store=False)

    if rule:
        with pytest.raises(LoopViolation, match=f"^{rule}"), simulate([[Reasoning(), LOOKUP]]):
            app()
    else:
        with simulate([[Reasoning(), LOOKUP]]):
            assert app().output_text == "Done."


def test_retrieval_and_deletion():
    with simulate(["Kept."]):
        kept, unstored = create("Hi"), create("Hi", store=False)
        assert client.responses.retrieve(kept.id) == kept
        [item] = client.responses.input_items.list(kept.id)
        assert (item.role, item.content[0].text) == ("user", "Hi")
        client.responses.delete(kept.id)
        for name in (kept.id, unstored.id, "resp_elsewhere"):
            with pytest.raises(openai.NotFoundError, match=f"Response with id '{name}' not found"):
                client.responses.retrieve(name)


needs_newer_sdk = pytest.mark.skipif(not hasattr(client.responses, "compact"), reason="this openai lacks the endpoints")


@needs_newer_sdk
def test_background_responses_are_polled_cancelled_and_resumed():
    with simulate(["First.", LOOKUP, "Third."]):
        first, second = (create("Hi", background=True) for _ in range(2))
        assert (first.status, client.responses.retrieve(first.id).output_text) == ("queued", "First.")
        assert client.responses.cancel(second.id).status == client.responses.retrieve(second.id).status == "cancelled"
        events = list(create("Hi", background=True, stream=True))
        resumed = client.responses.retrieve(events[0].response.id, stream=True, starting_after=2)
        assert (events[1].type, list(resumed)) == ("response.queued", events[3:])


@needs_newer_sdk
def test_conversation_items():
    def texts():
        return [item.content[0].text for item in client.conversations.items.list(name, order="asc", limit=2)]

    with simulate(["Answer."]):
        name = client.conversations.create(items=[{"role": "user", "content": "First."}], metadata={"a": "b"}).id
        answer = create("Second.", conversation=name).output[0]
        [third] = client.conversations.items.create(name, items=[{"role": "user", "content": "Third."}]).data
        assert texts() == ["First.", "Second.", "Answer.", "Third."]
        assert client.conversations.items.retrieve(third.id, conversation_id=name) == third
        first = client.conversations.items.list(name, order="asc").data[0]
        for gone in (answer, first):
            assert client.conversations.items.delete(gone.id, conversation_id=name).metadata == {"a": "b"}
        assert texts() == ["Second.", "Third."]


@needs_newer_sdk
def test_compaction_and_counting():
    with simulate([LOOKUP, "Shipped.", "Still shipped."]):
        first = create(question())
        items = [*question(), *first.output, *map(run, calls_in(first))]
        compacted = client.responses.compact(model="m", input=items + create(items).output)
        assert [item.type for item in compacted.output] == ["message", "compaction"]
        assert create([item.to_dict(warnings=False) for item in compacted.output]).output_text == "Still shipped."
        assert client.responses.input_tokens.count(model="m", input="Hi").input_tokens > 0


def test_a_page_that_ends_with_the_last_item_has_no_more():
    with simulate():
        assert client.responses.input_items.list(create("Hi").id, limit=1).has_more is False
