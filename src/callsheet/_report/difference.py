"""What changed between two histories, less what changes in every recording."""

from difflib import SequenceMatcher
from typing import NamedTuple

from callsheet._ledger import RawHistory
from callsheet._report.comparable import Fact, facts_of

_CONTEXT_LINES = 2


class Line(NamedTuple):
    sign: str
    """`-`, `+`, a space for context, or `@` for the turn that the next lines are in."""
    text: str


class _Change(NamedTuple):
    sign: str
    fact: Fact


def difference(old: RawHistory, new: RawHistory) -> list[Line]:
    """A unified diff of two histories' transcripts; empty where they are alike."""
    old_facts = list(facts_of(old))
    new_facts = list(facts_of(new))
    old_texts = [fact.text for fact in old_facts]
    new_texts = [fact.text for fact in new_facts]
    if old_texts == new_texts:
        return []

    lines: list[Line] = []
    place = None
    for hunk in SequenceMatcher(None, old_texts, new_texts).get_grouped_opcodes(_CONTEXT_LINES):
        if lines:
            lines.append(Line(" ", "  ..."))
        for action, old_start, old_end, new_start, new_end in hunk:
            if action == "equal":
                changes = [_Change(" ", fact) for fact in new_facts[new_start:new_end]]
            else:
                changes = [_Change("-", fact) for fact in old_facts[old_start:old_end]]
                changes += [_Change("+", fact) for fact in new_facts[new_start:new_end]]
            for sign, fact in _by_place(changes):
                if fact.place != place:
                    place = fact.place
                    lines.append(Line("@", place))
                lines.append(Line(sign, fact.text))
    return lines


def _by_place(changes: list[_Change]) -> list[_Change]:
    """Where a change spans turns, each turn's old lines go beside its new ones. The total stays last."""
    changes_at: dict[str, list[_Change]] = {}
    for change in changes:
        changes_at.setdefault(change.fact.place, []).append(change)
    total = changes_at.pop("total", [])
    return [change for group in changes_at.values() for change in group] + total
