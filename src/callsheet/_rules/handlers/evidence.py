"""What the rules on handlers share."""

from pathlib import PurePath

from callsheet._json import JsonObject, object_at
from callsheet._ledger import RawHistory, Turn
from callsheet._observed import HandlerRun
from callsheet._text import brief
from callsheet._values import letters_of
from callsheet._wire.items import name_of, payload_of


def run_in_words(run: HandlerRun) -> str:
    """Such as `refund, from loop.py:12, returned`. Its values are left out, since they may hold secrets."""
    words = [brief(run.handler.name)]
    line = run.site.users or run.site.nearest
    if line is not None:
        words.append(f"from {brief(PurePath(line.file).name)}:{line.number}")
    endings = {"running": "had not ended", "raised": f"raised {brief(run.error)}"}
    return ", ".join([*words, endings.get(run.ending, "returned")])


def ran(run: HandlerRun) -> str:
    """A line of evidence."""
    return f"        you ran        {run_in_words(run)}"


def turn_from(exchange: int, history: RawHistory) -> Turn:
    """The first turn that is not before an exchange, or else the last of all."""
    turns = history.ledger.turns
    return next((turn for turn in turns if turn.exchange >= exchange), turns[-1])


def declared_arguments(turn: Turn, name: str) -> JsonObject | None:
    """The schema of each argument of a function. None for any other tool, or where any names may be given."""
    for tool in turn.tools():
        if tool.name == name and tool.type == "function":
            parameters = object_at(tool.definition, "parameters")
            if "properties" in parameters or parameters.keys() <= {"type"}:
                return object_at(parameters, "properties")
    return None


def may_be_respelt(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether each value that only `other` has may come of tidying or shortening one that only `one` has."""
    originals = [letters_of(value) for value in one - other]
    return all(
        any(letters in original or (original and original in letters) for original in originals)
        for letters in map(letters_of, other - one)
    )


def as_written(call: JsonObject) -> str:
    return f"{brief(name_of(call))}({brief(payload_of(call) or '')})"
