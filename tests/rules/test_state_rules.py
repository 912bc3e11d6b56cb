import pytest
from rules.made_up import (
    NEXT,
    USER,
    call,
    findings,
    found,
    http,
    message,
    output,
    reasoning,
    response,
    sound_loop,
    streamed,
    turn,
    without,
)

FIRST = sound_loop()[0]
COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "x"}


def chained(input, items=(), to="resp_1", **fields):
    return turn(input, items, previous_response_id=to, **fields)


def reference(item_id):
    return {"type": "item_reference", "id": item_id}


def test_a_chain_inherits_its_calls():
    assert found(FIRST, chained([output()]), advice=True) == []
    assert found(FIRST, chained("Never mind.")) == [("missing-tool-output", 2)]
    assert found(FIRST, chained([output(9)])) == [("unknown-call-id", 2)]


def test_branches_of_a_chain_do_not_see_each_other():
    assert found(FIRST, chained([output()], id="resp_a"), chained([output()], id="resp_b")) == []
    assert found(FIRST, chained([output()]), chained([NEXT])) == [("missing-tool-output", 3)]


def test_outputs_sent_again_down_a_chain():
    second = chained([output()], [call(2)], id="resp_2")
    assert found(FIRST, second, chained([output(), output(2)], to="resp_2")) == [("duplicate-tool-output", 3)]
    resent = [without(call(), "id"), output(), output(2)]
    assert found(FIRST, second, chained(resent, to="resp_2")) == [("duplicate-tool-output", 3)]


def test_a_stale_previous_response_id_is_one_defect():
    [finding] = findings(FIRST, chained([output()], [call(2)], id="resp_2"), chained([output(2)]))
    assert (finding.rule, finding.turn) == ("unknown-call-id", 3)
    assert "resp_2" in finding.message


def test_a_chain_from_before_the_history_is_unknown_but_its_own_items_are_not():
    assert found(chained([output()], to="resp_old")) == []
    assert found(chained([NEXT], [call()], to="resp_old", id="resp_1"), chained([NEXT])) == [("missing-tool-output", 2)]


def test_a_chain_from_a_cut_stream_is_unknown():
    assert found(streamed(FIRST, cut=True), chained([output(2)]), chained([NEXT])) == []


def test_history_sent_again_with_a_chain_is_one_defect():
    whole = [USER, reasoning(), call(), output()]
    second, third = chained(whole, [call(2)], id="resp_2"), chained([*whole, call(2), output(2)], to="resp_2")
    assert found(FIRST, second, third) == [("duplicate-item", 2)]


def test_the_output_list_appended_once_for_each_call():
    calls = [call(1), call(2)]
    assert found(turn([USER], calls), turn([USER, *calls, output(1), *calls, output(2)])) == [("duplicate-item", 2)]


def test_a_seeded_duplicate_is_one_defect_under_a_changing_prompt():
    turns = [turn([{"role": "system", "content": f"It is {n}."}, message(), message(), USER]) for n in range(3)]
    assert found(*turns) == [("duplicate-item", 1)]


def test_an_id_that_the_server_gave_out_twice_proves_nothing():
    first, second = turn([USER], [message()]), turn([USER, message(), NEXT], [message(text="Rain.")])
    assert found(first, second, turn([USER, message(), NEXT, message(text="Rain."), NEXT])) == []


def test_a_chain_with_store_off_is_one_defect():
    first = turn([USER], [call()], id="resp_1", store=False)
    second = chained([output()], [call(2)], id="resp_2", store=False)
    [finding] = findings(first, second, chained([output(2)], to="resp_2", store=False))
    assert (finding.rule, finding.turn) == ("unstored-reference", 2)
    assert "Previous response with id 'resp_1' not found." in finding.message
    assert found(FIRST, chained([output()], store=False)) == []


def test_a_chain_to_a_deleted_response_or_to_an_item():
    first, deletion = turn([USER], [message()], id="resp_1"), http("DELETE", "/responses/resp_1", reply={})
    assert found(first, deletion, chained([NEXT])) == [("unstored-reference", 2)]
    assert found(first, chained([NEXT]), deletion) == []
    assert found(first, chained([NEXT], to="msg_1")) == [("unstored-reference", 2)]


def test_references_stand_for_their_items():
    assert found(FIRST, turn([USER, reference("rs_1"), {"id": "fc_1"}, output()])) == []
    assert found(FIRST, turn([USER, reference("rs_1"), reference("fc_1")])) == [("missing-tool-output", 2)]
    assert found(FIRST, turn([USER, reasoning(), call(), reference("fc_1"), output()])) == [("duplicate-item", 2)]
    assert found(turn([USER, reference("fc_old"), output(7)])) == []
    assert found(turn([USER, reference("msg_old"), output(7)])) == [("unknown-call-id", 1)]


@pytest.mark.parametrize(
    "items",
    [[reference("rs_1"), reference("fc_1")], [without(reasoning(), "encrypted_content"), call()]],
)
def test_items_that_store_off_never_kept(items):
    [finding] = findings(sound_loop(store=False)[0], turn([USER, *items, output()], store=False))
    assert (finding.rule, finding.turn) == ("unstored-reference", 2)
    assert "would answer 404" in finding.message


def test_plain_reasoning_from_an_open_model_needs_no_storage():
    plain = reasoning(encrypted_content=None, content=[{"type": "reasoning_text", "text": "Hm."}])
    assert found(turn([USER], [plain, call()], store=False), turn([USER, plain, call(), output()], store=False)) == []


@pytest.mark.parametrize("conversation", ["conv_1", {"id": "conv_1"}])
def test_a_conversation_keeps_its_turns(conversation):
    def ask(input, items=(), **fields):
        return turn(input, items, conversation=conversation, **fields)

    start = [http("POST", "/conversations", {}, {"id": "conv_1"}), ask([USER], [call()])]
    assert found(*start, ask([output()])) == []
    assert found(*start, ask([NEXT])) == [("missing-tool-output", 2)]
    assert found(*start, ask([USER, call(), output()])) == [("duplicate-item", 2)]
    assert found(*start, ask([output()], status=500), ask([output()])) == []
    assert found(*start, streamed(ask([output()]), cut=True), ask([NEXT])) == []
    assert found(start[0], ask([output()])) == [("unknown-call-id", 1)]
    assert found(ask([output()])) == []


def test_a_conversations_own_endpoints_change_it():
    start, go_on = turn([USER], [call()], conversation="conv_1"), turn([NEXT], conversation="conv_1")
    add = http("POST", "/conversations/conv_1/items", {"items": [output()]}, {"data": [output(id="fco_1")]})

    def delete(item_id):
        return http("DELETE", f"/conversations/conv_1/items/{item_id}", reply={})

    assert found(start, add, go_on) == []
    assert found(start, add, delete("fco_1"), go_on) == [("missing-tool-output", 2)]
    assert found(start, add, delete("fc_1"), delete("fco_1"), go_on) == []
    seeded = http("POST", "/conversations", {"items": [USER, call(5)]}, {"id": "conv_1"})
    assert found(seeded, go_on) == [("missing-tool-output", 1)]


def test_a_background_turn_joins_its_conversation_when_it_completes():
    start = turn([USER], id="resp_1", state="queued", background=True, conversation="conv_1")
    poll = http("GET", "/responses/resp_1", reply=response([call()], "resp_1"))
    assert found(start, poll, turn([NEXT], conversation="conv_1")) == [("missing-tool-output", 2)]


def test_calls_and_reasoning_may_vanish_into_a_compaction():
    assert found(FIRST, turn([COMPACTION, output()])) == []
    assert found(FIRST, turn([COMPACTION, call(), output()])) == []
    compact = http("POST", "/responses/compact", {"input": [USER, reasoning(), call(), output()]}, {"output": []})
    assert found(FIRST, compact, turn([COMPACTION, NEXT])) == []
    assert found(turn([COMPACTION, call(2)])) == [("missing-tool-output", 1)]


def test_counting_tokens_is_no_turn():
    assert found(http("POST", "/responses/input_tokens", {"input": [call()]}, {"input_tokens": 3})) == []


def test_instructions_are_not_inherited():
    first = turn([USER], [call()], id="resp_1", instructions="Be brief.")
    assert found(first, chained([output()]), advice=True) == [("dropped-instructions", 2)]
    assert found(first, chained([output()], instructions="Be brief."), advice=True) == []
    assert found(first, chained([output()], instructions=""), advice=True) == []


@pytest.mark.parametrize(
    ("items", "store", "rule"),
    [
        ([call()], True, "unpaired-reasoning"),
        ([reasoning(), without(call(), "id")], True, "unpaired-reasoning"),
        ([without(call(), "id")], True, "dropped-output-item"),
        ([call()], False, "dropped-output-item"),
        ([reasoning(), without(call(), "id")], False, None),
        ([reasoning(encrypted_content="another view of it"), call()], False, None),
        ([without(reasoning(), "id"), call()], True, None),
        ([without(reasoning(), "id"), without(call(), "id")], False, None),
    ],
)
def test_reasoning_travels_with_its_call(items, store, rule):
    result = findings(sound_loop(store=store)[0], turn([USER, *items, output()], store=store))
    assert [(finding.rule, finding.turn) for finding in result] == ([(rule, 2)] if rule else [])
    assert all("input += response.output" in finding.message for finding in result)


@pytest.mark.parametrize("store", [True, False])
def test_reasoning_thrown_away_in_every_turn_is_one_defect(store):
    items, exchanges = [USER], []
    for n in range(1, 5):
        exchanges.append(turn(items, [reasoning(n), call(n), call(n + 10)], store=store))
        items = [*items, call(n), call(n + 10), output(n), output(n + 10)]
    rule = "unpaired-reasoning" if store else "dropped-output-item"
    assert found(*exchanges, turn(items, store=store)) == [(rule, 2)]


def test_history_cut_just_after_reasoning():
    assert found(*sound_loop(), turn([USER, reasoning(), NEXT])) == [("unpaired-reasoning", 3)]


def test_reasoning_may_be_dropped_later_or_for_another_model():
    assert found(*sound_loop(store=False), turn([USER, call(), output(), message(), NEXT], store=False)) == []
    assert found(FIRST, turn([USER, without(call(), "id"), output()], model="another")) == []


def test_reasoning_from_before_the_history_is_not_judged():
    assert found(turn([USER, without(reasoning(), "encrypted_content"), NEXT], store=False)) == []


def test_a_developer_message_may_take_the_place_of_instructions():
    first = turn([USER], [call()], id="resp_1", instructions="Be brief.")
    assert found(first, chained([output(), {"role": "developer", "content": "Now be thorough."}]), advice=True) == []


def test_a_compaction_hides_only_what_came_before_it():
    [finding] = findings(turn([call(1), COMPACTION, call(2), output(1)]))
    assert (finding.rule, finding.call_id) == ("missing-tool-output", "call_2")
    assert found(turn([USER], [reasoning(), message()]), turn([reasoning(), COMPACTION, NEXT])) == []
