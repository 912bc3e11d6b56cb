"""`from_tool`: each spelling of a tool, and steering with `values`."""

import warnings
from datetime import date
from typing import Literal

import openai
import pytest
from hypothesis import strategies as st
from openai.types.responses import FunctionTool
from pydantic import BaseModel
from schema_oracle import fits, record, sample
from shared_data import SHARED, needs_shared, read_lines

from callsheet import UnsupportedSchema, boundaries, from_tool

SCHEMA = record(unit={"enum": ["c", "f"]})
ORDER = {
    "type": "function",
    "name": "order",
    "parameters": record(["id", "count"], id={"type": "string", "pattern": "^ORD"}, count={"enum": [1, 2]}, note={}),
}


class Weather(BaseModel):
    unit: Literal["c", "f"]


def agents_tool():
    def weather(unit: Literal["c", "f"]):
        """Tell the weather."""

    return pytest.importorskip("agents").function_tool(weather)


SPELLINGS = {
    "responses": lambda: {"type": "function", "name": "weather", "parameters": SCHEMA},
    "echoed by the SDK": lambda: FunctionTool(type="function", name="weather", parameters=SCHEMA, strict=True),
    "chat": lambda: {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}},
    "mcp": lambda: {"name": "weather", "inputSchema": SCHEMA},
    "mcp object": lambda: pytest.importorskip("mcp.types").Tool(name="weather", inputSchema=SCHEMA),
    "mcp object beside FastMCP": lambda: pytest.importorskip("fastmcp") and SPELLINGS["mcp object"](),
    "pydantic_function_tool": lambda: openai.pydantic_function_tool(Weather),
    "pydantic": lambda: Weather,
    "agents": agents_tool,
}


@pytest.mark.slow
@pytest.mark.parametrize("make", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_a_tool(make):
    tool = make()
    with warnings.catch_warnings(action="error"):
        assert boundaries(tool) == [{"unit": "c"}, {"unit": "f"}]
    assert {arguments["unit"] for arguments in sample(from_tool(tool))} == {"c", "f"}


@pytest.mark.parametrize("fields", [{}, {"parameters": None}, {"parameters": {}}, {"parameters": {"type": "object"}}])
def test_a_tool_without_parameters_takes_no_arguments(fields):
    assert sample(from_tool({"type": "function", "name": "now", **fields})) == [{}]


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        (SCHEMA, "This is a schema"),
        ({"type": "web_search"}, "type 'web_search' has no schema"),
        (len, "Expected a Responses"),
        ({"name": "a", "parameters": {"type": "array"}}, "tool 'a', at #/type: a tool's arguments must be an object"),
        ({"name": "a", "parameters": record(b=False)}, "tool 'a', at #/properties/b: no value"),
    ],
)
def test_what_is_no_usable_tool_is_refused(tool, message):
    with pytest.raises(UnsupportedSchema, match=message):
        from_tool(tool)


def test_values_steer_the_strategy_and_the_boundaries():
    values = {"id": st.sampled_from(["ORD-1", "ORD-2", "ORD-3"]), "note": st.just("hi")}
    for arguments in (sample(from_tool(ORDER, values=values), 60), boundaries(ORDER, values=values)):
        assert {each["id"] for each in arguments} == {"ORD-1", "ORD-2", "ORD-3"}
        assert {each["count"] for each in arguments} == {1, 2}
        assert {each.get("note", "absent") for each in arguments} == {"hi", "absent"}


def test_the_other_arguments_follow_a_steered_one():
    options = [record(kind={"const": kind}, size={"const": size}) for size, kind in enumerate("abc")]
    tool = {"name": "a", "parameters": {"oneOf": options}}
    values = {"kind": st.just("c")}
    for arguments in (sample(from_tool(tool, values=values)), boundaries(tool, values=values)):
        assert {tuple(each.values()) for each in arguments} == {("c", 2)}


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"id": st.just("x")}, UnsupportedSchema, r"values\['id'\] for 'order' gave 'x', which breaks 'pattern'"),
        ({"note": st.just(date.min)}, UnsupportedSchema, "not a JSON value"),
        ({"ids": st.just("ORD")}, UnsupportedSchema, r"values names 'ids', but .* are \['id', 'count', 'note'\]"),
        ({"id": ["ORD"]}, TypeError, "must be a Hypothesis strategy"),
    ],
)
def test_bad_steering_is_an_error(values, error, message):
    with pytest.raises(error, match=message):
        sample(from_tool(ORDER, values=values))
    with pytest.raises(error, match=message):
        boundaries(ORDER, values=values)


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("name", ["github_mcp", "mcpm", "pydantic"])
def test_real_tools_get_valid_values_and_trip_no_health_check(name):
    for row in read_lines(SHARED / "schemas" / f"{name}.jsonl"):
        tool = {"name": row["id"], "inputSchema": row["schema"]}
        values = boundaries(tool)[::4] + sample(from_tool(tool), 10)
        assert all(fits(row["schema"], value) for value in values), row["id"]
