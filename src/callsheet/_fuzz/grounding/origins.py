"""Which call made each id, and whether it is the same in every run.

An id that the app makes anew can't be pasted into a script. So a value from an output is used through a link, until
another run has given it again.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from callsheet._fuzz.grounding.attempts import Attempt
from callsheet._fuzz.grounding.outputs import Field, Output
from callsheet._fuzz.grounding.slots import Slot, name_of_slot
from callsheet._fuzz.grounding.words import LONGEST_VALUE, words_of_name
from callsheet._json import fingerprint
from callsheet._simulator.links import FromOutput, part_of
from callsheet._values import Scalar

_MOST_ORIGINS = 200_000
_MOST_IN_A_TEXT = 20
_MOST_LASTING = 8
_ID = r"\w(?:[\w.@/-]*\w)?"
_ID_WORDS = {"id", "number", "no", "num", "key", "ref", "reference", "handle", "token"}
_LEAD = re.compile(r"""[A-Za-z_]{0,30}[\s:=#"'{\[(]{0,6}$""")


@dataclass
class Origin:
    maker: Attempt
    link: FromOutput
    kind: type
    """That of the value which the link gives."""
    changes_state: bool
    """Whether the value may be of no use unless its maker has run."""
    first_run: int
    came_again: bool = False


class Origins:
    def __init__(self) -> None:
        self._by_value: dict[str, Origin] = {}
        self._first_values: dict[tuple[FromOutput, str], Scalar] = {}
        """What each link first gave, for each of its maker's arguments."""
        self._varying: set[FromOutput] = set()
        """The links that have given two values for the same arguments."""
        self._lasting: dict[FromOutput, list[Scalar]] = defaultdict(list)

    def note(self, value: Scalar, origin: Origin) -> None:
        if len(self._by_value) >= _MOST_ORIGINS:
            return
        if self._first_values.setdefault((origin.link, fingerprint(origin.maker.arguments)), value) != value:
            self._varying.add(origin.link)
        known = self._by_value.setdefault(str(value), origin)
        # Another tool may list what earlier runs have left behind, which proves nothing.
        if known.first_run != origin.first_run and known.link.tool == origin.link.tool and not known.came_again:
            known.came_again = True
            self._lasting[known.link].append(value)

    def of(self, slot: Slot, value: Scalar) -> Origin | None:
        if _is_common(value) and _ID_WORDS.isdisjoint(words_of_name(name_of_slot(slot))):
            return None
        return self._by_value.get(str(value))

    def needs_a_link(self, origin: Origin) -> bool:
        return not origin.came_again or self.is_fresh(origin)

    def is_fresh(self, origin: Origin) -> bool:
        """Whether it is known to be made anew. A counter's ids come again, but depend on the calls before them."""
        return origin.link in self._varying and (origin.changes_state or not origin.came_again)

    def is_redundant(self, value: Scalar) -> bool:
        """Whether it is one more of the fresh ids that all stand for the same link."""
        origin = self._by_value.get(str(value))
        return origin is not None and not _is_common(value) and self.is_fresh(origin)

    def lasting_values(self, link: FromOutput) -> list[Scalar]:
        """Some of those that the link has given in more than one run, and that a script could therefore spell out."""
        if link.convert is not None:
            return []
        return self._lasting[FromOutput(link.tool, *link.path, pattern=link.pattern)][:_MOST_LASTING]


def _is_common(value: Scalar) -> bool:
    """Such a value would also turn up by chance."""
    return len(str(value)) < 4


def links_into(tool: str, output: Output, field: Field) -> Iterator[tuple[Scalar, FromOutput]]:
    """Each value in a field that could be an id, with the link that gives it."""
    value = field.value
    if isinstance(value, float):
        return
    if _is_common(value) and _ID_WORDS.isdisjoint(words_of_name(" ".join(field.names))):
        return
    if field.is_key:
        yield from _links_by_pattern(tool, output, (), output.text, [str(value)])
    elif field.path and len(str(value)) <= LONGEST_VALUE and not re.search(r"\s", str(value)):
        yield value, FromOutput(tool, *field.path)
    else:
        text = str(value) if field.path else output.text
        words = [word for word in re.findall(_ID, text[:2000]) if not word.isalpha()]
        yield from _links_by_pattern(tool, output, field.path, text, words[:_MOST_IN_A_TEXT])


def _links_by_pattern(
    tool: str, output: Output, path: Slot, text: str, words: list[str]
) -> Iterator[tuple[Scalar, FromOutput]]:
    """A word is found by what stands before it, or else by how many words do."""
    for word in words:
        before = text[: text.find(word)]
        lead = _LEAD.search(before[-36:])
        patterns = [rf"^(?>\W*{_ID}){{{len(re.findall(_ID, before))}}}\W*({_ID})"]
        if lead and lead[0]:
            patterns.insert(0, f"{re.escape(lead[0])}({_ID})")
        for pattern in patterns:
            link = FromOutput(tool, *path, pattern=pattern)
            if part_of(output.text, link) == word:
                yield word, link
                break
