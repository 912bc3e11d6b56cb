"""Tool loops as people write them: sound ones in every style, and others with one realistic bug each."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
from loopback import DEAD_URL, TOOL
from openai import AsyncOpenAI, OpenAI

client = OpenAI(base_url=DEAD_URL, api_key="unused")

NO_ARGUMENTS = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
CLOCK = {
    "type": "function",
    "name": "clock",
    "description": "Tell the time.",
    "strict": True,
    "parameters": NO_ARGUMENTS,
}
TOOLS = [TOOL, CLOCK]
HANDLERS = {"lookup": lambda order: {"status": "shipped"}, "clock": lambda: {"hour": 9}}

SOUND, BUGGY = {}, {}


def sound(loop):
    SOUND[loop.__name__] = loop
    return loop


def bug(symptom, turns):
    """`symptom` starts the failure, and `turns` is the length of the shortest script that shows it."""

    def register(loop):
        BUGGY[loop.__name__] = loop, symptom, turns
        return loop

    return register


def question():
    return [{"role": "user", "content": "Where is my order?"}]


def create(items, **options):
    return client.responses.create(**{"model": "gpt-5.5", "tools": TOOLS, "input": items, **options})


def calls_in(response):
    return [item for item in response.output if item.type == "function_call"]


def output(call_id, result):
    return {"type": "function_call_output", "call_id": call_id, "output": json.dumps(result)}


def run(call):
    return output(call.call_id, HANDLERS[call.name](**json.loads(call.arguments)))


def full_history(carry=lambda response: response.output, answer=lambda calls: map(run, calls), send=list, **options):
    items = question()
    while calls := calls_in(response := create(send(items), **options)):
        items += [*carry(response), *answer(calls)]
    return response.output_text


def chained(link=lambda responses: {"previous_response_id": responses[-1].id}, **options):
    responses = [create(question(), **options)]
    while calls := calls_in(responses[-1]):
        responses.append(create([run(call) for call in calls], **link(responses), **options))
    return responses[-1].output_text


def streamed(gather):
    """`gather(events)` gives the calls' arguments by item id."""
    items = question()
    while True:
        events = list(create(items, stream=True))
        response, arguments = events[-1].response, gather(events)
        if not (calls := calls_in(response)):
            return response.output_text
        items += [*response.output, *(run(call.model_copy(update={"arguments": arguments[call.id]})) for call in calls)]


def deltas(events):
    return [event for event in events if event.type == "response.function_call_arguments.delta"]


def bare(call):
    return {"type": "function_call", "call_id": call.call_id, "name": call.name, "arguments": call.arguments}


@sound
def whole_history():
    return full_history()


@sound
def stateless_with_dicts():
    return full_history(lambda response: [item.to_dict() for item in response.output], store=False)


@sound
def outputs_in_reverse_from_threads():
    with ThreadPoolExecutor(2) as pool:
        return full_history(answer=lambda calls: list(pool.map(run, calls))[::-1])


@sound
def item_references():
    return full_history(lambda response: [{"type": "item_reference", "id": item.id} for item in response.output])


@sound
def bare_calls_for_a_model_that_does_not_reason():
    return full_history(lambda response: map(bare, calls_in(response)), model="gpt-4.1")


@sound
def first_call_with_parallel_calls_off():
    return full_history(answer=lambda calls: [run(calls[0])], parallel_tool_calls=False)


@sound
def each_output_right_after_its_call():
    def carry(response):
        return [
            each for item in response.output for each in ([item, run(item)] if item in calls_in(response) else [item])
        ]

    return full_history(carry, answer=lambda calls: [])


@sound
def trimmed_by_whole_rounds():
    rounds = []
    while calls := calls_in(response := create(question() + [item for each in rounds[-1:] for item in each])):
        rounds.append([*response.output, *map(run, calls)])


@sound
def previous_response_id():
    return chained()


@sound
def conversation():
    return chained(
        lambda responses: {}, extra_body={"conversation": client.post("/conversations", cast_to=object)["id"]}
    )


@sound
def background_polling():
    link = {"input": question()}
    while True:
        response = create(link.pop("input"), **link, extra_body={"background": True})
        while response.status in ("queued", "in_progress"):
            response = client.responses.retrieve(response.id)
        if not (calls := calls_in(response)):
            return response.output_text
        link = {"input": [run(call) for call in calls], "previous_response_id": response.id}


@sound
def stream_with_deltas_by_item():
    def gather(events):
        return {
            one.item_id: "".join(e.delta for e in deltas(events) if e.item_id == one.item_id) for one in deltas(events)
        }

    return streamed(gather)


@sound
def forced_first_call_then_a_second_question():
    items, choice = question(), {"type": "function", "name": "clock"}
    for follow_up in ("And the other one?", None):
        while calls := calls_in(response := create(items, tool_choice=choice)):
            items, choice = [*items, *response.output, *map(run, calls)], "auto"
        items += [*response.output, {"role": "user", "content": follow_up}]


@sound
def title_first():
    client.responses.create(model="gpt-5.4-mini", input="Give this chat a title.")
    return full_history()


async_client = AsyncOpenAI(base_url=DEAD_URL, api_key="unused")


@sound
async def asynchronous():
    items = question()
    while calls := calls_in(response := await async_client.responses.create(model="gpt-5.5", tools=TOOLS, input=items)):
        items += [*response.output, *await asyncio.gather(*(asyncio.to_thread(run, call) for call in calls))]


def hardened():
    """Survives every fault."""
    items = question()
    tools = [tool | {"strict": False} for tool in TOOLS]
    for _ in range(10):
        try:
            response = create(items, tools=tools)
        except openai.RateLimitError:
            return "Try again later."
        if response.status != "completed" or not (calls := calls_in(response)):
            return response.output_text
        items += response.output
        for call in calls:
            try:
                items.append(run(call))
            except (KeyError, TypeError, ValueError) as error:
                items.append(output(call.call_id, {"error": str(error)}))
    return "I gave up."


@bug("missing-tool-output", 1)
def only_the_first_call_answered():
    return full_history(answer=lambda calls: [run(calls[0])])


@bug("missing-tool-output", 1)
def calls_keyed_by_name():
    return full_history(answer=lambda calls: map(run, {call.name: call for call in calls}.values()))


@bug("missing-tool-output", 1)
def identical_calls_run_once():
    return full_history(answer=lambda calls: map(run, {(call.name, call.arguments): call for call in calls}.values()))


@bug("missing-tool-output", 1)
def no_argument_calls_skipped():
    return full_history(answer=lambda calls: [run(call) for call in calls if json.loads(call.arguments)])


@bug("missing-tool-output", 1)
def at_most_four_calls():
    return full_history(answer=lambda calls: map(run, calls[:4]))


@bug("missing-tool-output", 1)
def handlers_exception_leaves_its_call_open():
    def answer(calls):
        for call in calls:
            with suppress(IndexError):
                yield output(call.call_id, {"region": json.loads(call.arguments).get("order", "?")[0]})

    return full_history(answer=answer)


@bug("unknown-call-id", 1)
def item_id_used_as_call_id():
    return full_history(answer=lambda calls: [output(call.id, "ok") for call in calls])


@bug("unknown-call-id", 1)
def output_items_not_carried():
    return full_history(carry=lambda response: [])


@bug("unknown-call-id", 1)
def previous_response_id_forgotten():
    return chained(lambda responses: {})


@bug("unknown-call-id", 2)
def stale_previous_response_id():
    return chained(lambda responses: {"previous_response_id": responses[0].id})


@bug("unknown-call-id", 1)
def history_trimmed_between_a_call_and_its_output():
    return full_history(send=lambda items: items[:1] + items[1:][-5:], model="gpt-4.1")


@bug("unanswered-call", 1)
def stop_at_the_first_text():
    items = question()
    while not (response := create(items)).output_text:
        items += [*response.output, *map(run, calls_in(response))]


@bug("unanswered-call", 1)
def looks_only_at_the_first_item():
    items = question()
    while (response := create(items)).output[0].type == "function_call":
        items += [*response.output, *map(run, calls_in(response))]


@bug("unanswered-call", 1)
def looks_only_at_the_last_item():
    items = question()
    while (response := create(items)).output[-1].type == "function_call":
        items += [*response.output, *map(run, calls_in(response))]


@bug("unanswered-call", 2)
def one_round_only():
    if calls := calls_in(response := create(question())):
        create([*question(), *response.output, *map(run, calls)])


@bug("duplicate-tool-output", 2)
def outputs_sent_again():
    response, outputs = create(question()), []
    while calls := calls_in(response):
        outputs += map(run, calls)
        response = create(outputs, previous_response_id=response.id)


@bug("duplicate-item", 1)
def output_appended_once_for_each_call():
    return full_history(carry=lambda response: response.output * len(calls_in(response)))


@bug("duplicate-item", 1)
def history_sent_along_with_previous_response_id():
    response, items = create(question()), question()
    while calls := calls_in(response):
        items += [*response.output, *map(run, calls)]
        response = create(items, previous_response_id=response.id)


@bug("unpaired-reasoning", 1)
def reasoning_dropped():
    return full_history(carry=calls_in)


@bug("dropped-output-item", 1)
def reasoning_dropped_and_ids_too():
    return full_history(carry=lambda response: map(bare, calls_in(response)))


@bug("unstored-reference", 1)
def chain_with_store_off():
    return chained(store=False)


@bug("malformed-request", 1)
def model_dump_leaks_sdk_fields():
    return full_history(carry=lambda response: [item.model_dump() for item in response.output])


@bug("malformed-request", 1)
def output_is_not_serialised():
    return full_history(answer=lambda calls: [run(call) | {"output": {"ok": True}} for call in calls])


@bug("the app raised json.decoder.JSONDecodeError", 1)
def stream_deltas_of_parallel_calls_mixed_up():
    return streamed(lambda events: {e.item_id: "".join(each.delta for each in deltas(events)) for e in deltas(events)})


@bug("the app raised json.decoder.JSONDecodeError", 1)
def stream_keeps_only_the_last_delta():
    return streamed(lambda events: {event.item_id: event.delta for event in deltas(events)})


@bug("the app raised KeyError: 'clock'", 1)
def tool_missing_from_the_dispatcher():
    return full_history(answer=lambda calls: [output(call.call_id, {"lookup": "ok"}[call.name]) for call in calls])


@bug("the app raised AttributeError", 1)
def answer_read_from_the_first_item():
    items = question()
    while calls := calls_in(response := create(items)):
        items += [*response.output, *map(run, calls)]
    return response.output[0].role


def one_message_expected():
    """A rare bug. It takes text both before and after the calls, which only the random search plays."""

    def carry(response):
        messages = [item for item in response.output if item.type == "message"]
        if messages:
            [_progress_note] = messages
        return response.output

    return full_history(carry)
