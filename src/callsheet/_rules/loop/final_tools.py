"""Whether a call is the model's structured answer, at which a framework stops on purpose."""

import re

from callsheet._json import text_at
from callsheet._ledger import Response
from callsheet._wire.items import name_of
from callsheet._wire.tools import Tool

_FINAL_NAME = re.compile(r"final_(result|answer|output|response)(_\w+)?")
_FINAL_DESCRIPTION = re.compile(r"final response which ends this conversation|as the last and final tool")
_NAME_OF_A_CLASS = re.compile(r"[A-Z]\w*[a-z]\w*")


def ends_in_a_final_tool(response: Response) -> bool:
    """No request follows such a call, so those beside it can't be answered either."""
    turn = response.turn
    if turn is None or response.continued_by:
        return False
    called = {name_of(call.item) for call in response.calls}
    choice = turn.fields.get("tool_choice")
    is_forced = choice == "required" or text_at(choice, "type") == "function" or text_at(choice, "mode") == "required"
    return any(tool.name in called and _is_final(tool, is_forced=is_forced) for tool in turn.tools())


def _is_final(tool: Tool, *, is_forced: bool) -> bool:
    """A model that must call can end a run only by a call. A schema's tool is then named after its class."""
    name = tool.name or ""
    if _FINAL_NAME.fullmatch(name) or _FINAL_DESCRIPTION.search(text_at(tool.definition, "description") or ""):
        return True
    return is_forced and bool(_NAME_OF_A_CLASS.fullmatch(name))
