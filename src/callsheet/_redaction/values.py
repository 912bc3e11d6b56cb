"""Copying a JSON value without its secrets, and without what the paths of `redact` select."""

from callsheet._json import Json, JsonObject
from callsheet._redaction.cleaner import Cleaner
from callsheet._redaction.credentials import has_digit
from callsheet._redaction.fields import FoundIn, NamedFields, without_tool_secrets
from callsheet._redaction.forms import clean_url
from callsheet._redaction.json_text import changed_list, parse_container, respell
from callsheet._redaction.opaque import BASE64_FIELDS, fits_base64
from callsheet._redaction.selectors import Cursor, enter, selects
from callsheet._wire.items import REDACTED

URL_FIELDS = ("image_url", "file_url")


class ValueCleaner:
    """Cleans every string in a JSON value, and removes what a cursor selects.

    `with_numbers` lets patterns match numbers too. The API's own numbers are counts and times, and stay.
    """

    def __init__(self, cleaner: Cleaner, *, with_numbers: bool) -> None:
        self._cleaner = cleaner
        self._secrets = cleaner.secrets
        self._with_numbers = with_numbers

    def clean(self, value: Json, cursor: Cursor, key: str = "") -> Json:
        """`key` is the field that holds `value`. A value that loses nothing is not copied."""
        if value is None:
            return None
        if selects(cursor):
            self._learn_selected(value)
            return REDACTED
        if isinstance(value, str):
            return self._string(value, cursor, key)
        if isinstance(value, list):
            return self._list(value, cursor)
        if isinstance(value, dict):
            return self._object(value, cursor)
        if self._with_numbers:
            return self._cleaner.number(value)
        return value

    def _list(self, values: list[Json], cursor: Cursor) -> list[Json]:
        if self._spells_secret(values):
            return []
        return changed_list(values, lambda index, child: self.clean(child, enter(cursor, index)))

    def _spells_secret(self, values: list[Json]) -> bool:
        """Log probabilities repeat a text token by token."""
        if not values or not all(isinstance(entry, dict) and "top_logprobs" in entry for entry in values):
            return False
        text = "".join(str(entry.get("token")) for entry in values)
        return self._cleaner.text(text) != text

    def _object(self, fields: JsonObject, cursor: Cursor) -> JsonObject:
        safe = self._without_secret_results(without_tool_secrets(fields, self._secrets))
        cleaned = {self._cleaner.text(key): self.clean(child, enter(cursor, key), key) for key, child in safe.items()}
        return fields if cleaned == fields else cleaned

    def _without_secret_results(self, item: JsonObject) -> JsonObject:
        """A tool's output is read like another service's reply. Its arguments are not: the handler needs them."""
        if item.get("role") == "tool":
            key = "content"
        elif "call_id" in item or item.get("type") == "mcp_call":
            key = "output"
        else:
            return item
        result = item.get(key)
        named = NamedFields(self._secrets, FoundIn.REPLY, reads_text=True)
        if key == "output" and isinstance(result, str):
            return item | {key: named.in_text(result)}  # Replay parses this text, so a gap may be several words.
        if result:
            return item | {key: named.without_secrets(result)}
        return item

    def _string(self, text: str, cursor: Cursor, key: str) -> str:
        if key == "encrypted_content" or (key in BASE64_FIELDS and fits_base64(text)):
            return text
        if key in URL_FIELDS and text.startswith("http"):
            return clean_url(text, self._cleaner)
        value = parse_container(text) if cursor else None
        if value is not None:
            cleaned = ValueCleaner(self._cleaner, with_numbers=True).clean(value, cursor)
            return self._cleaner.around_json(respell(text, value, cleaned))
        return self._cleaner.text(text)

    def _learn_selected(self, value: Json, *, inside: bool = False) -> None:
        """A selected value's echoes go too. Inside a selected object, words such as "shipped" are left out."""
        if isinstance(value, str):
            if not inside or _is_distinct(value):
                self._secrets.add(value)
            value = parse_container(value)
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list):
            for child in value:
                self._learn_selected(child, inside=True)


def _is_distinct(value: str) -> bool:
    return "@" in value or len(value) >= 16 or (len(value) >= 8 and has_digit(value))
