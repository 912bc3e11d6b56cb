"""No secret reaches a cassette or a report, and matching still works without them."""

import json
import re

import httpx
import pytest
import requests
from loopback import KEY, TOOL, Send, call, events, frames, loop, message, response, serving
from openai import OpenAI

from callsheet import CassetteMismatch, LoopViolation, use_cassette

SECRET = "s3cr3t-9f8e7d6c5b4a"


def stored(cassette):
    """The file, and the text that each stream in it spells."""
    text = cassette.read_text(encoding="utf-8")
    rows = [row for exchange in json.loads(text)["exchanges"] for row in exchange.get("events", ())]
    return text + "".join("".join(row["@each"]["delta"]) for row in rows if "@each" in row)


@pytest.mark.parametrize("stream", [False, True])
def test_the_key_is_removed_wherever_it_is_echoed(cassette, server, stream):
    def app(key):
        client = OpenAI(base_url=server.url, api_key=key, default_headers={"X-Gateway": SECRET}, organization="org-1")
        return loop(client, f"my key is {key}, ok?", stream=stream)

    with use_cassette(cassette, "record") as run:
        assert KEY in app(KEY)
    assert KEY in run.history.calls[0].output
    assert not re.search(f"{KEY}|{SECRET}|org-1|stainless|uthorization", stored(cassette))
    with use_cassette(cassette):
        assert "my key is <redacted>, ok?" in app("other")


@pytest.mark.slow
def test_a_stand_in_key_spoils_no_text(cassette, server):
    with use_cassette(cassette, "record"):
        loop(OpenAI(base_url=server.url, api_key="shipped"))
    assert "<redacted>" not in stored(cassette)


def test_only_listed_response_headers_are_stored(cassette, server):
    headers = {"set-cookie": SECRET, "openai-organization": SECRET, "X-Next-Page": "2", "link": f"</a?key={SECRET}>"}
    server.respond = lambda received: Send({}, headers=headers)
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, keep_headers=["x-next-page"]):
            reply = httpx.get(server.url)
    assert SECRET not in stored(cassette)
    assert (reply.headers["x-next-page"], reply.headers["link"]) == ("2", "</a?key=<redacted>>")


@pytest.mark.parametrize("stream", [False, True])
def test_secret_and_identity_fields(cassette, server, client, stream):
    def app(secret):
        mcp = {"type": "mcp", "server_label": "a", "authorization": secret, "headers": {"X": f"{secret}1"}}
        mcp["server_url"] = f"https://mcp.invalid/s/{secret}2/sse"
        policy = {"type": "allowlist", "domain_secrets": [{"domain": "a.invalid", "name": "N", "value": secret[:4]}]}
        tools = [mcp, {"type": "shell", "environment": {"type": "container_auto", "network_policy": policy}}]
        items = [
            {"role": "user", "content": "A"},
            {"type": "additional_tools", "tools": [mcp | {"authorization": secret[:5]}]},
        ]
        who = {"user": secret[:4], "metadata": {"customer": secret[:4]}}
        extra = {"safety_identifier": secret[:4], "prompt_cache_key": secret[:4]}
        reply = client.responses.create(model="m", input=items, tools=tools, stream=stream, extra_body=extra, **who)
        return list(reply)[-1].response if stream else reply

    def echo(received):
        body = response(1, [message("Done")], received.body)
        return Send(frames(events(body))) if stream else body

    server.respond = echo
    with use_cassette(cassette, "record"):
        app(SECRET)
    assert SECRET in server.received[0].content.decode()
    assert SECRET[:4] not in stored(cassette)
    with use_cassette(cassette):
        assert app("other").metadata == {"customer": "othe"}


HANDLER_REQUESTS = {
    "query": lambda url, key: requests.get(url, params={"q": "Tokyo", "appid": key}),
    "user info": lambda url, key: httpx.get(url.replace("//", f"//me:{key}@")),
    "header": lambda url, key: requests.get(url, headers={"X-Api-Key": key}),
    "json": lambda url, key: httpx.post(url, json={"api_key": key, "q": "Tokyo"}),
    "form": lambda url, key: requests.post(url, data={"client_secret": key, "scope": "a b"}),
    "multipart": lambda url, key: httpx.post(url, data={"api_key": key}, files={"f": b"\xff"}),
    "lookalike": lambda url, key: httpx.post(f"{url}/conversations", json={"api_key": key}),
    "path": lambda url, key: requests.get(f"{url}/bot{key}/send"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HANDLER_REQUESTS)
def test_a_handlers_own_key(cassette, monkeypatch, name):
    with serving(lambda received: {"echo": f"bad key {SECRET}", "access_token": "t0k3n-" + SECRET[::-1]}) as service:
        with monkeypatch.context() as patch, use_cassette(cassette, "record"):
            patch.setenv("BOT_TOKEN", SECRET if name == "path" else "")
            assert SECRET in HANDLER_REQUESTS[name](service.url, SECRET).text
        assert not re.search(f"{SECRET}|t0k3n", stored(cassette))
        with use_cassette(cassette):
            assert HANDLER_REQUESTS[name](service.url, "stand-in").json()["echo"] == "bad key <redacted>"


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "selector", ["input[*].output.email", "output:lookup.email", "$..email", "output:lookup", re.compile(r"\w+@집\.kr")]
)
def test_redact(cassette, client, selector, stream):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, redact=[selector]):
            answer = loop(
                client, handler=lambda order: json.dumps({"email": "kim@집.kr"}, ensure_ascii=False), stream=stream
            )
        assert ("kim@" in answer) == (mode == "record")
    assert "kim@" not in stored(cassette)


def test_a_pattern_finds_text_that_json_has_escaped(cassette, server, client):
    server.respond = lambda received: response(1, [message("Done")])
    items = [call(1), {"type": "function_call_output", "call_id": "call_1", "output": json.dumps({"name": "김철수"})}]
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, redact=[re.compile("김철수")]):
            client.responses.create(model="m", input=items)
    assert "uae40" not in stored(cassette)


def test_a_short_argument_is_redacted_in_the_reply_and_its_events_too(cassette, client):
    with use_cassette(cassette, "record", redact=["input[*].arguments.order", "input[0]", "output:lookup"]):
        loop(client, "Z9Z", handler=lambda order: "ok", stream=True)
    assert "Z9Z" not in stored(cassette)


def test_text_beside_a_redaction_still_has_to_match(cassette, client):
    options = {"redact": [re.compile(r"\d{4}")]}
    with use_cassette(cassette, "record", **options):
        loop(client, instructions="PIN 1234 only")
    with pytest.raises(CassetteMismatch) as caught, use_cassette(cassette, **options):
        loop(client, instructions="PIN 5678 and more only")
    assert '"PIN <redacted> and more only"' in str(caught.value)


def test_record_applies_a_new_redaction_to_a_matching_cassette(cassette, server, client):
    for redact in ([], ["instructions"]):
        with use_cassette(cassette, "record", redact=redact):
            loop(client, instructions="private")
    assert len(server.received) == 2
    assert "private" not in stored(cassette)


@pytest.mark.slow
@pytest.mark.parametrize("padding", [0, 45, 65])
def test_findings_hold_no_part_of_a_secret(project, padding):
    project.write(
        f"""
        from loopback import KEY

        @pytest.mark.callsheet
        def test_order():
            ask(handler=lambda order: "{{'" + "x" * {padding} + KEY + "': 1}}")
        """
    )
    for args in (["--callsheet-advice"], ["-o", "callsheet_deny=non-json-output"]):
        printed = project.run("--callsheet=rerecord", *args).stdout.str()
        assert "non-json-output: " in printed
        assert KEY[:5] not in printed


def test_reports_hold_no_secret(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client)
    with pytest.raises(CassetteMismatch) as mismatch, use_cassette(cassette):
        loop(client, "x" * 85 + KEY)
    with pytest.raises(LoopViolation) as violation, use_cassette(cassette, "rerecord"):
        client.responses.create(model="m", input=KEY, tools=[TOOL])
    assert KEY[:9] not in f"{mismatch.value}{violation.value}{violation.value.findings}"
    assert KEY not in stored(cassette.with_name("cassette.json.failed"))


def test_a_signed_url_in_a_message(cassette, client):
    for mode, key in (("record", SECRET), ("replay", "other")):
        image = {"type": "input_image", "image_url": f"https://me:{key}@a.invalid/a.png?sig={key}"}
        with use_cassette(cassette, mode):
            client.responses.create(model="m", input=[{"role": "user", "content": [image]}])
    assert SECRET not in stored(cassette)


def test_a_key_split_over_chat_completions_deltas(cassette, server, client):
    chunks = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in ("It is ", KEY[:9], KEY[9:])]
    server.respond = lambda received: Send(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks)
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            stream = client.chat.completions.create(model="m", messages=[], stream=True)
            text = "".join(chunk.choices[0].delta.content for chunk in stream)
    assert text == "It is <redacted>"


def test_ordinary_data_survives_redaction(cassette, server):
    server.respond = lambda received: {"ticket": "PROJ-1042", "project": 12345678, "card": 4111111111111111}
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, redact=[re.compile(r"\d{16}")]):
            reply = httpx.get(f"{server.url}?key=PROJ-1042", headers={"X-Project-Id": "12345678"})
    assert reply.json() == {"ticket": "PROJ-1042", "project": 12345678, "card": "<redacted>"}


def test_a_redacted_name_replays_and_hides_no_change_beside_it(cassette, client):
    def app(**more):
        customer = json.dumps({"name": "Some Customer", **more}, separators=(",", ":"))
        loop(client, "A", lambda order: customer, instructions="Greet Some Customer warmly.")

    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, redact=["output:lookup.name"]):
            app()
    assert "Some Customer" not in stored(cassette)
    with (
        pytest.raises(CassetteMismatch, match=r"output\.locked"),
        use_cassette(cassette, redact=["output:lookup.name"]),
    ):
        app(locked="yes")


def test_a_partial_recording_neither_stores_nor_sends_a_redacted_value(cassette, server, client):
    def app(question):
        email = httpx.get(server.origin).json()["email"]
        client.responses.create(model="m", input="Write to kim@a.invalid today.")
        client.responses.create(model="m", input=question.format(email))

    healthy = server.respond
    server.respond = lambda received: healthy(received) if received.content else {"email": "kim@a.invalid"}
    for question in ("First.", "Was kim@a.invalid right?"):
        with use_cassette(cassette, "record", redact=["email"]):
            app(question)
        assert "kim@" not in stored(cassette)
    with pytest.raises(CassetteMismatch, match="a redacted value"), use_cassette(cassette, "record", redact=["email"]):
        app("Is {} right?")
    assert len(server.received) == 4


def test_thousands_of_redacted_values_and_their_echoes_all_go(cassette, client):
    rows = json.dumps([{"email": f"user{number}@a.invalid"} for number in range(2000)])
    with use_cassette(cassette, "record", redact=["$..email"]):
        loop(client, handler=lambda order: rows)
    assert "@a.invalid" not in stored(cassette)
