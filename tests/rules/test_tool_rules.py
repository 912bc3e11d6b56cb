import pytest
from openai.types.responses import FunctionTool
from rules.made_up import tool, without

from callsheet import check_tools

TEXT = {"type": "string", "description": "As the user wrote it."}


def rules(*tools, **options):
    return [finding.rule for finding in check_tools(tools, **options)]


def holding(schema, **changes):
    return tool(properties={"value": {"description": "What to look up."} | schema}, **changes)


def closed(**properties):
    return tool(properties=properties)["parameters"]


def nested(levels):
    return closed(a=nested(levels - 1)) if levels else TEXT


def test_a_nested_tool_is_one_finding_that_shows_the_flat_form():
    [finding] = check_tools([tool("other"), {"type": "function", "function": without(tool(), "type")}], advice=True)
    assert (finding.rule, finding.turn, finding.exchange) == ("chat-tool-shape", None, None)
    assert "Missing required parameter: 'tools[1].name'." in finding.message
    flat = '{"type": "function", "name": "get_weather", "description": ..., "strict": True, "parameters": ...}'
    assert flat in finding.message


def test_an_optional_property_shows_the_nullable_form():
    optional = tool(properties={"city": TEXT, "units": {"type": "string", "enum": ["c", "f"]}})
    optional["parameters"]["required"] = ["city"]
    [finding] = check_tools([optional])
    assert finding.rule == "invalid-strict-schema"
    assert "In context=(), 'required' is required to be supplied" in finding.message
    assert '"required": ["city", "units"]' in finding.message
    assert '"units": {"type": ["string", "null"], "enum": ["c", "f", None]}' in finding.message
    assert rules(optional | {"strict": False}) == rules(without(optional, "strict")) == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {}},
        {"type": ["object", "null"], "additionalProperties": TEXT},
        {"type": "array", "items": {"anyOf": [closed(a=TEXT) | {"required": []}]}},
        {"allOf": [TEXT]},
        {"oneOf": [TEXT]},
        {"type": "string", "not": {"const": "a"}},
        {"type": "string", "format": "uri"},
        {"$ref": "#"},
        nested(10),
        {"enum": list(range(1001))},
        {"enum": [f"{n:060}" for n in range(251)]},
        {"const": "x" * 120_001},
        pytest.param(closed(**{f"p{n}": TEXT for n in range(5000)}), marks=pytest.mark.slow),
    ],
)
def test_what_strict_mode_refuses(schema):
    assert rules(holding(schema)) == ["invalid-strict-schema"]
    assert rules(holding(schema, strict=False)) == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "minLength": 1, "default": "a", "format": "uuid", "pattern": "^(?=a)"},
        {"type": "array", "items": {}, "uniqueItems": True},
        {"type": "object", "additionalProperties": False},
        {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
        closed(**{"not": TEXT, "format": TEXT, "properties": TEXT, "$ref": TEXT}),
        {"enum": [{"type": "object", "allOf": []}], "default": {"type": "array"}},
        nested(9),
        {"enum": list(range(1000))},
        {"enum": [f"{n:061}" for n in range(250)]},
    ],
)
def test_what_strict_mode_takes(schema):
    assert rules(holding(schema)) == []


def test_definitions_are_judged_where_they_stand():
    referring = tool(properties={"home": {"$ref": "#/$defs/Place"}})
    referring["parameters"]["$defs"] = {"Place": without(closed(city=TEXT), "additionalProperties")}
    [finding] = check_tools([referring], advice=True)
    assert "In context=('$defs', 'Place'), 'additionalProperties'" in finding.message


@pytest.mark.parametrize(
    "bad",
    [
        *map(tool, ["a.b", "a b", "a/b", "날씨", "", "a\n", "x" * 129]),
        without(tool(), "name"),
        without(tool(), "type"),
        {"type": "custom", "name": "a.b"},
        tool(parameters={"type": "string"}),
        tool(parameters={"anyOf": [closed()]}),
        tool(parameters=[]),
        holding({"type": "array"}),
    ],
)
def test_invalid_tools(bad):
    assert rules(bad) == ["invalid-tool"]
    assert rules({"type": "namespace", "name": "n", "tools": [bad]}) == ["invalid-tool"]


@pytest.mark.parametrize("schema", [{"type": "string"}, {"anyOf": [closed()]}, closed(a={"type": "array"})])
def test_what_is_confirmed_only_for_strict_tools_is_advice_for_the_rest(schema):
    [finding] = check_tools([tool(parameters=schema, strict=False)], advice=True, allow=["vague-parameter"])
    assert finding.rule == "not-strict"
    assert "may refuse" in finding.message


def test_odd_but_valid_tools():
    assert not rules(
        tool("x" * 128), tool("a-B_9", parameters={}, strict=False), tool(parameters=None), {"type": "new"}
    )


def test_null_must_be_in_the_enum():
    [finding] = check_tools([holding({"type": ["string", "null"], "enum": ["c", "f"]})], advice=True)
    assert finding.rule == "null-not-in-enum"
    assert '{"type": ["string", "null"], "enum": ["c", "f", None]}' in finding.message
    assert rules(holding({"type": ["string", "null"], "enum": ["c", None]}), advice=True) == []
    assert rules(holding({"anyOf": [{"enum": ["c"]}, {"type": "null"}]}), advice=True) == []


@pytest.mark.parametrize("text", [None, "", " \n", "...", "get_weather", "Get weather.", "GetWeather tool"])
def test_descriptions_that_say_nothing(text):
    assert rules(tool(description=text), advice=True) == ["vague-description"]


@pytest.mark.parametrize("text", ["天气", "날씨 조회", "मौसम", "Wetter", "الطقس", "Get weather 예보", "☀", "Forecast"])
def test_no_guess_is_made_about_prose(text):
    assert rules(tool(description=text, properties={"city": TEXT | {"description": text}}), advice=True) == []


@pytest.mark.parametrize("text", ["", "required", "Order ID", "order_id (string, required)", "OrderId", "open, shut"])
def test_parameters_that_are_not_explained(text):
    schema = {"type": "string", "enum": ["open", "shut"], "description": text}
    [finding] = check_tools(
        [tool(properties={"order_id": schema, "fine": TEXT, "bare": {"type": "string"}})], advice=True
    )
    assert str(finding).startswith("vague-parameter: tool get_weather doesn't explain `order_id`, `bare`\n")


def test_strictness_and_duplicate_names_are_advised():
    assert rules(tool(strict=False), without(tool("b"), "strict"), advice=True) == ["not-strict"] * 2
    assert rules(tool(), tool(), tool(), advice=True) == ["duplicate-tool-name"]
    assert rules(tool(), {"type": "namespace", "name": "n", "tools": [tool()]}, advice=True) == []


def test_the_sdks_objects_are_taken_and_other_things_are_refused():
    assert rules(FunctionTool.construct(**tool("a.b"))) == ["invalid-tool"]
    for wrong in (tool(), "tools", [print], ["get_weather"]):
        with pytest.raises(TypeError, match="tool"):
            check_tools(wrong)
    with pytest.raises(ValueError, match="nested more than 128"):
        check_tools([holding(nested(100))])


def test_a_list_changed_in_place_is_judged_anew():
    tools = [tool()]
    assert check_tools(tools) == []
    tools[0]["name"] = "a.b"
    assert rules(*tools) == ["invalid-tool"]


@pytest.mark.parametrize("kind", ["Function", "function ", "function.", "ｆｕｎｃｔｉｏｎ", "CUSTOM"])
def test_a_misspelt_type_is_not_passed_over(kind):
    assert rules(tool() | {"type": kind}, advice=True) == ["misspelt-tool-type"]
