"""How a sent request differs in meaning from a recorded one."""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple

from callsheet._cassette.binding.bindings import Bindings
from callsheet._cassette.matching import form_fields
from callsheet._cassette.matching.addresses import address
from callsheet._cassette.matching.alignment import ABSENT, aligned
from callsheet._cassette.matching.defaults import USERS_OWN_DATA, is_default
from callsheet._cassette.matching.texts import Texts
from callsheet._exchange import Items, RawExchange, Request
from callsheet._json import Json, JsonObject, parse_or, text_at
from callsheet._redaction.identity import IDENTITY_FIELDS
from callsheet._redaction.redactor import Redactor
from callsheet._redaction.secrets import may_name_secret
from callsheet._redaction.selectors import (
    JSON_IN_TEXT,
    QUERY,
    Cursor,
    Key,
    Selectors,
    answered_tool,
    enter,
    selects,
    tool_names,
)
from callsheet._redaction.values import URL_FIELDS
from callsheet._wire.endpoints import other_api_path
from callsheet._wire.items import REDACTED, answered_call

ADDRESS = "URL"

_CONVERSATION_LISTS = (("input",), ("items",), ("messages",))
_FRACTION_OR_EXPONENT = re.compile(r"\d[.eE]|NaN")


class Difference(NamedTuple):
    path: tuple[Key, ...]
    recorded: Json
    """Or `ABSENT`, as `sent` may be."""
    sent: Json
    tool: str | None = None
    """The tool whose output the path leads into."""


class _Place(NamedTuple):
    """Where two values stand in their requests."""

    path: tuple[Key, ...]
    ignored: Cursor
    api_request: Request | None
    """Set where the API says what the fields mean. It is None in the user's own data, and for other services."""
    aligns: bool = False
    """Whether an item that was added or removed counts alone, or moves all those after it out of place."""

    def at(self, key: Key) -> "_Place":
        api_request = None if key in USERS_OWN_DATA else self.api_request
        return _Place((*self.path, key), enter(self.ignored, key), api_request, self.aligns)


class _Alike(NamedTuple):
    """Two requests that are the same outside their input. Holding them keeps the ids of their values their own."""

    recorded: Request
    sent: Request
    took_a_binding: bool


class Comparison:
    def __init__(
        self,
        ignore: Selectors,
        redactor: Redactor,
        recorded: Sequence[RawExchange],
        bindings: Bindings,
        on_gap: Callable[[str], None] = lambda text: None,
        *,
        was_filtered: bool = False,
    ) -> None:
        """`on_gap` is told what was sent wherever the recording has lost a secret.

        A recording that `was_filtered` may have lost a secret's whole field, as vcrpy's filters have it.
        """
        self._was_filtered = was_filtered
        self._ignore = ignore
        self._redactor = redactor
        self._recorded = recorded
        self._bindings = bindings
        self._on_gap = on_gap
        self._texts = Texts(ignore, redactor, bindings, on_gap)
        self._same_outsides: dict[Hashable, _Alike] = {}
        self._same_inputs: dict[tuple[Items, Items], bool] = {}

    @cached_property
    def _tools(self) -> Mapping[str, str]:
        return tool_names(self._recorded)

    def same(self, recorded: Request, sent: Request, *, any_host: bool) -> bool:
        """Like having no `differences`, but goes over only the items that an earlier call did not."""
        if not self._same_outside_input(recorded, sent, any_host):
            return False
        was, now = recorded.input_list, sent.input_list
        if was and now and was.length == now.length and _is_for_api(sent, any_host):
            return self._same_input(was, now, sent)
        return not any(self._in_input(recorded, sent, self._root(sent, any_host).at("input")))

    def differences(self, recorded: Request, sent: Request, *, any_host: bool) -> Iterator[Difference]:
        """Each shows the recorded value with today's in place of those that are bound."""
        root = self._root(sent, any_host)._replace(aligns=True)
        yield from self._outside_input(recorded, sent, root, any_host)
        yield from self._in_input(recorded, sent, root.at("input"))

    def _root(self, sent: Request, any_host: bool) -> _Place:
        return _Place((), self._ignore.root, sent if _is_for_api(sent, any_host) else None)

    def _same_outside_input(self, recorded: Request, sent: Request, any_host: bool) -> bool:
        """The turns of a loop mostly have the very fields of the one before."""
        sides = (recorded.method, recorded.url, id(recorded.fields), sent.method, sent.url, id(sent.fields), any_host)
        have_lists = recorded.input_list is not None and sent.input_list is not None
        if have_lists and sides in self._same_outsides:
            self._bindings.had_a_say |= self._same_outsides[sides].took_a_binding
            return True
        if any(self._outside_input(recorded, sent, self._root(sent, any_host), any_host)):
            return False
        if have_lists:
            self._bindings.tentative.put(self._same_outsides, sides, _Alike(recorded, sent, self._bindings.had_a_say))
        return True

    def _same_input(self, recorded: Items, sent: Items, api_request: Request) -> bool:
        # Go back to where an earlier call left off, or to where both lists are one and the same.
        unseen = []
        while recorded is not sent and recorded.parent and sent.parent:
            verdict = self._same_inputs.get((recorded, sent))
            # Outputs that differ so far may be in another order, which those that follow make good.
            if verdict or (verdict is False and not answered_call(recorded.item)):
                break
            unseen.append((recorded, sent))
            recorded, sent = recorded.parent, sent.parent
        unseen.reverse()
        same = self._same_inputs.get((recorded, sent), True)
        if same and unseen and self._differ_only_in_uuids(unseen):
            self._remember_input(*unseen[-1], same)
            return True

        place = self._root(api_request, any_host=True).at("input")
        in_order = _in_recorded_order([was.item for was, _ in unseen], [now.item for _, now in unseen])
        for (recorded, sent), item in zip(unseen, in_order, strict=True):
            if same and recorded.item is not item:
                same = not any(self._item(recorded.length - 1, recorded.item, item, place))
            if (recorded, sent) == unseen[-1] or not answered_call(recorded.item):
                self._remember_input(recorded, sent, same)
        return same

    def _differ_only_in_uuids(self, pairs: Sequence[tuple[Items, Items]]) -> bool:
        """The commonest way for items to vary. This spares them the general walk, at every turn."""
        before = self._bindings.tentative.mark()
        for recorded, sent in pairs:
            if recorded.item is not sent.item and not self._binds_uuids(recorded.item, sent.item):
                self._bindings.tentative.undo(before)
                return False
        return True

    def _binds_uuids(self, recorded: Json, sent: Json) -> bool:
        if type(recorded) is not dict or type(sent) is not dict or recorded.keys() != sent.keys():
            return False
        if recorded.get("call_id") != sent.get("call_id"):
            return False  # They may be two outputs that have changed places.
        for key, was in recorded.items():
            now = sent[key]
            if type(was) is not str or type(now) is not str or not (was == now or self._bindings.binds_uuids(was, now)):
                return False
        return True

    def _remember_input(self, recorded: Items, sent: Items, same: bool) -> None:
        if self._bindings.had_a_say:  # The verdict goes if the pairs go.
            self._bindings.tentative.put(self._same_inputs, (recorded, sent), same)
        else:
            self._same_inputs[recorded, sent] = same

    def _outside_input(self, recorded: Request, sent: Request, root: _Place, any_host: bool) -> Iterator[Difference]:
        was, now = address(recorded.url, any_host=any_host), address(sent.url, any_host=any_host)
        if recorded.method != sent.method or not self._texts.same_place(was.place, now.place):
            yield Difference((ADDRESS,), f"{recorded.method} {was.place}", f"{sent.method} {now.place}")
        if was.query or now.query:
            yield from self._values(form_fields.flat(was.query), form_fields.flat(now.query), root.at(QUERY))
        if recorded.raw is None and sent.raw is None:
            yield from self._values(_without_input(recorded.fields), _without_input(sent.fields), root)
        else:
            yield from self._other_bodies(recorded, sent, root)

    def _other_bodies(self, recorded: Request, sent: Request, root: _Place) -> Iterator[Difference]:
        """At least one of the two is not a JSON object or list."""
        if recorded.raw is None and recorded.fields is not None:
            # Format 1 kept a body such as `3.10` only as a number.
            now = form_fields.as_text(sent.raw or b"") if sent.fields is None else sent.fields
            yield from self._values(recorded.fields, now, root)
            return
        if sent.raw is None and sent.fields is not None:
            yield from self._values(form_fields.as_text(recorded.raw or b""), sent.fields, root)
            return
        contents = recorded.raw or b"", sent.raw or b""
        old_text, new_text = map(form_fields.as_text, contents)
        old_form, new_form = (form_fields.fields_of(content) if content else {} for content in contents)
        if old_form is None or new_form is None:
            yield from self._values(old_text, new_text, root)
        elif not (old_text.startswith("--") and self._texts.same(old_text, new_text)):  # A pattern may span fields.
            yield from self._values(old_form, new_form, root)

    def _in_input(self, recorded: Request, sent: Request, place: _Place) -> Iterator[Difference]:
        was, now = _input_of(recorded), _input_of(sent)
        if recorded.input_list and sent.input_list and not selects(place.ignored):
            if place.api_request:
                now = _in_recorded_order(was, now)
            for index, old_item, new_item in _side_by_side(was, now, place):
                yield from self._item(index, old_item, new_item, place)
        elif not _is_left_out_alike(was, now, place):
            yield from self._values(was, now, place)

    def _item(self, index: int, recorded: Json, sent: Json, in_list: _Place) -> Iterator[Difference]:
        ignored = self._ignore.at_item(in_list.ignored, index, recorded, self._tools)
        place = _Place((*in_list.path, index), ignored, in_list.api_request, in_list.aligns)
        for difference in self._values(recorded, sent, place):
            if difference.path[2:3] == ("output",):
                difference = difference._replace(tool=answered_tool(recorded, self._tools))
            yield difference

    def _values(self, recorded: Json, sent: Json, place: _Place) -> Iterator[Difference]:
        if recorded is sent or selects(place.ignored):
            return
        if recorded is ABSENT or sent is ABSENT:
            yield Difference(place.path, recorded, sent)
        elif isinstance(recorded, dict) and isinstance(sent, dict):
            yield from self._objects(recorded, sent, place)
        elif isinstance(recorded, list) and isinstance(sent, list):
            if place.api_request and place.path in _CONVERSATION_LISTS:
                sent = _in_recorded_order(recorded, sent)
            for index, was, now in _side_by_side(recorded, sent, place):
                yield from self._values(was, now, place.at(index))
        elif isinstance(recorded, str) and isinstance(sent, str):
            yield from self._strings(recorded, sent, place)
        elif REDACTED not in (recorded, sent) and not self._same_scalar(recorded, sent):
            yield Difference(place.path, recorded, sent)

    def _objects(self, recorded: JsonObject, sent: JsonObject, place: _Place) -> Iterator[Difference]:
        sent = self._with_recorded_keys(recorded, sent)
        for key in recorded | sent:
            was, now = recorded.get(key, ABSENT), sent.get(key, ABSENT)
            if was is now or (type(was) is str and was == now):
                continue
            inner = place.at(key)
            are_two_texts = type(was) is str and type(now) is str  # At most one of them can be the default.
            if not are_two_texts and _is_left_out_alike(was, now, inner._replace(api_request=place.api_request)):
                continue
            if was == REDACTED and now is ABSENT and may_name_secret(key):
                continue  # Clients leave out a parameter that is None, as a key is where its variable is unset.
            if was is ABSENT and self._was_filtered and not place.api_request and may_name_secret(key):
                continue
            if key == "encrypted_content" and place.api_request and isinstance(was, str) and isinstance(now, str):
                continue  # It differs from one event of a stream to the next.
            yield from self._values(was, now, inner)

    def _with_recorded_keys(self, recorded: JsonObject, sent: JsonObject) -> JsonObject:
        """Keys can vary or be redacted too, as in a map by id."""
        lost = [key for key in recorded if key not in sent]
        if not lost:
            return sent
        new = [key for key in sent if key not in recorded]
        twins = {now: was for was, now in zip(lost, new, strict=False) if self._texts.same(was, now)}
        return {twins.get(key, key): value for key, value in sent.items()}

    def _strings(self, recorded: str, sent: str, place: _Place) -> Iterator[Difference]:
        key = place.path[-1] if place.path else None
        if recorded == REDACTED and place.path and place.path[0] not in IDENTITY_FIELDS:
            self._on_gap(sent)
        if self._texts.same(recorded, sent):
            return
        if key in URL_FIELDS and self._texts.same(recorded, self._redactor.url(sent)):
            return
        if place.ignored or key in JSON_IN_TEXT:
            # Only the spelling of strings, objects and lists is free. A bare 3.10 may be a version, and is not 3.1.
            was, now = _json_in(recorded), _json_in(sent)
            if isinstance(was, dict | list) and isinstance(now, dict | list):
                yield from self._values(was, now, place._replace(api_request=None))
                return
            if key in JSON_IN_TEXT and isinstance(was, str) and isinstance(now, str) and self._texts.same(was, now):
                return
        yield Difference(place.path, self._texts.as_of_today(recorded, sent) if place.aligns else recorded, sent)

    def _same_scalar(self, recorded: Json, sent: Json) -> bool:
        if type(recorded) in (int, float) and type(sent) in (int, float):
            return bool(recorded == sent) or self._texts.same(str(recorded), str(sent))
        return type(recorded) is type(sent) and recorded == sent


def _is_for_api(sent: Request, any_host: bool) -> bool:
    return any_host or bool(other_api_path(sent.url) and text_at(sent.fields, "model"))


def _is_left_out_alike(recorded: Json, sent: Json, place: _Place) -> bool:
    """Whether each of the two is absent, or is what the API takes an absent field for."""
    request = place.api_request
    if request is None:
        return recorded is ABSENT and sent is ABSENT
    return all(value is ABSENT or is_default(value, place.path, request) for value in (recorded, sent))


def _side_by_side(recorded: Sequence[Json], sent: Sequence[Json], place: _Place) -> Iterator[tuple[int, Json, Json]]:
    if place.aligns and place.api_request and len(recorded) != len(sent):
        yield from aligned(recorded, sent)
        return
    for index, (was, now) in enumerate(zip_longest(recorded, sent, fillvalue=ABSENT)):
        yield index, was, now


def _in_recorded_order(recorded: Sequence[Json], sent: Sequence[Json]) -> list[Json]:
    """`sent`, with each run of outputs in the order that the recording answers the same calls.

    An app may send the outputs of parallel calls as they finish, which is chance.
    """
    ordered = list(sent)
    start = 0
    for are_outputs, run in groupby(map(answered_call, recorded), key=bool):
        call_ids = list(run)
        end = start + len(call_ids)
        if are_outputs and len(call_ids) > 1:
            outputs = {answered_call(item): item for item in sent[start:end]}
            if len(outputs) == len(call_ids) and outputs.keys() == set(call_ids):
                ordered[start:end] = [outputs[call_id] for call_id in call_ids]
        start = end
    return ordered


def _json_in(text: str) -> Json:
    """The value that a text spells, or None. A number that a float can't hold stays as its text."""
    value = parse_or(text)
    if isinstance(value, dict | list) and _FRACTION_OR_EXPONENT.search(text):
        return json.loads(text, parse_float=_float_or_text, parse_constant=str)
    return value


def _float_or_text(text: str) -> float | str:
    number = float(text)
    try:
        return number if Decimal(repr(number)) == Decimal(text) else text
    except ArithmeticError:
        return text


def _input_of(request: Request) -> Json:
    if request.input_list:
        return request.input_list.to_list()
    return request.fields.get("input", ABSENT) if isinstance(request.fields, dict) else ABSENT


def _without_input(fields: Json) -> Json:
    if isinstance(fields, dict):
        return {key: value for key, value in fields.items() if key != "input"}
    return fields
