"""Where `strict` is left out, the simulated server and the rules agree on whether a schema can be strict."""

import pytest
from openai import OpenAI
from rules.made_up import BASE, tool, without

from callsheet import check_tools, simulate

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
