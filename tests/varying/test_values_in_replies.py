"""Today's values reach the app through every kind of reply, and stay bound when a cassette is written again."""

import json
import re
import tempfile
from datetime import date, datetime
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import httpx
import pytest
import time_machine
from loopback import TOOL, Send, call, loop, message, model, response, serving

from callsheet import CassetteMismatch, use_cassette

DAYS = {"record": datetime(2026, 3, 2, 12), "replay": datetime(2027, 5, 21, 12)}


def test_a_streams_deltas_add_up_to_todays_text(cassette, client):
    for mode, moment in DAYS.items():
        with time_machine.travel(moment), use_cassette(cassette, mode):
            question = f"{date.today():%B %d} {uuid4()} end"
            for tools in ([], [TOOL]):
                events = list(client.responses.create(model="m", input=question, tools=tools, stream=True))
                joined = "".join(event.delta for event in events if event.type.endswith(".delta"))
                assert joined == (json.dumps({"order": question}) if tools else f"Answer: {question}")
                assert question in events[-2].item.model_dump_json()
            outputs = [{"type": "function_call_output", "call_id": "call_2", "output": "done"}]
            client.responses.create(model="m", input=[{"role": "user", "content": question}, events[-2].item, *outputs])


def test_the_servers_ids_stay_and_echoed_metadata_follows(cassette, client, server):
    def respond(received):
        name = received.body["metadata"]["id"]
        return response(name, [message("Done.", f"msg_{name}")], received.body)

    server.respond = respond
    names = {mode: str(uuid4()) for mode in DAYS}
    for mode, name in names.items():
        with use_cassette(cassette, mode):
            reply = client.responses.create(model="m", input="Hi.", metadata={"id": name})
        assert (reply.id, reply.output[0].id) == (f"resp_{names['record']}", f"msg_{names['record']}")
        assert reply.metadata == {"id": name}


def test_a_date_that_the_model_respells_is_todays(cassette, client, server):
    answers = iter([[call(1, "2026-03-02"), call(2, "2026-03-02T09:00:00"), call(3, "2026-03-03")], [message("Done.")]])
    server.respond = lambda received: response(1, next(answers))
    for mode, moment in DAYS.items():
        asked_for = []
        with time_machine.travel(moment), use_cassette(cassette, mode):
            loop(client, f"It is {datetime.now():%B %d, %Y at %H:%M}.", lambda order: asked_for.append(order) or "ok")  # noqa: B023
    assert asked_for == ["2027-05-21", "2027-05-21T09:00:00", "2026-03-03"]


@pytest.mark.parametrize(
    ("said", "due"),
    [
        ("2026-03-02T12:00:00Z", "2027-05-21T15:30:00Z"),
        ("Monday, 2026-03-02", "Friday, 2027-05-21"),
        ("Monday, March 9, 2026", "Monday, March 9, 2026"),
        ("ORD-2026-0042 of 2026", "ORD-2026-0042 of 2027"),
    ],
)
def test_only_what_the_model_took_from_a_reading_is_replaced(cassette, client, server, said, due):
    server.respond = lambda received: response(1, [message(said)])
    for mode, moment in (("record", DAYS["record"]), ("replay", datetime(2027, 5, 21, 15, 30))):
        with time_machine.travel(moment.replace(microsecond=5)), use_cassette(cassette, mode):
            answer = loop(client, f"{datetime.now():%A; %Y; %FT%T.%f}")
    assert answer == due


def test_the_model_may_repeat_only_a_files_name(cassette, client, server):
    server.respond = lambda received: response(1, [message(Path(received.body["input"][0]["content"]).name)])
    for mode in DAYS:
        with tempfile.NamedTemporaryFile(suffix=".txt") as file, use_cassette(cassette, mode):
            assert loop(client, file.name) == Path(file.name).name


def test_accept_keeps_a_date_bound_when_its_format_is_edited(cassette, client):
    for (mode, moment), layout in zip(DAYS.items(), ("%F", "%B %d, %Y"), strict=True):
        with time_machine.travel(moment), use_cassette(cassette, mode.replace("replay", "accept")) as run:
            loop(client, date.today().strftime(layout))
    assert run.history.calls[0].arguments == {"order": "2027-05-21"}


def test_values_are_replaced_all_at_once(cassette, client):
    for mode, day in (("record", 2), ("replay", 3)):
        with time_machine.travel(datetime(2026, 3, day, 12)), use_cassette(cassette, mode):
            question = f"From 2026-03-0{day} to 2026-03-0{day + 1}"
            assert question in loop(client, question)


def test_a_handlers_own_http_is_bound_both_ways(cassette):
    def echo(received):
        return Send({"id": received.path[7:43], **received.body}, 201, {"location": received.path})

    with serving(echo) as service:
        for mode, moment in DAYS.items():
            name = str(uuid4())
            with time_machine.travel(moment), use_cassette(cassette, mode):
                body = {"at": int(datetime.now().timestamp()), name: str(date.today())}
                reply = httpx.put(
                    f"{service.origin}/notes/{name}/{quote(f'{datetime.now():%FT%R}')}?day={date.today()}", json=body
                )
            assert reply.json() == {"id": name, **body}
            assert name in reply.headers["location"]
        assert len(service.received) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_chat_completions_are_bound_too(cassette, client, server, stream):
    def respond(received):
        text = received.body["messages"][0]["content"]
        if not stream:
            return {"id": f"chat-{text}", "choices": [{"index": 0, "message": {"content": text}}]}
        chunks = ({"id": f"chat-{text}", "choices": [{"index": 0, "delta": {"content": each}}]} for each in text)
        return Send(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks)

    server.respond = respond
    names = {mode: str(uuid4()) for mode in DAYS}
    for mode, name in names.items():
        with use_cassette(cassette, mode):
            reply = client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": name}], stream=stream
            )
            parts = list(reply) if stream else [reply]
        choices = [part.choices[0] for part in parts]
        assert "".join((each.delta if stream else each.message).content for each in choices) == name
        assert parts[0].id == f"chat-{names['record']}"


@pytest.mark.parametrize(("version", "asked_for"), [(3, "T-22"), (2, "T-22"), (1, "T-1")])
def test_a_pattern_acts_on_replies_unless_the_format_is_1(cassette, client, version, asked_for):
    with use_cassette(cassette, "record"):
        loop(client, "T-1")
    cassette.write_text(cassette.read_text().replace('"callsheet": 3', f'"callsheet": {version}'))
    with use_cassette(cassette, ignore=[re.compile(r"T-\d+")]) as run:
        loop(client, "T-22")
    assert run.history.calls[0].arguments == {"order": asked_for}


def ask(client, **request):
    name = f"{date.today()} {uuid4()}"
    assert name in loop(client, name, **request)


@pytest.mark.parametrize("mode", ["record", "accept"])
def test_a_bound_value_costs_no_recording_and_makes_nothing_stale(cassette, client, server, mode):
    with time_machine.travel(DAYS["record"]), use_cassette(cassette, "record"):
        ask(client)
    before = cassette.read_bytes()
    with time_machine.travel(DAYS["replay"]), use_cassette(cassette, mode):
        ask(client)
    assert (cassette.read_bytes(), len(server.received)) == (before, 2)


@pytest.mark.parametrize(
    ("mode", "recorded", "edited"),
    [
        ("record", [{}], [{}, {"top_p": 1}]),
        ("record", [{}, {"top_p": 1}], [{"top_p": 1}]),
        ("accept", [{}, {"top_p": 1}], [{"top_p": 1}]),
        ("accept", [{}], [{"instructions": "Be brief."}]),
    ],
    ids=["goes live", "record drops", "accept drops", "accepted"],
)
def test_a_value_stays_bound_when_the_cassette_is_written_again(cassette, client, server, mode, recorded, edited):
    def run(year, mode, requests):
        with time_machine.travel(datetime(year, 3, 2, 12)), use_cassette(cassette, mode):
            for request in requests:
                ask(client, **request)

    run(2026, "record", recorded)
    for digits in json.loads(cassette.read_text())["made"]["uuid"]:  # As if another process had made them.
        cassette.write_text(cassette.read_text().replace(digits[:8], digits[:8][::-1]))
    before = cassette.read_bytes()
    run(2027, mode, edited)
    assert cassette.read_bytes() != before
    assert len(json.loads(cassette.read_text())["made"]["uuid"]) == len(edited)
    run(2028, "replay", edited)


def test_accept_binds_a_value_that_an_edit_has_moved(cassette, client, server):
    def run(mode, *opening):
        name = str(uuid4())
        with use_cassette(cassette, mode, allow=["unanswered-call"]):
            content = [{"type": "input_text", "text": name}] if opening else name
            reply = client.responses.create(
                model="m", tools=[TOOL], input=[*opening, {"role": "user", "content": content}]
            )
        assert name in reply.output[0].arguments

    server.respond = model()
    run("record")
    with pytest.raises(CassetteMismatch):
        run("replay", {"role": "developer", "content": "Be brief."})
    run("accept", {"role": "developer", "content": "Be brief."})
    run("replay", {"role": "developer", "content": "Be brief."})
