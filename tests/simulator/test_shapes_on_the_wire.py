"""Generated scripts, and the responses and events that they make."""

from collections import Counter, defaultdict

import httpx
import openai
import pydantic
import pytest
from gallery import CLOCK, TOOLS
from hypothesis import HealthCheck, example, find, given, settings
from hypothesis import strategies as st
from loopback import DEAD_URL, TOOL
from openai.types.responses import Response, ResponseStreamEvent
from shared_data import conversations, needs_shared

import callsheet
from callsheet import Call, ContextOverflow, Reasoning, Refusal, Truncated, scripts, simulate
from callsheet._wire.events import event_of, parse_frames

seeded = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
CUSTOM = {
    "type": "custom",
    "name": "sql",
    "format": {"type": "grammar", "syntax": "regex", "definition": r"SELECT (?P<number>\d)"},
}
KNOWS_CUSTOM_TOOLS = hasattr(openai.types.responses, "ResponseCustomToolCall")
EVERY_TOOL = [TOOL | {"strict": False}, CLOCK, *[CUSTOM] * KNOWS_CUSTOM_TOOLS]
http = httpx.Client()


def validated(event):
    error = event.get("response", {}).get("error") or {}
    if error.get("code") == "context_length_exceeded":
        # The real API sends this code, but the SDK's list lacks it.
        event = event | {"response": event["response"] | {"error": error | {"code": "server_error"}}}
    # The types of openai 2 require a `name` here, which the real API doesn't send.
    return EVENT.validate_python(event | {"name": ""} if event["type"].endswith("arguments.done") else event)


def played(script, **request):
    """The events of each turn."""
    request = {"model": "gpt-5.5", "input": "Hi", "tools": EVERY_TOOL, "stream": True, **request}
    streams = []
    with simulate(script, allow=["unanswered-call"]):
        for _ in script:
            try:
                streams.append(parse_frames(http.post(f"{DEAD_URL}/responses", json=request).text))
            except httpx.TransportError:
                continue
    return [frames for frames in streams if isinstance(frames[0], dict)]


@pytest.mark.slow
@seeded
@given(scripts(EVERY_TOOL, faults=True), st.booleans())
@example([ContextOverflow()], False)
def test_events_validate_and_add_up(script, summary):
    for events in played(script, reasoning={"summary": "auto" if summary and KNOWS_CUSTOM_TOOLS else None}):
        final = events[-1]["response"]
        assert isinstance(validated(events[-1]).response, Response)
        assert [validated(event).type for event in events][:2] == [
            "response.created",
            "response.in_progress",
        ]
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        for item in final["output"]:
            [text] = [item[key] for key in ("arguments", "input") if key in item] or [
                "".join(part.get("text", part.get("refusal")) for part in item["content"] or item["summary"])
            ]
            assert "".join(e.get("delta", "") for e in events if e.get("item_id") == item["id"]) == text


@seeded
@given(scripts(EVERY_TOOL, faults=True, max_rounds=2))
def test_a_scripts_repr_is_python(script):
    assert eval(repr(script), {name: getattr(callsheet, name) for name in callsheet.__all__}) == script


@seeded
@given(scripts(TOOLS, values={"lookup": {"order": st.sampled_from("AB")}}, max_rounds=2))
def test_scripts_are_healthy_steered_and_bounded(script):
    turns = [turn if isinstance(turn, list) else [turn] for turn in script]
    assert sum(any(isinstance(part, Call) for part in turn) for turn in turns) <= 2
    for part in (part for turn in turns for part in turn):
        assert isinstance(part, str | Reasoning) or part.arguments in ({}, {"order": "A"}, {"order": "B"})


@pytest.mark.slow
def test_scripts_shrink_to_the_fewest_turns_and_calls():
    script = find(
        scripts(TOOLS), lambda script: repr(script).count("Call(") >= 2, settings=settings(seeded, max_examples=500)
    )
    [turn] = script
    assert [call.arguments in ({}, {"order": ""}) for call in turn] == [True, True]


@pytest.mark.slow
def test_scripts_takes_other_spellings_of_a_tool():
    class Search(pydantic.BaseModel):
        query: str

    tools = [
        Search,
        openai.pydantic_function_tool(Search, name="chat"),
        {"name": "mcp", "inputSchema": {"type": "object"}},
    ]
    for name in ("Search", "chat", "mcp"):
        assert (
            find(scripts(tools), lambda script, name=name: f"'{name}'" in repr(script), settings=seeded)[0].name == name
        )


@pytest.mark.parametrize(
    "options", [{"faults": ["typo"]}, {"max_rounds": 0}, {"values": {"typo": {}}}, {"values": {"order": st.just("A")}}]
)
def test_bad_options_are_refused(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        scripts(TOOLS, **options)


def shapes(events):
    for event in events:
        yield event["type"], event.keys()
        if isinstance(part := event.get("part") or event.get("item") or event.get("response"), dict):
            yield (event["type"], part.get("type")), part.keys()


@pytest.mark.slow
@needs_shared
def test_events_have_the_keys_that_real_ones_do():
    real, totals = defaultdict(Counter), Counter()
    for exchange in (exchange for conversation in conversations() for exchange in conversation["exchanges"]):
        if exchange["sse"] and "api.openai.com" in exchange["url"]:
            for kind, keys in shapes(filter(None, map(event_of, parse_frames(exchange["sse"])))):
                real[kind].update(keys)
                totals[kind] += 1
    script = [[Reasoning(), "Hello.", Call("lookup", {"order": "A"})], Refusal(), Truncated("Hello.")]
    compared = 0
    for kind, keys in (shape for events in played(script, reasoning={"summary": "auto"}) for shape in shapes(events)):
        if totals[kind]:
            usual = {key for key, count in real[kind].items() if count > 0.9 * totals[kind]}
            assert usual - {"moderation"} <= keys <= real[kind].keys(), kind
            compared += 1
    assert compared > 40
