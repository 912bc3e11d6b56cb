"""A secret can be split over a stream's deltas, so those of one text are judged together."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from callsheet._json import Json
from callsheet._wire.events import SAY_WHICH_TEXT
from callsheet._wire.items import REDACTED

_INDEXES = ("index", *SAY_WHICH_TEXT)
_PLACE = ("type", *_INDEXES)
"""The fields that say which text a delta belongs to."""

KeyPath = tuple[str | int, ...]


class Delta(NamedTuple):
    """A string in an event, which may be a piece of a longer text."""

    event: int
    path: KeyPath
    text: str


def rejoin(events: Sequence[Json], clean: Callable[[str, Json, KeyPath], str]) -> list[Json]:
    """The events, with each text that their strings add up to cleaned.

    `clean` is given a whole text, the first event that has a piece of it, and the path to that piece.
    """
    texts: dict[Hashable, list[Delta]] = defaultdict(list)
    for number, event in enumerate(events):
        for place, path, text in _strings(event, (), ()):
            texts[place].append(Delta(number, path, text))
    cleaned = list(events)
    for deltas in texts.values():
        pieces = [delta.text for delta in deltas]
        whole = "".join(pieces)
        safe = clean(whole, events[deltas[0].event], deltas[0].path)
        if safe == whole:
            continue
        for delta, piece in zip(deltas, _cut_alike(safe, pieces), strict=True):
            if piece != delta.text:
                cleaned[delta.event] = _with_piece(cleaned[delta.event], delta.path, piece)
    return cleaned


def _strings(value: Json, place: tuple[str, ...], path: KeyPath) -> Iterator[tuple[Hashable, KeyPath, str]]:
    """Each string, with the place that it shares with the other pieces of its text."""
    if isinstance(value, str):
        yield place, path, value
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _strings(child, place, (*path, index))
    elif isinstance(value, dict):
        # Only an event's own `type` counts, since a tool call of Chat Completions has one in its first delta alone.
        telling = _INDEXES if path else _PLACE
        marks = [f"{key}={value[key]}" for key in telling if key in value]
        for key, child in value.items():
            if key not in _PLACE and key != "logprobs":
                yield from _strings(child, (*place, *marks, key), (*path, key))


def _with_piece(value: Json, path: KeyPath, piece: str) -> Json:
    """A copy with `piece` at `path`. The `logprobs` on the way go, since they spell the old piece."""
    if not path:
        return piece
    copy = value.copy()
    copy[path[0]] = _with_piece(value[path[0]], path[1:], piece)
    if isinstance(copy, dict) and copy.get("logprobs"):
        copy["logprobs"] = [] if isinstance(copy["logprobs"], list) else None
    return copy


class _Kept(NamedTuple):
    """A stretch that the cleaned text shares with the original."""

    start: int
    start_in_safe: int
    length: int


def _cut_alike(safe: str, pieces: list[str]) -> list[str]:
    """`safe`, cut where the original was. A gap goes to the piece in which its secret began."""
    kept = _kept_stretches("".join(pieces), safe)
    cuts = [0]
    for end in accumulate(map(len, pieces[:-1])):
        stretch = kept[bisect_right(kept, end, key=lambda stretch: stretch.start) - 1]
        offset = end - stretch.start
        if offset > stretch.length:
            offset = stretch.length + len(REDACTED)
        cuts.append(stretch.start_in_safe + offset)
    return [safe[start:end] for start, end in pairwise([*cuts, len(safe)])]


def _kept_stretches(whole: str, safe: str) -> list[_Kept]:
    """The stretches between the gaps of `safe`, each with its place in `whole`."""
    first, *others = safe.split(REDACTED)
    kept = [_Kept(0, 0, len(first))]
    for number, text in enumerate(others, 1):
        last = kept[-1]
        earliest = last.start + last.length + 1
        is_last = number == len(others)
        start = len(whole) - len(text) if is_last else whole.find(text, earliest)
        if start < earliest:
            break  # The text was spelt anew. The rest goes to the last piece.
        kept.append(_Kept(start, last.start_in_safe + last.length + len(REDACTED), len(text)))
    return kept
