"""What tools send back to the model."""

import json
from collections.abc import Iterator

from callsheet._json import Json, text_at
from callsheet._ledger import Turn
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import MalformedItem
from callsheet._rules.wording import label, tool_of
from callsheet._settings import Settings
from callsheet._text import brief
from callsheet._wire.items import REDACTED, TEXT_OUTPUTS

_parse_strictly = json.JSONDecoder(parse_constant=int, parse_int=str).decode  # int() refuses NaN and Infinity.


@rule("advice", on="turn")
def non_json_output(turn: Turn) -> Iterator[Defect]:
    """A function's output is text that is not JSON.

    The API takes any string. A small JSON object names each value, keeps an error apart from a result, and can be
    checked by a test. `str(result)` gives Python's spelling, not JSON; use `json.dumps(result)`. Allow the rule for a
    tool whose result really is prose.
    """
    for output in turn.new:
        if output.type != "function_call_output":
            continue
        text = output.item.get("output")
        if not isinstance(text, str) or REDACTED in text or _is_json(text):
            continue
        if text.startswith(("{'", "['", "[{'")):
            fix = "that is str() of a Python value. Use:"
            example = '"output": json.dumps(result)'
        else:
            fix = "return a small JSON object:"
            example = '"output": json.dumps({"result": ...})'
        yield Defect(
            what=f"turn {turn.number} answers {label(output)} with text that is not JSON",
            evidence=[f"output  {brief(text) or '(empty)'}"],
            fix=fix,
            example=example,
            tool=tool_of(output),
            call_id=output.key,
            cause=tool_of(output),
            subject=MalformedItem(output),
        )


def _is_json(text: str) -> bool:
    try:
        _parse_strictly(text)
    except ValueError:
        return False
    except RecursionError:
        return True  # It is too deep to tell, so the app gets the benefit of the doubt.
    return True


@rule("advice", on="settings")
def oversized_output(turn: Turn, settings: Settings) -> Iterator[Defect]:
    """A tool's output is longer than `callsheet_max_output` characters (20,000 by default).

    An output stays in the context, so it is paid for again in every later turn, and it buries what the model needed.
    Return the few fields or rows that answer the call, with a hint at the next step. Images and files don't count.
    """
    for output in turn.new:
        if output.type not in TEXT_OUTPUTS:
            continue
        size = _characters_in(output.item.get("output"))
        if size > settings.max_output:
            yield Defect(
                what=f"turn {turn.number} answers {label(output)} with {size:,} characters; "
                f"callsheet_max_output is {settings.max_output:,}",
                fix="return a small result, with a hint at the next step:",
                example='{"results": [...], "total": 240, "next_step": "Call again with page=2, or narrow the query."}',
                tool=tool_of(output),
                call_id=output.key,
                cause=tool_of(output),
                subject=MalformedItem(output),
            )


def _characters_in(output: Json) -> int:
    if isinstance(output, str):
        return len(output)
    if isinstance(output, list):
        return sum(len(text_at(part, "text") or "") for part in output)
    return 0
