"""`accept` keeps the recorded replies for an edited app, offline, and says that they are stale."""

import json
import re
from contextlib import suppress
from uuid import uuid4

import httpx
import pytest
from cli.running import callsheet as run_command
from loopback import KEY, TOOL, Send, call, loop, message, outputs_for, response, serving

from callsheet import CassetteMismatch, LoopViolation, check, load, use_cassette


def stale_marks(cassette):
    return [exchange.get("stale", False) for exchange in json.loads(cassette.read_text())["exchanges"]]


@pytest.fixture
def recorded(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client)
    return cassette.read_bytes()


EDITS = {
    "question": ({"question": "B"}, [True, True]),
    "instructions": ({"instructions": "Be brief."}, [True, True]),
    "model": ({"model": "gpt-6"}, [True, True]),
    "description": ({"tools": [TOOL | {"description": "Find an order's status and carrier."}]}, [True, True]),
    "another tool": ({"tools": [TOOL | {"name": "cancel"}, TOOL]}, [True, True]),
    "output": ({"handler": lambda order: '{"status": "lost"}'}, [False, True]),
}


@pytest.mark.parametrize(("edit", "marks"), EDITS.values(), ids=EDITS)
def test_an_edit_is_accepted_offline_and_then_replays_as_stale(cassette, client, server, recorded, edit, marks):
    with use_cassette(cassette, "accept"):
        answer = loop(client, **edit)
    assert (stale_marks(cassette), len(server.received)) == (marks, 2)
    with use_cassette(cassette) as run:
        assert loop(client, **edit) == answer
    assert "stale-recording" in [finding.rule for finding in run.findings]
    with pytest.raises(CassetteMismatch), use_cassette(cassette):
        loop(client)


def test_it_prints_the_change_once_and_what_that_means(cassette, client, recorded, capsys):
    with use_cassette(cassette, "accept"):
        loop(client, tools=[TOOL | {"name": "cancel"}, TOOL], instructions="Be \x1b[2Jbrief.")
    printed = capsys.readouterr().out
    assert "accepted 2 changed requests in 1 cassette" in printed
    assert re.findall(r"At (.*)\n +- (.*)", printed) == [("tools[0]", "(nothing)"), ("instructions", "(nothing)")]
    assert "The model never saw the new text." in printed
    assert "\x1b" not in printed


def test_an_unchanged_cassette_stays_byte_for_byte(cassette, client, recorded, capsys):
    cassette.write_text(reformatted := json.dumps(json.loads(recorded), indent=4))
    with use_cassette(cassette, "accept"):
        loop(client)
    assert (cassette.read_text(), capsys.readouterr().out) == (reformatted, "")


def test_what_was_not_played_is_dropped_and_nothing_is_stale(cassette, client, capsys):
    with use_cassette(cassette, "record"):
        loop(client, "A")
        loop(client, "B")
    with pytest.raises(CassetteMismatch, match=r"drop it, with no key: .*accept"), use_cassette(cassette):
        loop(client, "B")
    with use_cassette(cassette, "accept"):
        loop(client, "B")
    assert stale_marks(cassette) == [False, False]
    assert f"{cassette}: turn 1, turn 2" in capsys.readouterr().out


def failing(client):
    loop(client, "B")
    raise AssertionError("the test's own")


def skipping(client):
    loop(client, "B")
    pytest.skip()


def breaking_a_rule(client):
    client.responses.create(model="gpt-5.5", input="B", tools=[TOOL])


@pytest.mark.parametrize(
    ("run", "says"),
    [
        (failing, "its test did not pass"),
        (skipping, "its test did not pass"),
        (breaking_a_rule, "unanswered-call"),
        (lambda client: None, "nothing in it was played"),
    ],
)
def test_the_file_is_left_alone_and_the_summary_says_why(cassette, client, recorded, capsys, run, says):
    with suppress(AssertionError, pytest.skip.Exception), use_cassette(cassette, "accept"):
        run(client)
    assert list(cassette.parent.iterdir()) == [cassette]
    assert cassette.read_bytes() == recorded
    assert f"refused to change 1 cassette\n  {cassette}: {says}" in capsys.readouterr().out


def test_with_no_cassette_it_sends_nothing(cassette, client, server):
    with pytest.raises(CassetteMismatch, match="no cassette yet"), use_cassette(cassette, "accept"):
        loop(client)
    assert (server.received, cassette.exists()) == ([], False)


def test_deny_fails_replay_but_not_accept_and_record_makes_it_fresh(cassette, client, server):
    def run(mode, question):
        with use_cassette(cassette, mode, deny=["stale-recording"]):
            loop(client, "Unchanged.")
            return loop(client, question)

    run("record", "A")
    run("accept", "B")
    run("accept", "B")
    with pytest.raises(LoopViolation, match="never saw 2 requests of this recording, from turn 3 on"):
        run("replay", "B")
    assert '"B"' in run("record", "B")
    assert (stale_marks(cassette), len(server.received)) == ([False] * 4, 8)


def test_record_clears_the_mark_even_if_the_model_says_the_same(cassette, client, server):
    server.respond = lambda received: response(1, [message("Yes.")])
    for mode, question in (("record", "A"), ("accept", "B"), ("record", "B")):
        with use_cassette(cassette, mode):
            loop(client, question)
    assert stale_marks(cassette) == [False]


def test_each_conversation_gets_the_reply_of_its_nearest_counterpart(cassette, client):
    with use_cassette(cassette, "record"):
        for question in ("Where is my red kettle?", "Cancel the blue sofa.", "Refund both lamps."):
            loop(client, question)
    with use_cassette(cassette, "accept"):
        answers = [loop(client, f"Please: {each}") for each in ("refund lamps", "where is the kettle", "cancel sofa")]
    assert [re.search("lamps|kettle|sofa", answer)[0] for answer in answers] == ["lamps", "kettle", "sofa"]


def test_agents_with_one_input_are_told_apart_by_their_other_fields(cassette, client, server):
    server.respond = lambda received: response(1, [message(received.body["instructions"])])
    with use_cassette(cassette, "record"):
        for role in ("You write poems.", "You judge poems."):
            loop(client, instructions=role)
    with use_cassette(cassette, "accept"):
        assert loop(client, instructions="You judge poems harshly.") == "You judge poems."


@pytest.mark.parametrize(
    ("recorded", "edited", "says"),
    [
        (
            [("", "Capital of France?"), ("", "What is the capital city of Spain?")],
            [("", "What is the capital city of France?"), ("", "What is the capital city of Spain?")],
            "it is exchange 2, whose reply an edited request has been given",
        ),
        (
            [("You moderate what people write.", "It broke."), ("You answer tickets.", "Ticket: It broke.")],
            [("You answer tickets.", "It broke.")],
            "equally near",
        ),
    ],
    ids=["taken", "another step's instructions"],
)
def test_a_pairing_that_the_evidence_contradicts_is_refused(cassette, client, recorded, edited, says):
    def run(mode, steps):
        with use_cassette(cassette, mode):
            for instructions, question in steps:
                client.responses.create(model="m", instructions=instructions, input=question)

    run("record", recorded)
    with pytest.raises(CassetteMismatch, match=says):
        run("accept", edited)


@pytest.mark.parametrize(
    ("words", "layout"), [(["cat", "dog"], "Translate:\n{}"), (["今天天气", "订单在哪"], "请问{}")]
)
def test_nearness_goes_by_words_in_any_script(cassette, client, words, layout):
    with use_cassette(cassette, "record"):
        for word in words:
            loop(client, word)
    with use_cassette(cassette, "accept"):
        assert words[1] in loop(client, layout.format(words[1]))


def test_calls_that_the_app_adds_as_examples_are_only_an_edit(cassette, client, server):
    server.respond = lambda received: response(1, [message("Yes.")])
    example = [call(7), {"type": "function_call_output", "call_id": "call_7", "output": "{}"}]
    for mode, opening in (("record", []), ("accept", example)):
        with use_cassette(cassette, mode):
            client.responses.create(model="m", input=[*opening, {"role": "user", "content": "Hi."}])
    assert stale_marks(cassette) == [True]


@pytest.mark.parametrize("no_key", [{}, {"api_key": ""}])
def test_accepting_without_a_handlers_key_keeps_its_gap(cassette, client, no_key):
    def run(mode, question, key):
        name = str(uuid4())
        with use_cassette(cassette, mode):
            httpx.post(f"{service.origin}/notes/{name}", params=key, json={"id": name})
            loop(client, question)

    with serving(lambda received: {"ok": True}) as service:
        run("record", "A", {"api_key": "hunter2-0123456789"})
        run("accept", "B", no_key)
        run("replay", "B", {"api_key": "hunter2-0123456789"})
    assert stale_marks(cassette) == [False, True, True]


def test_a_pattern_still_acts_on_replies_after_an_edit(cassette, client):
    for mode, question in (("record", "Find T-1"), ("accept", "Do find T-2"), ("replay", "Do find T-3")):
        with use_cassette(cassette, mode, ignore=[r"re:T-\d"]):
            assert question[-3:] in loop(client, question)


@pytest.mark.parametrize("carrying", ["items", "words", "labelled", "chain"])
def test_a_chats_messages_keep_their_own_replies(cassette, client, server, carrying):
    numbers = iter(range(1, 4))
    server.respond = lambda received: response(n := next(numbers), [message(f"Reply {n}.", f"msg_{n}")])

    def chat(mode, carrying, text):
        items, link, answers = [], {}, []
        with use_cassette(cassette, mode):
            for _ in range(3):
                items.append({"role": "user", "content": text})
                reply = client.responses.create(model="m", input=items, **link)
                answers.append(reply.output_text)
                label = "Bot: " if carrying == "labelled" else ""
                said = {"role": "assistant", "content": label + reply.output_text}
                items += reply.output if carrying == "items" else [said]
                if carrying == "chain":
                    items, link = [], {"previous_response_id": reply.id}
        return answers

    assert chat("record", "items", "Go on.") == chat("accept", carrying, "More.") == chat("replay", carrying, "More.")


def test_a_secret_in_an_edited_request_is_neither_stored_nor_printed(cassette, client, recorded, capsys, monkeypatch):
    with use_cassette(cassette, "accept"):
        monkeypatch.setenv("SHOP_API_KEY", secret := "hunter2-0123456789")
        loop(client, instructions=f"Use {secret} and {KEY}.")
        monkeypatch.delenv("SHOP_API_KEY")
    for text in (cassette.read_text(), capsys.readouterr().out):
        assert "Use <redacted> and <redacted>." in text


def test_the_commands_show_staleness(cassette, client, recorded, tmp_path):
    (old := tmp_path / "old.json").write_bytes(recorded)
    with use_cassette(cassette, "accept"):
        loop(client, "B")
    assert [finding.rule for finding in check(load(cassette), deny=["stale-recording"])] == ["stale-recording"]
    assert "stale-recording (advice)" in run_command("check", cassette).out
    assert "stale        the reply was recorded for another request" in run_command("show", cassette).out
    assert "+ stale " in run_command("diff", old, cassette).out


def schema_with(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def formatted(**properties):
    return {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema_with(**properties)}}}


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
CALLS, ANSWER = [call(1), call(2)], [message('{"city": "Oslo"}')]
SEARCH = [{"type": "web_search_call", "id": "ws_1", "status": "completed"}, message("Oslo.")]
OTHER = TOOL | {"name": "cancel"}
NAMESPACE = {"type": "namespace", "name": "shop", "description": "The shop's tools.", "tools": [TOOL]}
REFUSED = {
    "renamed": (CALLS, {}, {"tools": [OTHER]}, "uses lookup, which is no longer offered"),
    "kind": (CALLS, {}, {"tools": [{"type": "custom", "name": "lookup"}]}, "is now a custom tool"),
    "namespace": (CALLS, {}, {"tools": [NAMESPACE]}, "now in another namespace"),
    "hosted": (SEARCH, {"tools": [{"type": "web_search"}]}, {}, "uses web_search, which is no longer"),
    "type": (CALLS, {}, {"tools": [TOOL | {"parameters": schema_with(order=NUMBER)}]}, "break `type`"),
    "required": (CALLS, {}, {"tools": [TOOL | {"parameters": schema_with(order=TEXT, n=TEXT)}]}, "break `required`"),
    "answer": (ANSWER, formatted(city=TEXT), formatted(city=NUMBER), "answer breaks `type`"),
    "prose": ([message("Oslo.")], {}, formatted(city=TEXT), "answer is not JSON"),
    "none": (CALLS, {}, {"tool_choice": "none"}, "`tool_choice` forbids"),
    "another": (CALLS, {}, {"tools": [TOOL, OTHER], "tool_choice": {"type": "function", "name": "cancel"}}, "forbids"),
    "allowed": (CALLS, {}, {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": []}}, "forbids"),
    "demanded": (ANSWER, {}, {"tool_choice": "required"}, "demands one"),
    "parallel": (CALLS, {}, {"parallel_tool_calls": False}, "2 calls, and `parallel_tool_calls`"),
    "stream": (ANSWER, {}, {"stream": True}, "`stream` has changed"),
    "background": (ANSWER, {}, {"extra_body": {"background": True}}, "`background` has changed"),
    "chain": (ANSWER, {}, {"previous_response_id": "resp_0"}, "no exchange that is left follows"),
}
FITTING = {
    "wider schema": (CALLS, {}, {"tools": [TOOL | {"parameters": schema_with(order={"type": ["string", "null"]})}]}),
    "always invalid": ([call(1, 5)], {}, {"instructions": "Be brief."}),
    "answer": (ANSWER, formatted(city=TEXT), formatted(city=TEXT | {"maxLength": 4})),
    "demanded": (CALLS, {}, {"tool_choice": "required"}),
    "named": (CALLS, {}, {"tool_choice": {"type": "function", "name": "lookup"}}),
    "none": (ANSWER, {}, {"tool_choice": "none", "tools": [OTHER]}),
    "one call": (CALLS[:1], {}, {"parallel_tool_calls": False}),
}


@pytest.fixture
def ask(cassette, client):
    def run(mode, request):
        with use_cassette(cassette, mode, allow=["unanswered-call"]):
            return client.responses.create(**{"model": "m", "input": "Hi.", "tools": [TOOL], **request})

    return run


@pytest.mark.parametrize(("output", "before", "after", "says"), REFUSED.values(), ids=REFUSED)
def test_a_reply_that_cannot_belong_is_refused(cassette, server, ask, capsys, output, before, after, says):
    server.respond = lambda received: response(1, output)
    ask("record", before)
    recorded = cassette.read_bytes()
    with pytest.raises(CassetteMismatch) as in_replay:
        ask("replay", after)
    assert "keep the old reply" not in str(in_replay.value)
    with pytest.raises(CassetteMismatch, match=f"Not accepted: .*{says}"):
        ask("accept", after)
    assert says in capsys.readouterr().out
    assert (cassette.read_bytes(), len(server.received)) == (recorded, 1)


@pytest.mark.parametrize(("output", "before", "after"), FITTING.values(), ids=FITTING)
def test_a_reply_that_still_fits_is_accepted(cassette, server, ask, output, before, after):
    server.respond = lambda received: response(1, output)
    assert ask("record", before).output == ask("accept", after).output
    assert stale_marks(cassette) == [True]


@pytest.mark.parametrize(
    "reply", [Send({"error": {"message": "No."}}, 400), response(1, []) | {"status": "failed"}], ids=["400", "failed"]
)
def test_an_error_is_never_given_to_another_request(cassette, client, server, reply):
    def run(mode, question):
        with use_cassette(cassette, mode), suppress(Exception):
            client.responses.create(model="m", input=question)

    server.respond = lambda received: reply
    run("record", "A")
    with pytest.raises(CassetteMismatch, match="the recorded reply is an error"):
        run("accept", "B")


@pytest.mark.parametrize(("questions", "is_a_tie"), [(["apple", "pear"], True), (["apple", "apple"], False)])
def test_a_tie_is_refused_unless_the_two_were_one_request(cassette, client, questions, is_a_tie):
    with use_cassette(cassette, "record"):
        for question in questions:
            loop(client, question)
    with suppress(CassetteMismatch), use_cassette(cassette, "accept"):
        loop(client, "plum")
    assert stale_marks(cassette) == ([False] * 4 if is_a_tie else [True] * 2)


def test_a_request_that_no_longer_follows_its_calls_is_refused(cassette, client, recorded):
    def start_again():
        reply = client.responses.create(model="gpt-5.5", input="B", tools=[TOOL])
        client.responses.create(model="gpt-5.5", input=outputs_for(reply.output)[0]["output"], tools=[TOOL])

    with pytest.raises(CassetteMismatch, match="follows the same calls"):
        with use_cassette(cassette, "accept", allow=["unanswered-call"]):
            start_again()


def test_other_http_must_match(cassette):
    with serving(lambda received: {"ok": True}) as service:
        with use_cassette(cassette, "record"):
            httpx.post(f"{service.origin}/notes", json={"text": "A"})
        with pytest.raises(CassetteMismatch, match="Not accepted: only a request"), use_cassette(cassette, "accept"):
            httpx.post(f"{service.origin}/notes", json={"text": "B"})
        assert len(service.received) == 1
