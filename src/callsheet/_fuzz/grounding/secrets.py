"""Keeps the environment's secrets from being used as values, whole, in part or in another case."""

import os
import re

from callsheet._fuzz.snippets import new_redactor
from callsheet._redaction import credentials
from callsheet._wire.items import REDACTED

_SHORTEST_PART = 8
_SHORTEST_SECRET = 4


class SecretFilter:
    def __init__(self) -> None:
        self._redactor = new_redactor()
        self._variables_seen: set[tuple[str, str]] = set()
        self._secrets: list[str] = []
        self._verdicts: dict[str, bool] = {}
        self.learn_environment()

    def learn_environment(self) -> None:
        """An app may load its `.env` file at any time."""
        unseen = [variable for variable in os.environ.items() if variable not in self._variables_seen]
        if not unseen:
            return
        self._variables_seen.update(unseen)
        self._redactor.learn_environment()
        self._verdicts.clear()
        for name, value in unseen:
            self._secrets += [secret.casefold() for secret in self._secrets_in(name, value)]

    def allows(self, value: str) -> bool:
        if value not in self._verdicts:
            self._verdicts[value] = not self._is_secret(value)
        return self._verdicts[value]

    def without_secrets(self, text: str) -> str:
        """Split into words, a secret could leave parts that are too short to recognise. So it goes first."""
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_PART and secret in text.casefold():
                text = re.sub(re.escape(secret), " ", text, flags=re.IGNORECASE)
        return text

    def _secrets_in(self, name: str, value: str) -> list[str]:
        value = value.strip().strip("'\"")
        if len(value) < _SHORTEST_SECRET:
            return []
        if credentials.of_setting(name) >= credentials.Suspicion.LIKELY and not credentials.is_location(value):
            return [value]
        # Under any other name, it may be a URL with a password in it.
        harmless_parts = self._redactor.text(value).split(REDACTED)
        found = re.fullmatch("(.+?)".join(map(re.escape, harmless_parts)), value, re.DOTALL)
        return list(found.groups()) if found else [value]

    def _is_secret(self, value: str) -> bool:
        folded = value.strip().casefold()
        for secret in self._secrets:
            is_part = len(folded) >= _SHORTEST_PART and folded in secret
            holds_it = len(secret) >= _SHORTEST_PART and secret in folded
            if folded == secret or is_part or holds_it:
                return True
        return REDACTED in self._redactor.text(value)
