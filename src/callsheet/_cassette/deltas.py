"""A secret can be split over a stream's deltas, so those of one text are judged together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from callsheet._json import Json, JsonObject, compact
from callsheet._wire.events import Frame, parse_frames, render_frames

_DELTA_PLACE = ("type", "item_id", "output_index", "content_index", "summary_index")


def clean_deltas(frames: Sequence[Frame], cleaned: Sequence[Frame], clean: Callable[[str, JsonObject], str]) -> None:
    """Set the deltas in `cleaned`, a Responses stream. `clean` is given a whole text and its first event."""
    runs = defaultdict(list)
    for frame, twin in zip(frames, cleaned, strict=True):
        if isinstance(frame, dict) and isinstance(twin, dict) and isinstance(frame.get("delta"), str):
            twin["delta"] = frame["delta"]
            runs[compact([frame.get(key) for key in _DELTA_PLACE])].append((twin, "delta"))
    for run in runs.values():
        first = run[0][0]
        _rejoin(run, lambda text: clean(text, first))  # noqa: B023


def clean_other_stream(text: str, clean: Callable[[str], str]) -> str:
    """Any other stream of JSON events, such as Chat Completions, whose pieces of text are under `delta`."""
    frames = parse_frames(text)
    runs: dict[Hashable, list[tuple[JsonObject, str]]] = defaultdict(list)
    for frame in frames:
        for path, holder, key in _pieces(frame, ()):
            runs[path].append((holder, key))
    changed = [_rejoin(run, clean) for run in runs.values()]
    return render_frames(frames).decode() if any(changed) else text


def _pieces(value: Json, path: tuple[object, ...]) -> Iterator[tuple[Hashable, JsonObject, str]]:
    if isinstance(value, list):
        for child in value:
            yield from _pieces(child, path)
    elif isinstance(value, dict):
        path = (*path, str(value.get("index")))
        for key, child in value.items():
            if not isinstance(child, str):
                yield from _pieces(child, (*path, key))
            elif "delta" in (*path, key):
                yield (*path, key), value, key


def _rejoin(run: list[tuple[JsonObject, str]], clean: Callable[[str], str]) -> bool:
    """Where the pieces add up to a secret, put the cleaned whole in the first, and empty the rest."""
    whole = "".join(holder[key] for holder, key in run)
    if (safe := clean(whole)) == whole:
        return False
    for index, (holder, key) in enumerate(run):
        holder[key] = "" if index else safe
    return True
