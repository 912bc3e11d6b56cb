"""Where name and looks can't tell an id from a key, the rest of the block does."""

import json

import httpx
import pytest
from loopback import Send, call, response
from redacting import SECRET, record_and_replay, send_output

from callsheet import CassetteMismatch, use_cassette
from callsheet._exchange import RawExchange, Reply, Request
from callsheet._redaction.redactor import Redactor

ONE, TWO = "aB3dE5fG7hI9jK1lM3nO5pQ7", "zY3xW5vU7tS9rQ1pO3nM5lK7"
UUIDS = [f"{digit}f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c" for digit in "123"]
COIN = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
RECORDS = [{"key": ONE}, {"key": TWO}]

pytestmark = pytest.mark.usefixtures("plain_model")


@pytest.fixture
def http():
    with httpx.Client(verify=False) as client:  # Loading certificates takes longer than these tests.
        yield client


@pytest.mark.parametrize(
    "body",
    [{"results": RECORDS}, {"id": ONE, "token": ONE}, {"key": ONE, "order": {"parent_id": ONE}}, {"token": COIN}],
    ids=range(4),
)
def test_a_reply_shows_an_id(cassette, server, http, body):
    server.respond = lambda received: body
    _, replayed = record_and_replay(cassette, lambda: http.get(server.origin).json())
    assert replayed == body


@pytest.mark.parametrize(
    ("path", "body", "secret"),
    [
        ("/", {"api_keys": RECORDS}, ONE),
        ("/api-keys", RECORDS, ONE),
        ("/", [{"key": ONE}, {"key": ONE}], ONE),
        ("/", [{"token": ONE}, {"token": TWO}], ONE),
        ("/", [{"key": f"sk_live_{ONE}"}, {"key": f"sk_live_{TWO}"}], ONE),
        ("/", {"id": ONE, "token": ONE, "api_key": ONE}, ONE),
        ("/", {"session_id": ONE, "app_id": ONE, "token": ONE}, ONE),
        ("/", {"token": COIN, "expires_in": 60}, COIN),
        ("/", {"token": "z" + COIN[1:]}, COIN[1:]),
        ("/auth/login", {"token": COIN}, COIN),
    ],
    ids=range(10),
)
def test_a_reply_shows_no_id(cassette, server, http, path, body, secret):
    server.respond = lambda received: body
    record_and_replay(cassette, lambda: http.get(server.origin + path))
    assert secret not in cassette.read_text()


def test_a_listed_record_is_fetched_by_its_key_and_another_key_is_caught(cassette, server, http):
    server.respond = lambda received: RECORDS if received.path == "/" else {}

    def app(index):
        records = http.get(server.origin).json()
        http.get(f"{server.origin}/doc", params=records[index])

    record_and_replay(cassette, lambda: app(0))
    with pytest.raises(CassetteMismatch, match=f"(?s){ONE}.*{TWO}"), use_cassette(cassette):
        app(1)


def test_clearing_an_id_clears_no_other_suspect(cassette, server, http):
    server.respond = lambda received: {"results": RECORDS, "got": SECRET}
    _, replayed = record_and_replay(cassette, lambda: http.get(f"{server.origin}?token={SECRET}").json())
    assert replayed == {"results": RECORDS, "got": "<redacted>"}


@pytest.mark.parametrize("place", ["header", "variable", "redact"])
def test_no_sign_keeps_a_certain_secret(cassette, server, http, monkeypatch, place):
    server.respond = lambda received: RECORDS
    headers = {"X-Api-Key": ONE} if place == "header" else {}
    redact = ["?key"] if place == "redact" else []
    if place == "variable":
        monkeypatch.setenv("MAPS_KEY", ONE)
    with use_cassette(cassette, "record", redact=redact):
        http.get(f"{server.origin}?key={ONE}", headers=headers)
    assert ONE not in cassette.read_text()
    assert TWO in cassette.read_text()


def test_a_suspect_that_proves_secret_is_never_cleared():
    redactor = Redactor()
    redactor.url(f"http://a.invalid/?key={ONE}")
    redactor.learn_value(ONE)
    listing = RawExchange(Request("GET", "http://a.invalid"), Reply(200, raw=json.dumps(RECORDS).encode()))
    [cleaned] = redactor.exchanges([listing])
    assert cleaned.response == [{"key": "<redacted>"}, {"key": TWO}]


def test_what_a_request_calls_its_key_proves_nothing(cassette, server, http):
    record_and_replay(cassette, lambda: http.post(server.origin, json={"key": ONE, "account_id": ONE}))
    assert ONE not in cassette.read_text()


def test_keys_that_a_handler_passes_on_to_the_model_go(cassette, server, http, client):
    model = server.respond
    server.respond = lambda received: model(received) if received.content else RECORDS
    record_and_replay(cassette, lambda: send_output(client, http.get(f"{server.origin}/keys").text))
    assert ONE not in cassette.read_text()


@pytest.mark.parametrize(("tool", "stays"), [("list_orders", True), ("list_api_keys", False)])
def test_the_records_in_a_tools_output(cassette, client, tool, stays):
    output = {"type": "function_call_output", "call_id": "call_1", "output": json.dumps(RECORDS)}
    record_and_replay(cassette, lambda: client.responses.create(model="m", input=[call(1) | {"name": tool}, output]))
    assert (ONE in cassette.read_text()) == stays


@pytest.mark.parametrize(
    ("name", "value", "stays"), [("doc_id", ONE, True), ("key", UUIDS[0], True), ("key", ONE, False)]
)
def test_a_value_that_the_model_looks_up(cassette, server, http, client, name, value, stays):
    lookup = call(1) | {"arguments": json.dumps({name: value})}
    server.respond = lambda received: response(1, [lookup])
    with use_cassette(cassette, "record", allow=["unanswered-call"]):
        client.responses.create(model="m", input="Hi")
        server.respond = lambda received: {}
        http.get(f"{server.origin}/doc?key={value}")
    assert (value in cassette.read_text()) == stays


@pytest.mark.parametrize(
    ("requests", "stays"),
    [
        ([f"/doc?key={UUIDS[0]}", f"/doc?key={UUIDS[1]}"], True),
        ([f"/doc?key={UUIDS[0]}", f"/doc?key={UUIDS[0]}"], False),
        ([f"/doc?key={UUIDS[0]}", f"/map?key={UUIDS[1]}"], False),
        ([f"/doc?key={UUIDS[0]}", "/doc?key=wrong"], False),
        ([f"/doc?key={UUIDS[0]}", f"/doc?key={UUIDS[1]}&refused"], False),
        ([f"/doc?appid={UUIDS[0]}", f"/doc?appid={UUIDS[1]}"], False),
        ([f"/doc?key={ONE}", f"/doc?key={TWO}"], False),
        ([f"/doc?api_key={SECRET}&key={ONE}", f"/doc?api_key={SECRET}&key={TWO}"], True),
    ],
    ids=range(8),
)
def test_a_parameter_that_varies(cassette, server, http, requests, stays):
    server.respond = lambda received: Send({}, 401 if len(server.received) == 2 and "refused" in requests[1] else 200)
    record_and_replay(cassette, lambda: [http.get(server.origin + path) for path in requests])
    first_value = requests[0].rpartition("=")[2]
    assert (first_value in cassette.read_text()) == stays
    assert SECRET not in cassette.read_text()


@pytest.mark.parametrize(("place", "headers"), [("params", {"Authorization": f"Bearer {SECRET}"}), ("json", {})])
def test_a_change_in_a_long_key_that_varies_is_caught(cassette, server, http, place, headers):
    def app(*keys):
        for key in keys:
            http.post(server.origin, headers=headers, **{place: {"key": key}})

    record_and_replay(cassette, lambda: app(ONE, TWO))
    with pytest.raises(CassetteMismatch, match=TWO), use_cassette(cassette):
        app(ONE, TWO[::-1])
