"""Where `strict` is left out, the simulated server and the rules agree on whether a schema can be strict."""

from copy import deepcopy
from urllib.parse import urlsplit

import pytest
from openai import OpenAI
from rules.made_up import BASE, tool, without
from shared_data import conversations, needs_shared

from callsheet import History, check_tools, simulate
from callsheet._rules.tools.strict import as_served, is_strict

TEXT = {"type": "string"}


def as_the_server_takes_it(definition):
    with simulate(["Hello."]), OpenAI(base_url=BASE, api_key="none") as client:
        [echoed] = client.responses.create(model="gpt-5.5", input="Hi.", tools=[without(definition, "strict")]).tools
    return echoed


@pytest.mark.parametrize(
    ("schema", "can_be_strict"),
    [
        (TEXT, True),
        (TEXT | {"format": "date"}, True),
        (TEXT | {"format": "uri"}, False),
        ({"type": ["integer", "null"], "format": "uint8"}, True),
        ({"oneOf": [TEXT]}, False),
        ({"type": "array"}, False),
        ({"type": "object", "additionalProperties": True}, False),
        ({"type": "object", "additionalProperties": {}}, False),
        ({"enum": list(range(1000))}, True),
        ({"enum": list(range(1001))}, False),
    ],
)
def test_the_server_makes_strict_what_the_rules_would_accept(schema, can_be_strict):
    definition = tool(properties={"where": schema})
    assert (check_tools([definition]) == []) is can_be_strict
    assert as_the_server_takes_it(definition).strict is can_be_strict


def test_the_server_closes_objects_and_requires_their_properties():
    definition = tool(parameters={"type": "object", "properties": {"where": TEXT}})
    assert [finding.rule for finding in check_tools([definition])] == ["invalid-strict-schema"]
    assert as_the_server_takes_it(definition).strict is True


def test_every_object_is_served_closed_and_whole_and_the_argument_is_left_alone():
    loose = {"type": "object", "properties": {"a": TEXT, "b": TEXT}, "required": ["b", "gone"]}
    closed = loose | {"required": ["b", "a"], "additionalProperties": False}

    def around(inner):
        properties = {"one": inner, "many": {"type": "array", "items": inner}, "maybe": {"anyOf": [inner, TEXT]}}
        return {"type": "object", "properties": properties, "$defs": {"Inner": inner}}

    sent = around(loose)
    before = deepcopy(sent)
    assert as_served(sent) == around(closed) | {"required": ["one", "many", "maybe"], "additionalProperties": False}
    assert sent == before


@pytest.mark.parametrize("parameters", [None, {}, "<redacted>", {"type": "object", "properties": {"a": {"not": TEXT}}}])
def test_what_cannot_be_made_strict_is_served_as_it_came(parameters):
    assert as_served(parameters) == parameters


def echoes():
    """Each function that was sent to OpenAI without `strict`, with the server's echo of it."""
    for line in conversations():
        for exchange in line["exchanges"]:
            sent = (exchange["request"] or {}).get("tools") or []
            undecided = [each for each in sent if each.get("type") == "function" and each.get("strict") is None]
            if undecided and (urlsplit(exchange["url"]).hostname, exchange["status"]) == ("api.openai.com", 200):
                [read] = History.from_exchanges([exchange]).exchanges
                echoed = {each.get("name"): each for each in read.response["tools"]}
                yield from ((each, echoed[each["name"]]) for each in undecided)


def comparable(schema):
    """One recorder sorts keys, and so loses the order of `required`. Some echoes lack `$schema`."""
    return without(schema, "$schema") | {"required": sorted(schema["required"])}


@needs_shared
def test_schemas_are_served_as_openai_echoes_them():
    pairs = list(echoes())
    assert len(pairs) > 100
    assert [is_strict(sent) for sent, _ in pairs] == [echo["strict"] for _, echo in pairs]
    differing = [
        (sent, echo)
        for sent, echo in pairs
        if comparable(as_served(sent["parameters"])) != comparable(echo["parameters"])
    ]
    # The server once echoed a schema as it came.
    assert len(differing) == 1
    assert all(sent["parameters"] == echo["parameters"] for sent, echo in differing)
