"""Redaction leaves alone what is no secret, and so hides no change in it."""

import base64
import json
import random
import re

import httpx
import pytest
from loopback import TOOL, call, response
from redacting import SECRET, record_and_replay, send_output, stored_output

from callsheet import CassetteMismatch, use_cassette
from callsheet._exchange import RawExchange, Reply, Request
from callsheet._redaction.redactor import Redactor

DIGITS = re.compile(r"\d{3,}")
BYTES = random.Random(0).randbytes(30_000)
BASE64 = base64.b64encode(BYTES).decode()
COIN = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
UUID = "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c"

pytestmark = pytest.mark.usefixtures("plain_model")


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "https://news.invalid/sk-telecom-opens-its-2nd-data-centre-in-ulsan-5f3a9c0d1e2b",
        "Set it to postgresql://user:password@localhost/db or https://a.invalid/?api_key=YOUR_API_KEY.",
        "redis://app:${REDIS_PASSWORD}@cache, ssh://git@a.invalid, http://localhost:3000/@kim",
        "connect(password=password, token=self.token_v2_for_this_user, api_key=keys[0])",
        f"https://a.invalid/?pageToken={SECRET}&key=reports/{UUID}&reset_password=true",
        json.dumps({"next_token": SECRET, "pagination": {"token": SECRET}, "idempotency_key": SECRET}),
        json.dumps({"key": UUID, "token": "0x" + "a1B2" * 10, "public_key": SECRET, "signature": SECRET}),
        json.dumps({"password": "is too short (minimum is 8)", "secrets": ["orders-db-2"], "max_tokens": 4096}),
        json.dumps({"properties": {"password": {"type": "string", "description": "At least 8 characters."}}}),
        json.dumps({"prior_authorization": "PA-2026-0042", "token": "monthly-report-2026-q1"}),
        f"See https://a.invalid/doc?key={UUID} and https://a.invalid/p?code=SKU12AB34CD",
        json.dumps({"key": "aB3dE5fG7hI9jK1lM3nO", "token": COIN, "is_secret": "public1"}),
        json.dumps({"authorization": "approved-2024", "last_changed_password": "2024-01-01T10:00:00Z"}),
        str({"authorization": "approved-2024", "password": "auth.errors.too_weak", "secret": "{{vault.db1}}"}),
        f"<Key>{SECRET}</Key> <Password>required</Password> Primary key: {SECRET}",
        json.dumps({"columns": ["password", "address2"], "pwd": "shop-2026"}),
    ],
    ids=range(16),
)
def test_text(cassette, client, text):
    with use_cassette(cassette, "record"):
        send_output(client, text)
    assert stored_output(cassette) == text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("X-Partition-Key", UUID),
        ("Idempotency-Key", UUID),
        ("X-Author-Id", UUID),
        ("X-Tenant-Key", "acme-corp-eu-west-1"),
        ("X-Ms-Continuation-Token", SECRET),
        ("Cookie", f"cart={UUID}"),
        ("Cookie", "last_seen=INV-20260042"),
    ],
)
def test_an_id_that_is_in_a_header_too(cassette, server, header, value):
    server.respond = lambda received: {"id": value.rpartition("=")[2]}
    live, replayed = record_and_replay(cassette, lambda: httpx.get(server.origin, headers={header: value}).json())
    assert replayed == live


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/srv/shop-2026/current"),
        ("SSH_AUTH_SOCK", "/run/ssh-k3J9x2LmQ0/agent.41"),
        ("TLS_PRIVATE_KEY", "/etc/ssl/private/shop1"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "service-account.json"),
        ("MAX_TOKENS", "10000000"),
        ("CACHE_KEY", SECRET),
        ("QUEUE_KEY", "orders:pending:2026"),
        ("AWS_ACCESS_KEY_ID", "AKIA7MADE3UP9KEY2ID4"),
        ("STRIPE_PUBLISHABLE_KEY", SECRET),
        ("POSTGRES_PASSWORD", "postgres"),
        ("TOKEN_URL", "https://a.invalid/oauth2/token"),
        ("EMAIL_SIGNATURE", "Kind regards from the shop"),
    ],
)
def test_a_variable_that_only_sounds_secret(cassette, client, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with use_cassette(cassette, "record"):
        send_output(client, f"It is {value} now.")
    assert stored_output(cassette) == f"It is {value} now."


@pytest.mark.slow
@pytest.mark.parametrize("place", ["params", "data", "json"])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("key", "OPS-7", "OPS-8"), ("token", "ETH", "BTC"), ("appid", "440", "570"), ("page_token", SECRET, SECRET[::-1])],
)
def test_a_change_under_an_ambiguous_name_is_caught(cassette, server, place, name, old, new):
    with use_cassette(cassette, "record"):
        httpx.post(server.origin, **{place: {name: old}})
    with pytest.raises(CassetteMismatch, match=name), use_cassette(cassette):
        httpx.post(server.origin, **{place: {name: new}})


@pytest.mark.parametrize(
    "request_",
    [
        {"params": {"code": "SKU12AB34CD"}},
        {"json": {"pwd": "/srv/shop", "boarding_pass": "LH-401", "min_password": 8, "show_password": True}},
        {"json": {"last_changed_password": "2024-01-01T10:00:00Z"}},
        {"json": {"key": UUID, "file": {"key": UUID.replace("-", "")}}},
    ],
    ids=range(4),
)
def test_a_request_that_only_sounds_secret(cassette, server, request_):
    with use_cassette(cassette, "record"):
        httpx.post(server.origin, **request_)
    assert "<redacted>" not in cassette.read_text()


def test_a_tools_schema_and_its_arguments(cassette, server, client):
    schema = {"type": "object", "properties": {"password": {"type": "string", "default": "letmein123"}}}
    login = call(1) | {"arguments": '{"password": "letmein123"}'}
    server.respond = lambda received: response(1, [login], received.body)

    def app():
        client.chat.completions.create(model="m", messages=[], functions=[{"name": "login", "parameters": schema}])
        client.responses.create(model="m", input="Hi", tools=[TOOL | {"parameters": schema, "strict": False}])

    with use_cassette(cassette, "record", allow=["unanswered-call"]):
        app()
    assert "<redacted>" not in cassette.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        {"data": [{"embedding": "123456789012"}, {"embedding": [0.0123456, -1.5e-07]}]},
        {"attachment": BASE64, "web": base64.urlsafe_b64encode(BYTES).decode()},
        {"html": '<img src="data:image/gif;base64,R0lGOD12345678==">'},
        base64.encodebytes(BYTES[:28_500]),
        BYTES,
        b"%PDF-1.4\nxref\n0000000015 00000 n\n",
    ],
    ids=range(6),
)
def test_a_pattern_leaves_data_that_is_no_text(cassette, server, body):
    server.respond = lambda received: body
    live, replayed = record_and_replay(cassette, lambda: httpx.get(server.origin).content, redact=[DIGITS])
    assert replayed == live


def test_a_pattern_leaves_an_uploaded_file_and_cleans_the_field_beside_it(cassette, server):
    def upload(content):
        httpx.post(server.origin, data={"note": "PIN 4711"}, files={"f": content})

    record_and_replay(cassette, lambda: upload(b"\0 1234"), redact=[r"re:\b\d{4}\b"])
    with pytest.raises(CassetteMismatch), use_cassette(cassette, redact=[r"re:\b\d{4}\b"]):
        upload(b"\0 5678")
    assert "4711" not in cassette.read_text()


def test_a_pattern_leaves_the_apis_own_numbers(cassette, server, client):
    server.respond = lambda received: {"created": 1766000000, "data": []}
    _, image = record_and_replay(cassette, lambda: client.images.generate(prompt="A cat"), redact=[DIGITS])
    assert image.created == 1766000000


def test_a_pattern_still_takes_base64_that_it_matches_whole_and_digits_in_a_long_path(cassette, client):
    path = "https://a.invalid/" + "orders/" * 12
    with use_cassette(cassette, "record", redact=[re.compile(r"[\w+]{64}\b|\d{7}")]):
        send_output(client, f"{'aB' * 32} {path}1234567")
    assert stored_output(cassette) == f"<redacted> {path}<redacted>"


def test_a_pattern_leaves_encrypted_reasoning():
    body = {"object": "response", "output": [{"type": "reasoning", "encrypted_content": "gAAAA-1234_x"}]}
    [cleaned] = Redactor([DIGITS]).exchanges([RawExchange(Request("GET", "http://a.invalid"), Reply(200, body=body))])
    assert cleaned.reply.body == body


def test_the_messages_of_a_chat_are_copied_once():
    first = {"role": "user", "content": f"Open https://a.invalid/?token={SECRET}"}
    chat = [{"model": "m", "messages": [first] * turns} for turns in (1, 2)]
    exchanges = [RawExchange(Request("POST", "http://a.invalid/chat/completions", body), Reply()) for body in chat]
    one, two = (exchange.sent.fields["messages"] for exchange in Redactor().exchanges(exchanges))
    assert SECRET not in one[0]["content"]
    assert one[0] is two[0] is two[1]
