"""A secret that a tool returns stays out of the cassette, and still reaches the next handler in replay."""

import json
import re

import pytest
from loopback import TOOL, Send, call, events, frames, message, response

from callsheet import use_cassette

TOKENS = {"record": "Vq7Lm2Xc9Rt4Bn6Kd1Ws", "replay": "Hy3Fp8Zj5Ga0Ue2Tc7Ni"}
OUTPUTS = {
    "field": (lambda token: json.dumps({"session_token": token, "user": "kim"}), "{}"),
    "signed URL": (lambda token: f"Fetch https://a.invalid/f?sig={token}.", "https://a.invalid/f?sig={}"),
}


@pytest.mark.parametrize(("output_of", "argument"), OUTPUTS.values(), ids=OUTPUTS)
@pytest.mark.parametrize("stream", [False, True])
def test_the_next_handler_gets_todays(cassette, server, client, output_of, argument, stream):
    def respond(received):
        number = len(server.received)
        output = [call(1, "log in"), call(2, argument.format(TOKENS["record"])), message("Done")][number - 1]
        body = response(number, [output])
        return Send(frames(events(body))) if stream else body

    def app(token):
        items, orders = [{"role": "user", "content": "A"}], []
        while True:
            reply = client.responses.create(model="m", input=items, tools=[TOOL], stream=stream)
            if stream:
                *early, last = reply
                reply, text = last.response, "".join(event.delta for event in early if "arguments.delta" in event.type)
                assert text == getattr(reply.output[0], "arguments", "")
            if reply.output_text:
                return orders
            [made] = reply.output
            orders.append(json.loads(made.arguments)["order"])
            result = output_of(token) if len(orders) == 1 else str(token in orders[-1])
            items += [made, {"type": "function_call_output", "call_id": made.call_id, "output": result}]

    server.respond = respond
    for mode, token in TOKENS.items():
        with use_cassette(cassette, mode):
            assert app(token) == ["log in", argument.format(token)]
    assert not re.search("|".join(TOKENS.values()), cassette.read_text())


def test_an_older_cassette_that_kept_what_is_now_removed_still_replays(cassette, client, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKENS["record"])
    text = "Use {} at https://a.invalid/f?sig=" + TOKENS["replay"]
    exchange = {"exchange": 1, "method": "POST", "url": "http://127.0.0.1:9/v1/responses", "status": 200}
    exchange |= {
        "request": {"model": "m", "input": text.format("<redacted>")},
        "response": response(1, [message("Hi")]),
    }
    cassette.write_text(json.dumps({"callsheet": 1, "recorded_at": "2026-01-01T00:00:00Z", "exchanges": [exchange]}))
    with use_cassette(cassette):
        assert client.responses.create(model="m", input=text.format(TOKENS["record"])).output_text == "Hi"


def test_of_several_secrets_an_argument_gets_its_namesake(cassette, server, client):
    def app(token):
        output = json.dumps({"access_token": token, "refresh_token": token[::-1]})
        items = [call(1), {"type": "function_call_output", "call_id": "call_1", "output": output}]
        return json.loads(client.responses.create(model="m", input=items).output[0].arguments)

    arguments = json.dumps({"access_token": TOKENS["record"]})
    server.respond = lambda received: response(2, [call(2) | {"arguments": arguments}])
    for mode, token in TOKENS.items():
        with use_cassette(cassette, mode, allow=["unanswered-call"]):
            assert app(token) == {"access_token": token}
