import pytest
from loopback import DEAD_URL
from openai import OpenAI
from rules.made_up import NEXT, USER, call, findings, message, output, reasoning, tool, turn, without
from shared_data import ROOT

from callsheet import Call, LoopViolation, simulate

WEATHER, TIME = tool(), tool("get_time")
RULES = "You forecast the weather for travellers. The time is 10:01."
AGENT = {"tools": [WEATHER, TIME], "instructions": RULES}
ROUND = [USER, call(), output()]
THIRD = {"role": "user", "content": "And in Osaka?"}


def note(text, role="developer"):
    return {"role": role, "content": text}


def said(text="Sunny."):
    return note(text, "assistant")


def answer_format(*names):
    return {"format": {"type": "json_schema", "name": "answer", "schema": {"required": list(names)}}}


def breaks(*exchanges):
    return [finding for finding in findings(*exchanges, advice=True) if finding.rule == "cache-break"]


def answering(**changes):
    """A call, and the request that answers it, with changed fields."""
    return turn([USER], [call()], id="resp_1", **AGENT), turn(ROUND, [message()], **AGENT | changes)


def resending(old, new, **changes):
    """A request with the input `old`, and one that has `new` in its place."""
    return turn(old, [message(9)], id="resp_1", **AGENT), turn([*new, message(9), THIRD], **AGENT | changes)


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"model": "gpt-5.5-mini", "tools": [TIME, WEATHER]}, "the model changes"),
        ({"tools": [TIME, WEATHER], "text": answer_format()}, "the tools are in another order"),
        ({"tools": [WEATHER, tool("get_tide")]}, "the tools lose get_time and gain get_tide"),
        ({"tools": [WEATHER, TIME | {"description": "It is noon."}]}, "the definition of get_time (tools[1]) changes"),
        ({"text": answer_format(), "instructions": RULES + " Hurry."}, "text.format changes"),
        ({"instructions": RULES.replace("01", "02")}, "the instructions change at character 58"),
    ],
)
def test_the_first_field_that_changes_is_named(changes, place):
    [finding] = breaks(*answering(**changes))
    assert (finding.headline, finding.level) == (f"turn 2 loses the prompt cache of turn 1: {place}", "advice")


def test_the_evidence_starts_just_before_the_difference():
    [finding] = breaks(*answering(instructions=RULES.replace("01", "02")))
    assert finding.evidence == ("turn 1  ...ellers. The time is 10:01.", "turn 2  ...ellers. The time is 10:02.")
    assert str(finding) in (ROOT / "docs" / "ci.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ([note("Message 1."), USER], [note("Message 2."), USER], "input[0] (developer message) changes at character 9"),
        (ROUND, [USER, call(), output(output='{"celsius":1}')], "input[2] (function_call_output) changes at char"),
        (ROUND, [note("She likes rain."), *ROUND], "input[0] (developer message) is put in before items"),
        (
            [USER, call(1), call(2), output(1), output(2)],
            [USER, call(1), call(2), output(2), output(1)],
            "the items are in another order from input[3]",
        ),
    ],
)
def test_the_first_item_that_changes_is_named(old, new, place):
    [finding] = breaks(*resending(old, new))
    assert place in finding.headline


@pytest.mark.parametrize(
    "changes",
    [
        {"tool_choice": "none", "temperature": 0, "metadata": {"round": "2"}},
        {"text": {"format": {"type": "text"}}},
        {"tools": [WEATHER | {"defer_loading": None}, TIME]},
        {"tools": [WEATHER, tool("get_tide", defer_loading=True), TIME]},
        {"instructions": RULES.replace("10:01", "<redacted>")},
        {"instructions": "Check each claim against its source."},
        {"instructions": RULES.replace("weather", "tides"), "tools": [tool("get_tide")]},
        {"prompt": {"id": "pmpt_2"}, "tools": [TIME]},
    ],
    ids=["settings", "plain text", "null", "deferred", "redacted", "a reviewer", "a sibling agent", "stored prompt"],
)
def test_fields_that_are_no_break(changes):
    assert breaks(*answering(**changes)) == []


def test_a_hosted_tools_credentials_and_a_models_snapshot_are_no_break():
    wiki = {"type": "mcp", "server_label": "wiki", "authorization": "first"}
    first = turn([USER], [call()], tools=[WEATHER, wiki])
    first["response"]["model"] = "gpt-5.5-2026-04-23"
    assert (
        breaks(first, turn(ROUND, tools=[WEATHER, wiki | {"authorization": "next"}], model="gpt-5.5-2026-04-23")) == []
    )


def test_what_a_stored_prompt_may_supply_is_no_break():
    stored = {"prompt": {"id": "pmpt_1"}}
    assert breaks(turn([USER], [call()], tools=[WEATHER], **stored), turn(ROUND, **stored)) == []


LONG = output(output='{"celsius": 1, "wind": "north", "rain": "none", "sky": "clear"}')
AS_PARTS = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": USER["content"]}]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ROUND, [AS_PARTS, without(call(status=None), "id"), output(status="completed")]),
        ([note("Be brief.", "system"), USER], [note("Be brief."), USER]),
        ([USER, reasoning(), message(), NEXT], [USER, said(), NEXT]),
        ([USER, message(), NEXT], [NEXT]),
        ([USER, note("It is 10:01.")], [USER]),
        ([USER, message(), NEXT], [note("She asked about Tokyo."), USER, NEXT]),
        ([USER, call(), LONG], [USER, call(), output(output='{"celsius": 1}')]),
        (ROUND, [USER, call(), output(output='"removed to save space"')]),
        ([USER, note("It is 10:01.")], [USER, {"type": "compaction", "encrypted_content": "x"}, note("It is 10:02.")]),
        ([note("You forecast the weather."), USER], [note("Translate into French."), USER]),
    ],
    ids=[
        *("spelling", "role", "reasoning", "window", "passing note", "summary"),
        *("shortened", "cleared", "compacted", "another agent"),
    ],
)
def test_inputs_that_are_no_break(old, new):
    assert breaks(*resending(old, new)) == []


def picture(**fields):
    return note([{"type": "input_image", "image_url": "https://example.com/sky.png", **fields}], "user")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([USER, message()], [USER, reasoning(), message()]),
        ([picture()], [picture(detail="auto")]),
        ([USER, call(1), output(1)], [USER, call(2), output(2)]),
        ([USER, message()], [{"type": "compaction", "encrypted_content": "x"}, USER, message()]),
        ([USER, message()], [{"type": "item_reference", "id": "rs_old"}, USER, message()]),
    ],
    ids=["reasoning", "default detail", "a window of calls", "a compaction item", "an unknown item"],
)
def test_what_may_not_be_a_change_is_no_break(old, new):
    seeded = [turn([USER], [call(1)], **AGENT), turn([USER], [call(2)], **AGENT)]
    assert breaks(*seeded, *resending([*old, NEXT], [*new, NEXT])) == []


def test_other_tools_with_no_instructions_are_another_agents():
    assert breaks(turn([USER], [call()], tools=[WEATHER]), turn(ROUND, tools=[TIME])) == []


def test_a_change_that_the_conversation_goes_on_from_is_no_side_request():
    first, second = turn([USER], [message()]), turn([USER, message(), NEXT], [message(2)], model="gpt-5.5-mini")
    third = turn([USER, message(), NEXT, message(2), THIRD], model="gpt-5.5-mini")
    assert breaks(first, second) == []
    assert [finding.turn for finding in breaks(first, second, third)] == [2]


def test_messages_that_are_joined_as_output_text_are_followed():
    first = turn([USER], [message(1, "Let me see. "), message(2)], instructions=RULES)
    second = turn([USER, said("Let me see. Sunny."), NEXT], instructions=RULES + " Hurry.")
    assert [finding.turn for finding in breaks(first, second)] == [2]


def test_a_handoff_is_no_break():
    handoff = call(name="transfer_to_tides")
    assert breaks(turn([USER], [handoff], **AGENT), turn([USER, handoff, output()], **AGENT | {"tools": [TIME]})) == []


def test_a_request_after_a_failure_is_no_break():
    first, second = answering()
    assert breaks(first, second | {"status": 429}, answering(model="gpt-5.5-mini")[1]) == []


@pytest.mark.parametrize("changes", [{"tools": []}, {"text": answer_format("title")}])
def test_a_side_request_at_the_end_is_no_break(changes):
    assert breaks(*resending([USER], [USER], **changes)) == []


def test_a_side_request_does_not_hide_the_line_that_goes_on_past_it():
    first, aside = resending([USER], [USER], model="gpt-5.5-mini")
    assert [finding.turn for finding in breaks(first, aside)] == [2]
    assert breaks(first, aside, turn([USER, message(9), NEXT], **AGENT)) == []
    late = turn([USER, message(9), NEXT], **AGENT | {"tools": [TIME, WEATHER]})
    assert [finding.headline[:40] for finding in breaks(first, aside, late)] == [
        "turn 3 loses the prompt cache of turn 1:"
    ]


def test_a_request_to_compact_is_no_break():
    trigger = turn(
        [USER, message(), {"type": "compaction_trigger"}], [{"type": "compaction", "id": "cmp_1"}], id="resp_2"
    )
    after = turn([NEXT], previous_response_id="resp_2", tools=[TIME], instructions=RULES)
    trigger["request"]["instructions"] = RULES
    assert breaks(turn([USER], [message()], tools=[TIME], instructions=RULES), trigger, after) == []


@pytest.mark.parametrize(
    ("link", "input"),
    [({"previous_response_id": "resp_1"}, [NEXT]), ({"conversation": "conv_1"}, [NEXT]), ({}, [USER, said(), NEXT])],
    ids=["chained", "conversation", "bare text"],
)
def test_each_way_to_go_on_is_followed(link, input):
    first = turn([USER], [message()], id="resp_1", instructions=RULES, **without(link, "previous_response_id"))
    assert [each.turn for each in breaks(first, turn(input, instructions=RULES + " Hurry.", **link))] == [2]


def test_a_long_answer_is_followed_though_its_question_changes():
    text = "It will be sunny in Tokyo, with a light wind from the north."
    first = turn([note("10:01 Weather?", "user")], [message(text=text)])
    assert [each.turn for each in breaks(first, turn([note("10:02 Weather?", "user"), said(text), NEXT]))] == [2]


def test_conversations_with_equal_answers_are_kept_apart():
    prompts = [{"instructions": f"{RULES} Variant {n}."} for n in range(2)]
    firsts = [turn([USER], [message(n)], **prompt) for n, prompt in enumerate(prompts)]
    assert breaks(*firsts, turn([USER, said(), NEXT], **prompts[0])) == []
    assert breaks(firsts[0], turn([note("Weather in Kyoto?", "user"), said(), NEXT], **prompts[0])) == []


def test_a_mock_that_repeats_its_ids_does_not_join_two_runs():
    def run(model):
        return turn([USER], [message()], model=model, **AGENT), turn([USER, message(), NEXT], model=model, **AGENT)

    assert breaks(*run("gpt-5.5"), *run("gpt-5.5-mini")) == []


def test_one_mistake_is_one_finding():
    history, exchanges = [USER], []
    for n in range(4):
        exchanges.append(turn(history, [call(n)], instructions=f"{RULES} Round {n}."))
        history = [*history, call(n), output(n)]
    assert [finding.turn for finding in breaks(*exchanges)] == [2]


def test_what_other_rules_say_is_not_repeated():
    first = turn([USER], [call()], id="resp_1", **AGENT)
    forgetful = turn([output()], previous_response_id="resp_1", tools=AGENT["tools"])
    assert [finding.rule for finding in findings(first, forgetful, advice=True)] == ["dropped-instructions"]
    refused = turn([USER, call(), NEXT], **AGENT | {"model": "gpt-5.5-mini"})
    assert [finding.rule for finding in findings(first, refused, advice=True)] == ["missing-tool-output"]
    orphaned = turn([*ROUND, output(7)], **AGENT | {"model": "gpt-5.5-mini"})
    assert [finding.rule for finding in findings(first, orphaned, advice=True)] == ["unknown-call-id"]


def ask(instructions_for_each_turn):
    client = OpenAI(base_url=DEAD_URL, api_key="unused")
    history = [USER]
    for instructions in instructions_for_each_turn:
        response = client.responses.create(model="gpt-5.5", input=history, tools=[WEATHER], instructions=instructions)
        history += response.output
        history += [output(call_id=item.call_id) for item in response.output if item.type == "function_call"]


SCRIPT = [Call("get_weather", {"city": "Tokyo"}), "Sunny."]


def test_it_fails_a_simulation_only_where_it_is_denied():
    ticking = [RULES, RULES.replace("01", "02")]
    with simulate(SCRIPT) as run:
        ask(ticking)
    assert [finding.rule for finding in run.findings] == ["cache-break"]
    with pytest.raises(LoopViolation, match="the instructions change"), simulate(SCRIPT, deny=["cache-break"]):
        ask(ticking)


def test_the_evidence_shows_no_part_of_a_secret(monkeypatch):
    secret = "Vq7Lm2Xc9Rt4Bn6Kd1WsJh3Gf8Zp5Ty0Ue"
    monkeypatch.setenv("FORECAST_API_KEY", secret)
    with pytest.raises(LoopViolation, match="<redacted> 2") as caught, simulate(SCRIPT, deny=["cache-break"]):
        ask([f"{RULES} {secret} {n}" for n in (1, 2)])
    assert secret[-8:] not in f"{caught.value} {caught.value.findings}"
