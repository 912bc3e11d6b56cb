"""Requests that the API can't parse, whatever the state of the loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from callsheet._ledger import Entry, Turn
from callsheet._rules.responses.items import content, fields, ids
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import MalformedItem, OrphanOutput
from callsheet._rules.tools.output_schemas import outputs_off_schema
from callsheet._rules.wording import tool_of
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError
from callsheet._wire.websocket import LANE_NAME, MOST_LANES

_Check = Callable[[Entry, Turn], Defect | None]

_CHECKS: dict[str, tuple[_Check, ...]] = {
    "message": (content.chat_message, content.content_parts, ids.item_id, content.text_length),
    "reasoning": (fields.leaked_field, fields.missing_field, ids.item_id, fields.spoilt_encryption),
    "compaction": (fields.leaked_field, ids.item_id, fields.spoilt_encryption),
    "call": (
        fields.leaked_field,
        fields.missing_field,
        ids.item_id,
        ids.call_id_length,
        fields.arguments_type,
        fields.call_name,
        fields.lost_namespace,
    ),
    "output": (
        content.chat_message,
        content.output_type,
        content.content_parts,
        ids.item_id,
        ids.call_id_length,
        content.text_length,
        fields.unacknowledged_checks,
    ),
    "other": (ids.item_id,),
}


@rule("rejected", on="turn")
def malformed_request(turn: Turn) -> Iterator[Defect]:
    """The request has a shape that the API refuses.

    - Chat Completions forms: `messages`, `role: "tool"`, `tool_calls`, content parts of type `text` or `image_url`.
    - Fields that only the SDK knows: `status` on reasoning, `created_by` on a compaction item, `async_`,
      `parsed_arguments`. `model_dump()` adds the first three; send the SDK's objects as they are.
    - Reasoning without `summary`; a function call without `arguments`, or with `arguments` that are not a string.
    - An `input_text` part in an assistant message; an `input_file` with `file_data` and no `filename`.
    - An `output` that is no string or list of content parts, or is over 10,485,760 characters; text that is not JSON,
      for a function that declares an `output_schema`.
    - The output of a computer call that doesn't acknowledge each of its pending safety checks.
    - A `call_id` that is empty or over 64 characters; an item `id` that is over 64 characters, or has another kind's
      prefix; a call whose `name` has a character that no tool's may have.
    - A call that has lost its `namespace`; `encrypted_content` that was cut or masked.
    - `previous_response_id` together with `conversation`; more than 20 items added to a conversation at once.
    - On a WebSocket, a `stream_id` with other characters than letters, digits, `_`, `-` and `.`, or a 33rd one.

    What a compatible server gave out, and the app only sends back, is not held against the app.
    """
    if "messages" in turn.fields:
        yield Defect(
            what=f"turn {turn.number} sends `messages`, as in Chat Completions",
            api_error=ApiError(
                "Unsupported parameter: 'messages'. In the Responses API, this parameter has moved to 'input'.",
                None,
                "unsupported_parameter",
            ),
            fix="pass the conversation as input=[...].",
            cause="messages",
        )
    if turn.fields.get("conversation") and turn.fields.get("previous_response_id"):
        yield Defect(
            what=f"turn {turn.number} sends both previous_response_id and conversation",
            api_error=ApiError(
                "Mutually exclusive parameters. Ensure you are only providing one of: 'previous_response_id' or "
                "'conversation'.",
                None,
                "mutually_exclusive_parameters",
                quoted=False,
            ),
            fix="keep one of them.",
            cause="exclusive",
        )
    if turn.request.connection is not None:
        yield from _bad_lanes(turn)
    for entry in turn.new:
        if entry.index is None or entry.by_reference:
            continue  # The request doesn't spell this item out.
        for check in _CHECKS.get(entry.role, ()):
            defect = check(entry, turn)
            if defect:
                yield replace(
                    defect,
                    what=f"turn {turn.number} sends {defect.what}",
                    tool=tool_of(entry),
                    call_id=entry.key,
                    cause=defect.cause or check,
                    explains=[*defect.explains, MalformedItem(entry), OrphanOutput(entry)],
                )


def _bad_lanes(turn: Turn) -> Iterator[Defect]:
    lane = turn.fields.get("stream_id")
    if lane is None:
        return
    if not isinstance(lane, str) or not LANE_NAME.fullmatch(lane):
        yield Defect(
            what=f"turn {turn.number} sends the stream_id {brief(repr(lane))}, which can't name a lane",
            api_error=ApiError("Invalid 'stream_id'.", "stream_id", "invalid_stream_id", quoted=False),
            fix="use 1 to 256 ASCII letters, digits, `_`, `-` and `.`.",
            cause="lane's name",
        )
    elif not turn.has_room_for_lane:
        yield Defect(
            what=f"turn {turn.number} opens a new lane on a WebSocket that has had {MOST_LANES}",
            api_error=ApiError("Too many streams.", "stream_id", "websocket_stream_limit_reached", quoted=False),
            fix="use the stream_id of a finished lane again, or open another connection.",
            cause="too many lanes",
        )


malformed_request.also(on="turn")(outputs_off_schema)
