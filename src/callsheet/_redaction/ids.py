"""Signs that a value is the id of a record, although its name and its looks would suit a credential.

They clear only suspects. What a header, a variable or a name such as `password` gives away goes regardless.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from urllib.parse import parse_qsl, urlsplit

from callsheet._exchange import RawExchange, Request
from callsheet._json import Json, JsonObject
from callsheet._redaction import credentials
from callsheet._redaction.credentials import Suspicion
from callsheet._redaction.json_text import parse_container
from callsheet._redaction.selectors import answered_tool, distinct_items, tool_names

_REFUSED = (400, 401, 403)
_FIELD_OF_A_LOGIN = re.compile(r"expir|ttl|user|session|scope|refresh|token_?type", re.IGNORECASE)


def ids_in(exchanges: Sequence[RawExchange], authenticated_paths: Container[str]) -> set[str]:
    """The values that the exchanges use as ids.

    `authenticated_paths` are the paths of the URLs that were asked for with a credential in a header.
    """
    # An endpoint or a tool that hands out credentials lists them as records too, and the app may pass that list on.
    in_data = _IdFinder()
    in_credentials = _IdFinder()
    tools = tool_names(exchanges)
    for item in distinct_items(exchanges):
        tool = answered_tool(item, tools)
        if tool is not None and credentials.is_about_credentials(tool):
            in_credentials.read(item)
        else:
            in_data.read(item)
    for exchange in exchanges:
        finder = in_data
        if credentials.is_about_credentials(_last_steps(exchange.url)):
            finder = in_credentials
        finder.read(exchange.sent.fields, in_request=True)
        finder.read(exchange.response)
    ids = in_data.ids | _varying_values(exchanges, authenticated_paths)
    return ids - in_credentials.ids


def _last_steps(url: str) -> str:
    """The end of a URL's path, which says what it serves, as in `/api_keys` and `/api_keys/7`."""
    steps = urlsplit(url).path.strip("/").split("/")
    return "/".join(steps[-2:])


class _IdFinder:
    """Collects the ids in JSON values, and in the JSON that their strings spell."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self._read: dict[int, Json] = {}
        """Requests share their values, so each is read once. Holding a value keeps its `id` its own."""

    def read(self, value: Json, name: str = "", *, in_request: bool = False) -> None:
        """`name` is the field that holds `value`."""
        if isinstance(value, str):
            self.read(parse_container(value), name)
            return
        if not isinstance(value, dict | list) or id(value) in self._read:
            return
        self._read[id(value)] = value
        if credentials.is_about_credentials(name):
            return  # A list of API keys has records and ids too.
        if isinstance(value, list):
            self.ids.update(_keys_of_records(value))
            for element in value:
                self.read(element, name, in_request=in_request)
            return
        # A request is where credentials belong, so what it calls one of its values proves nothing.
        if not in_request:
            self.ids.update(_ids_among(value, from_model=name == "arguments"))
        for key, child in value.items():
            self.read(child, key, in_request=in_request)


def _ids_among(fields: JsonObject, *, from_model: bool) -> Iterator[str]:
    for name, value in fields.items():
        if not isinstance(value, str):
            continue
        is_looked_up = from_model and _may_be_id(name, value) and not credentials.is_as_long_as_a_key(value)
        is_coin = name == "token" and credentials.is_solana_address(value) and not _is_login(fields)
        if credentials.names_an_id(name) or is_looked_up or is_coin:
            yield value


def _is_login(fields: JsonObject) -> bool:
    return any(_FIELD_OF_A_LOGIN.search(name) for name in fields)


def _keys_of_records(records: list[Json]) -> Iterator[str]:
    """The values of a field such as `key`, where it tells the records of a list apart."""
    columns: dict[str, set[str]] = defaultdict(set)
    for record in records:
        if isinstance(record, dict):
            for name, value in record.items():
                if _may_be_id(name, value):
                    columns[name].add(value)
    for values in columns.values():
        if len(values) > 1:
            yield from values


def _varying_values(exchanges: Sequence[RawExchange], authenticated_paths: Container[str]) -> set[str]:
    """The values of a parameter that varies between requests to one place. A credential would stay the same."""
    columns: dict[tuple[str, str, int], set[str]] = defaultdict(set)
    for exchange in exchanges:
        if exchange.status in _REFUSED:
            continue  # The test may have tried a wrong key beside the right one.
        place = exchange.url.partition("?")[0]
        has_header = urlsplit(place).path in authenticated_paths
        for name, value in _lookups(exchange.sent, has_header=has_header):
            # The ids of one kind of record have one length, while a key and its stand-in seldom do.
            columns[place, name, len(value)].add(value)
    varying: set[str] = set()
    for values in columns.values():
        if len(values) > 1:
            varying |= values
    return varying


def _lookups(sent: Request, *, has_header: bool) -> Iterator[tuple[str, str]]:
    """The parameters and fields by which a request may be asking for a record."""
    query = parse_qsl(urlsplit(sent.url).query)
    has_parameter = any(credentials.of_parameter(name) is Suspicion.SURE for name, _ in query)
    for name, value in query:
        # With no other credential in sight, two long keys may well be those of two accounts.
        may_be_the_credential = credentials.is_as_long_as_a_key(value) and not has_header and not has_parameter
        if _may_be_id(name, value) and not may_be_the_credential:
            yield name, value
    if isinstance(sent.fields, dict):
        for name, value in sent.fields.items():
            if _may_be_id(name, value):
                yield name, value


def _may_be_id(name: str, value: Json) -> bool:
    if not isinstance(value, str) or credentials.has_vendors_prefix(value):
        return False
    return name.lower() != "appid" and credentials.of_parameter(name) is Suspicion.POSSIBLE
