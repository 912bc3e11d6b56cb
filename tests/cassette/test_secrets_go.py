"""Each kind of secret leaves the cassette, which replays with the same secret and with a stand-in."""

import base64
import html
import json
import re
from urllib.parse import quote

import httpx
import pytest
import requests
from loopback import Send, message, response
from redacting import OTHER, SECRET, record_and_replay, send_output, stored_output

from callsheet import CassetteMismatch, use_cassette
from callsheet._exchange import RawExchange, Reply, Request
from callsheet._redaction.redactor import Redactor
from callsheet._redaction.secrets import may_name_secret

PEM = f"-----BEGIN RSA PRIVATE KEY-----\nMIIB{SECRET}\nq1w2e3r4t5y6u7i8\n-----END RSA PRIVATE KEY-----"

pytestmark = pytest.mark.usefixtures("plain_model")


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "no route to amqps://worker:$@mq.invalid:5671/jobs, giving up",
        "redis://:$@cache.invalid,redis://:$@spare.invalid",
        "smtp://kim@a.invalid:$@mail.invalid",
        "cloning https://$@git.invalid/a.git",
        "GET https://a.invalid/v2?q=1&apiKey=$&page=2 failed.",
        "(see https://a.invalid/f?X-Amz-Signature=$).",
        "https://a.invalid/cb#state=1&id_token=$",
        '<a href="/f?q=1&amp;token=$">',
        "https://a.invalid/login?next=https://b.invalid/?key=$",
        "Server=db;User Id=app;Password=$;Encrypt=true",
        "host=db user=app password=$ sslmode=require",
        "sent Authorization: Bearer $",
        "{'user': 'kim', 'api_key': '$'}",
        "<SessionToken>$</SessionToken>",
        '{"link": "https:\\/\\/a.invalid\\/?a=1\\u0026sig=$",  "n": 1.50}',
        '{"account": {"refreshToken": "$"}}',
        "https://a.invalid/in?next=https%3A%2F%2Fb.invalid%2F%3Faccess_token%3D$%26page%3D2",
        "user:       kim\npassword:   $",
        "authorization: bearer $",
        "Your API key: $",
        '{"headers": [["accept", "*/*"], ["x-api-key", "$"]]}',
        '{"Name": "DB_PASSWORD", "Value": "$"}',
        '{"secret_key_base": "$"}',
        '{"body": "{\\"client_secret\\": \\"$\\"}"}',
    ],
)
def test_in_a_tools_output(cassette, client, text):
    with use_cassette(cassette, "record"):
        send_output(client, text.replace("$", SECRET))
    expected = text.replace("$", "<redacted>").replace("\\/", "/").replace("\\u0026", "&")
    assert stored_output(cassette) == expected
    for secret in (SECRET, OTHER):
        with use_cassette(cassette):
            send_output(client, text.replace("$", secret))


@pytest.mark.parametrize("password", ["hunter", "p@ss", "a/b#c?d", "it's"])
def test_a_password_in_a_url_goes_whatever_it_looks_like(cassette, client, password):
    record_and_replay(cassette, lambda: send_output(client, f"mysql://app:{password}@db.invalid/shop, hunter"))
    assert stored_output(cassette) == "mysql://app:<redacted>@db.invalid/shop, hunter"


def test_a_private_key_goes_by_its_shape(cassette, client):
    record_and_replay(cassette, lambda: send_output(client, f"Read:\n{PEM}\nDone."))
    assert stored_output(cassette) == "Read:\n<redacted>\nDone."


def test_in_a_chats_tool_message(cassette, client):
    for mode, secret in (("record", SECRET), ("replay", SECRET), ("replay", OTHER)):
        result = {
            "role": "tool",
            "tool_call_id": "1",
            "content": json.dumps({"token": secret, "password": "a b c 1234"}),
        }
        with use_cassette(cassette, mode):
            client.chat.completions.create(model="m", messages=[result])
    assert SECRET not in cassette.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        '{ "data": [ {"authToken": "$", "price": 1.10} ] }',
        '{"secret": {"value": "$", "expires_at": 1}}',
        '{"properties": {"adminPassword": "$"}, "errors": {"password": "Weak, try again!"}}',
        '{"api_keys": ["$"]}',
        '{"env": [{"name": "DB_PASSWORD", "value": "$"}]}',
        '{"SecretAccessKey": "$"}',
        '{"key": "$"}',
        '\ufeff{"jwt": "$"}',
        '{"n": 1}\n{"token": "$"}\n',
        "oauth_token=$&oauth_callback_confirmed=true\r\n",
        'id: 1\r\ndata: {"access_token": "$"}\r\n\r\n',
        "user: kim\npassword: $\n",
    ],
)
def test_in_a_reply_and_nothing_else_changes(cassette, server, body):
    server.respond = lambda received: body.replace("$", SECRET).encode()
    _, replayed = record_and_replay(cassette, lambda: httpx.get(server.origin).content.decode())
    assert replayed == body.replace("$", "<redacted>")


REQUESTS = {
    "nested": lambda key: {"json": {"auth": {"user": "kim", "pass": key}}},
    "wrapped": lambda key: {"json": [{"password": {"new": key}}]},
    "form with brackets": lambda key: {"data": {"user[password]": key}},
    "json in a form": lambda key: {"data": {"payload": json.dumps({"token": key})}},
    "url in a parameter": lambda key: {"params": {"next": f"https://a.invalid/?access_token={key}"}},
    "multipart": lambda key: {"data": {"token": key}, "files": {"f": b"\0\xff"}},
    "token exchange": lambda key: {"json": {"subject_token": key, "subject_token_type": "jwt"}},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REQUESTS)
def test_in_a_request(cassette, server, name):
    server.respond = lambda received: {"refused": SECRET}
    for mode, key in (("record", SECRET), ("replay", SECRET), ("replay", OTHER)):
        with use_cassette(cassette, mode):
            reply = httpx.post(server.origin, **REQUESTS[name](key))
    assert reply.json() == {"refused": "<redacted>"}
    assert SECRET not in cassette.read_text()


HEX = "9f86d081884c7d659a2feaa0c55ad015"
PASSWORDS = {
    "pass": (lambda word: {"json": {"user": "kim", "pass": word}}, "hunter"),
    "pwd": (lambda word: {"json": {"login": {"userPwd": word}}}, "hunter"),
    "a number": (lambda word: {"json": {"password": word}}, 84721936),
    "confirmation": (lambda word: {"json": {"password": word, "password_confirmation": word}}, "hunter"),
    "XML": (lambda word: {"content": f"<a><Password>{word}</Password></a>"}, "hunter22"),
    "SOAP": (lambda word: {"content": f'<s:Password Type="text">\n  {word}\n</s:Password>'}, "hunter;22"),
    "GraphQL": (lambda word: {"json": {"query": f'mutation {{ login(password: "{word}") }}'}}, "hunter#22"),
    "a key in hex": (lambda word: {"json": {"key": word, "q": "Oslo"}}, HEX),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PASSWORDS)
def test_a_plain_password_in_a_request(cassette, server, name):
    request, password = PASSWORDS[name]
    for mode, word in (("record", password), ("replay", password), ("replay", OTHER)):
        with use_cassette(cassette, mode):
            httpx.post(server.origin, **request(word))
    assert str(password)[:6] not in cassette.read_text()


DIGEST_CLIENTS = {
    "httpx": lambda url: httpx.get(url, auth=httpx.DigestAuth("kim", SECRET)),
    "requests": lambda url: requests.get(url, auth=requests.auth.HTTPDigestAuth("kim", SECRET)),
}


@pytest.mark.parametrize("name", DIGEST_CLIENTS)
def test_digest_auth_keeps_its_challenge_and_loses_its_response(cassette, server, name):
    challenge = f'Digest realm="shop", nonce="{HEX}", opaque="{HEX[::-1]}", qop="auth"'

    def respond(received):
        if "authorization" not in received.headers:
            return Send({}, 401, {"www-authenticate": challenge})
        return {"got": re.search(r'response="(\w+)', received.headers["authorization"])[1]}

    server.respond = respond
    _, replayed = record_and_replay(cassette, lambda: DIGEST_CLIENTS[name](f"{server.origin}/orders"))
    assert replayed.history[0].headers["www-authenticate"] == challenge
    assert replayed.json() == {"got": "<redacted>"}


def test_in_the_location_of_a_redirect_that_is_followed(cassette, server):
    target = f"/in?code={SECRET}#access_token={SECRET[::-1]}"
    server.respond = lambda received: Send(b"", 302, {"location": target}) if received.path == "/" else {"ok": True}
    _, reply = record_and_replay(cassette, lambda: httpx.get(server.origin, follow_redirects=True))
    assert reply.history[0].headers["location"] == "/in?code=<redacted>#access_token=<redacted>"
    assert reply.json() == {"ok": True}


def test_a_workloads_identity_as_a_whole_body(cassette, server):
    server.respond = lambda received: f"eyJhbGciOiJub25lIn0.{SECRET}.c2ln\n".encode()
    assert record_and_replay(cassette, lambda: httpx.get(server.origin).text)[1] == "<redacted>"


@pytest.mark.slow
@pytest.mark.parametrize("auth", [("kimberly", SECRET), (SECRET, ""), (SECRET, "X"), ("kimberly", f"{SECRET}:é")])
def test_echoes_of_basic_auth(cassette, server, auth):
    def echo(received):
        encoded = received.headers["authorization"].removeprefix("Basic ")
        return {"got": encoded, "decoded": base64.b64decode(encoded).decode()}

    server.respond = echo
    _, replayed = record_and_replay(cassette, lambda: httpx.get(server.origin, auth=auth).json())
    decoded = ":".join("<redacted>" if SECRET in part else part for part in auth)
    assert replayed == {"got": "<redacted>", "decoded": decoded}


@pytest.mark.slow
@pytest.mark.parametrize(
    "headers",
    [
        {"Cookie": f"theme=dark; PHPSESSID={SECRET}"},
        {"Ocp-Apim-Subscription-Key": SECRET},
        {"X-RapidAPI-Key": SECRET},
        {"Authorization": f"SSWS {SECRET}"},
        {"Referer": f"https://a.invalid/?token={SECRET}"},
    ],
)
def test_echoes_of_a_header(cassette, server, headers):
    server.respond = lambda received: {"got": SECRET}
    assert record_and_replay(cassette, lambda: httpx.get(server.origin, headers=headers).json())[1] == {
        "got": "<redacted>"
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "echo"),
    [
        ("MAPS_KEY", SECRET, SECRET),
        ("SHOP_TOKEN", f'"{SECRET}"', SECRET),
        ("SHOP_TOKEN", f"'{SECRET}'\n", SECRET),
        ("PGPASSWORD", "tiger-1987", "tiger-1987"),
        ("MYSQL_PWD", "Tr@ub!dor", "Tr@ub!dor"),
        ("GITHUB_PAT", SECRET, SECRET),
        ("SECRET_KEY_BASE", SECRET, SECRET),
        ("API_KEYS", f"{SECRET},{SECRET[::-1]}", SECRET),
        ("MAIL_PASS", "wxyz qrst mnop ijkl", "wxyz qrst mnop ijkl"),
        ("SIGNING_KEY", PEM, f"MIIB{SECRET}"),
        ("AWS_SECRET_ACCESS_KEY", f"/{SECRET}+ABCDEFG", quote(f"/{SECRET}+ABCDEFG", safe="")),
        ("DATABASE_URL", f"postgres://app:{SECRET}%21@db.invalid/shop", f"{SECRET}!"),
        ("SENTRY_DSN", f"https://{SECRET}@sentry.invalid/1", SECRET),
        ("STORAGE", f"AccountName=shop;AccountKey={SECRET}==;Suffix=a", f"{SECRET}=="),
        ("SERVICE_ACCOUNT", json.dumps({"private_key": SECRET, "project": "shop"}), SECRET),
        ("SLACK_WEBHOOK_URL", f"https://hooks.invalid/services/T1/B2/{SECRET}", SECRET),
    ],
    ids=range(16),
)
def test_echoes_of_a_variable(cassette, client, monkeypatch, name, value, echo):
    monkeypatch.setenv(name, value)
    record_and_replay(cassette, lambda: send_output(client, f"The shop refused {echo} today."))
    assert stored_output(cassette) == "The shop refused <redacted> today."
    monkeypatch.delenv(name)
    with use_cassette(cassette):
        send_output(client, f"The shop refused {OTHER} today.")


def test_an_echo_of_a_cookie_that_the_server_sets(cassette, server):
    server.respond = lambda received: Send({"got": SECRET}, headers={"set-cookie": f"sid={SECRET}; Path=/"})
    _, replayed = record_and_replay(cassette, lambda: httpx.get(server.origin).json())
    assert replayed == {"got": "<redacted>"}


@pytest.mark.parametrize("others", [0, 100])
def test_a_secret_that_holds_a_shorter_one_goes_whole(others):
    redactor = Redactor()
    for secret in (SECRET[:10], SECRET[4:14], SECRET, *(f"another-{number}" for number in range(others))):
        redactor.learn_value(secret)
    assert redactor.text(f"got {SECRET} and {SECRET[:10]}") == "got <redacted> and <redacted>"


@pytest.mark.parametrize(
    ("headers", "echo"),
    [
        ({"cookie": f"sid=s%3A{SECRET}"}, f"s:{SECRET}"),
        ({"openai-project": f"proj_{SECRET}"}, f"proj_{SECRET}"),
        ({"authorization": "Basic " + base64.b64encode("kim:pässword1".encode("latin-1")).decode()}, "pässword1"),
        ({"x-api-key": f"{SECRET}&<"}, html.escape(f"{SECRET}&<")),
    ],
    ids=["cookie", "project", "latin-1", "html"],
)
def test_a_headers_secret_in_another_spelling(headers, echo):
    redactor = Redactor()
    redactor.learn("http://a.invalid", headers)
    assert redactor.text(f"got {echo}") == "got <redacted>"


def test_an_echo_goes_from_six_characters():
    redactor = Redactor()
    redactor.learn_value("Olsen")
    redactor.learn_value("Hansen")
    assert redactor.text("Olsen and Hansen") == "Olsen and <redacted>"


def cleaned(*replies, url="http://a.invalid", redact=()):
    return Redactor(redact).exchanges(RawExchange(Request("GET", url), reply) for reply in replies)


def test_echoes_in_the_words_of_an_error():
    refused, failed = cleaned(
        Reply(401, reason=f"Bad {SECRET}"),
        Reply(error="ConnectError", error_text=f"No route for {SECRET}"),
        url=f"http://a.invalid/?api_key={SECRET}",
    )
    assert refused.reply.reason == "Bad <redacted>"
    assert failed.reply.error_text == "No route for <redacted>"


def test_an_echo_goes_though_a_late_reply_reveals_the_secret():
    early, _ = cleaned(Reply(200, raw=SECRET.encode()), Reply(200, raw=json.dumps({"api_key": SECRET}).encode()))
    assert early.reply.raw == b"<redacted>"


@pytest.mark.parametrize(("selector", "stored"), [("$..phone", "<redacted>"), ("*.phone", "555")])
def test_a_parameter_is_selected_by_any_depth_but_not_by_a_wildcard(selector, stored):
    [exchange] = cleaned(Reply(200), url="http://a.invalid/?phone=555", redact=[selector])
    assert exchange.url == f"http://a.invalid/?phone={stored}"


def test_openais_host_means_identity_fields_whoever_sends_them():
    requests_ = [
        Request("POST", f"https://{host}/v1/videos", {"user": "kim"}) for host in ("api.openai.com", "a.invalid")
    ]
    exchanges = Redactor().exchanges(RawExchange(request, Reply()) for request in requests_)
    assert [exchange.sent.fields["user"] for exchange in exchanges] == ["<redacted>", "kim"]


def test_secrets_that_overlap_leave_no_part(cassette, client, monkeypatch):
    monkeypatch.setenv("A_TOKEN", SECRET[:16])
    monkeypatch.setenv("B_TOKEN", SECRET[6:])
    record_and_replay(cassette, lambda: send_output(client, f"got {SECRET}."))
    assert stored_output(cassette) == "got <redacted>."


def test_a_selected_output_goes_where_it_is_echoed_as_json(cassette, server, client):
    server.respond = lambda received: response(1, [message('{"name": "Kim"}')])
    record_and_replay(cassette, lambda: send_output(client, '{"name": "Kim"}'), redact=["output:lookup"])
    assert "Kim" not in cassette.read_text()


def test_a_report_shows_a_url_without_its_secret(cassette, client):
    with pytest.raises(CassetteMismatch) as caught, use_cassette(cassette):
        client.responses.create(model="m", input=f"Open ftp://kim:{SECRET}@a.invalid")
    assert "Open ftp://kim:<redacted>@a.invalid" in str(caught.value)


@pytest.mark.parametrize("option", ["redact", "ignore"])
def test_a_pattern_spelt_as_in_an_ini_file(cassette, client, option):
    for mode, account in (("record", "acct_11"), ("replay", "acct_22")):
        with use_cassette(cassette, mode, **{option: [r"re:acct_\d+"]}):
            send_output(client, f"{account} is open")
    assert stored_output(cassette) == {"redact": "<redacted> is open", "ignore": "acct_11 is open"}[option]


@pytest.mark.parametrize(
    ("selector", "complaint"), [("re:(", r"'\(' is not a regular"), ("re:", "'re:' has no regular")]
)
def test_a_bad_pattern_is_refused(cassette, selector, complaint):
    with pytest.raises(ValueError, match=f"redact: {complaint}"), use_cassette(cassette, redact=[selector]):
        pass


def test_a_pattern_may_span_json_or_lie_under_url_escapes(cassette, server):
    server.respond = lambda received: {"pin": "4711", "n": 4711}
    redact = [re.compile(r'(?<="pin": ")\d+'), re.compile(r"\w+@a\.invalid")]
    _, replayed = record_and_replay(
        cassette, lambda: httpx.post(server.origin, data={"to": "kim@a.invalid"}).json(), redact=redact
    )
    assert replayed == {"pin": "<redacted>", "n": 4711}
    assert "kim" not in cassette.read_text()


def test_which_names_may_hold_a_secret():
    names = ["appid", "key", "X-Amz-Signature", "user[password]", "q", "pageToken", "author"]
    assert list(filter(may_name_secret, names)) == names[:4]
