"""All that a fuzzer sends to an app with every kind of tool, held to the SDK's types and to real traffic."""

import json
from collections import defaultdict
from contextlib import suppress
from functools import cache

import httpx
import openai
import pydantic
import pytest
from every_tool import (
    COMPUTER,
    DEFERRED,
    HOSTED,
    PATCH,
    PREVIEW,
    PROGRAMMED,
    PROGRAMS,
    SEARCH_BY_APP,
    SEARCH_BY_SERVER,
    SHELL,
    SHOP,
    WIKI,
    answer_to,
)
from gallery import question
from loopback import DEAD_URL
from openai.types.responses import ResponseOutputItem, ResponseStreamEvent
from shared_data import conversations, needs_shared

from callsheet import Running, fuzz_loop, simulate
from callsheet._json import fingerprint
from callsheet._wire.events import event_of, parse_frames
from callsheet._wire.kinds import KINDS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not hasattr(openai.types.responses, "ResponseCompactionCompactingEvent"), reason="this openai lacks the types"
    ),
]

APPS = [
    [PROGRAMS, PROGRAMMED, {"type": "custom", "name": "sql"}, SHELL, PATCH, COMPUTER, WIKI, SEARCH_BY_APP],
    [PREVIEW, SEARCH_BY_SERVER, DEFERRED, SHOP, *HOSTED.values()],
]
MANAGED = [{"type": "compaction", "compact_threshold": 200_000}]
INCLUDED = ["web_search_call.action.sources", "file_search_call.results", "code_interpreter_call.outputs"]
NOT_PLAYED = {"local_shell_call", "video_metadata_call", "video_read_call"}


@cache
def streams():
    """Each distinct stream that arrived whole."""
    received = {}
    http = httpx.Client()

    def app(tools):
        items = question()
        for number in range(3):
            request = {"model": "gpt-5.5", "input": items, "tools": tools, "context_management": MANAGED}
            request |= {"include": INCLUDED, "stream": True, "tool_choice": "none" if number == 2 else "auto"}
            text = http.post(f"{DEAD_URL}/responses", json=request | {"reasoning": {"summary": "auto"}}).text
            events = received[text] = parse_frames(text)
            response = events[-1]["response"]
            answers = [answer for answer in map(answer_to, response["output"]) if answer]
            if response["status"] != "completed" or not answers:
                return
            items = [*items, *response["output"], *answers]

    for tools in APPS:
        faults = ["failed", "truncated", "refusal"]
        fuzz_loop(lambda tools=tools: app(tools), faults=faults, max_rounds=2, max_examples=0)
    return list(received.values())


def blocks_in(events):
    """The events of each item, from the one that adds it."""
    blocks = defaultdict(list)
    for event in events:
        if "output_index" in event:
            blocks[event["output_index"]].append(event)
    return [block for block in blocks.values() if block[-1]["type"] == "response.output_item.done"]


def distinct(values):
    return {fingerprint(value): value for value in values}.values()


def test_every_kind_is_sent_and_fits_the_sdks_types():
    event_type = pydantic.TypeAdapter(ResponseStreamEvent)
    item_type = pydantic.TypeAdapter(ResponseOutputItem)
    items = distinct(item for events in streams() for item in events[-1]["response"]["output"])
    assert {item_type.validate_python(item).type for item in items} == KINDS.keys() - NOT_PLAYED

    untyped = set()
    for event in distinct(event | {"sequence_number": 0} for events in streams() for event in events):
        if "apply_patch_call_operation_diff" in event["type"]:
            untyped.add(event["type"])
        else:
            assert event_type.validate_python(event).type == event["type"]
    assert len(untyped) == 2


def times_in(item, text):
    """A generated text may happen to be one of the item's keys, or its status."""
    return fingerprint(item | {"status": None}).count(fingerprint(text))


def test_the_deltas_of_each_item_add_up_to_what_it_says_at_the_end():
    compared = set()
    for block in (block for events in streams() for block in blocks_in(events)):
        text = ""
        for event in block:
            if isinstance(event.get("delta"), str):
                text += event["delta"]
            elif text and "annotation" not in event:
                assert text in event.values()
                added, done = (times_in(block[place]["item"], text) for place in (0, -1))
                assert done > added or (done and text in ("{}", '""'))
                compared.add(block[-1]["item"]["type"])
                text = ""
    assert compared >= {"shell_call", "apply_patch_call", "code_interpreter_call", "mcp_call", "custom_tool_call"}


@cache
def real_traffic():
    """The items and the streams that OpenAI sent."""
    items = []
    real_streams = []
    for exchange in (exchange for conversation in conversations() for exchange in conversation["exchanges"]):
        if "api.openai.com" in exchange["url"] and exchange["status"] == 200:
            events = list(filter(None, map(event_of, parse_frames(exchange["sse"] or ""))))
            real_streams.append(events)
            with suppress(LookupError, TypeError):
                items += (exchange["response"] or events[-1]["response"])["output"]
    return items, real_streams


@needs_shared
def test_items_have_the_keys_and_the_id_prefixes_of_real_ones():
    real = defaultdict(list)
    for item in real_traffic()[0]:
        real[item["type"]].append(item)
    compared = set()
    for item in (item for events in streams() for item in events[-1]["response"]["output"]):
        if twins := real[item["type"]]:
            always = set.intersection(*map(set, twins))
            assert always <= item.keys() - {"caller"} <= set().union(*twins), item["type"]
            assert item["id"].partition("_")[0] in {twin.get("id", "").partition("_")[0] for twin in twins}
            compared.add(item["type"])
    assert len(compared) == 14


def outline_of(block):
    """Its events with their keys, and each run of deltas as one."""
    outline = [(event["type"], frozenset(event.keys() - {"obfuscation"})) for event in block]
    return tuple(dict.fromkeys(outline))


@needs_shared
def test_each_item_is_streamed_as_some_real_one_was():
    real = defaultdict(set)
    for block in (block for events in real_traffic()[1] for block in blocks_in(events)):
        real[block[-1]["item"]["type"]].add(outline_of(block))
    compared = set()
    for block in (block for events in streams() for block in blocks_in(events)):
        kind = block[-1]["item"]["type"]
        is_empty_text = kind == "message" and not any("delta" in event for event in block)
        if real[kind] and not is_empty_text:
            assert outline_of(block) in real[kind], kind
            compared.add(kind)
    assert len(compared) == 10


def test_the_other_endpoints_fit_the_sdks_types():
    client = openai.OpenAI(base_url=DEAD_URL, api_key="unused", _strict_response_validation=True)
    request = {"model": "gpt-5.5", "input": "Hi."}
    with simulate([[Running(), "Late."], [Running(), "Never."], "Stored."]):
        response = client.responses.create(**request, background=True)
        statuses = [response.status]
        while response.status != "completed":
            response = client.responses.retrieve(response.id)
            statuses.append(response.status)
        statuses.append(client.responses.cancel(client.responses.create(**request, background=True).id).status)
        assert list(dict.fromkeys(statuses)) == ["queued", "in_progress", "completed", "cancelled"]

        conversation = client.conversations.create(items=[{"role": "user", "content": "Hello."}])
        stored = client.responses.create(**request, conversation=conversation.id)
        assert len(client.conversations.items.list(conversation.id).data) == 3
        assert client.responses.input_items.list(stored.id).data
        assert client.responses.input_tokens.count(**request).input_tokens > 0
        assert client.responses.create(**request, prompt_cache_options={"prewarm": True}).output == []

        # The user's messages come first. The SDK's type has no place for them, though the API sends them too.
        compacted = json.loads(client.responses.with_raw_response.compact(**request).text)
        validated = openai.types.responses.CompactedResponse.model_validate(
            compacted | {"output": compacted["output"][1:]}
        )
        assert [item.type for item in validated.output] == ["compaction"]
