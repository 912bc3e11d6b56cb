"""Learning secrets from what a cassette never stores: headers and the environment."""

import os
import re
from base64 import b64decode
from collections.abc import Mapping
from urllib.parse import unquote

from callsheet._redaction import credentials
from callsheet._redaction.credentials import Suspicion
from callsheet._redaction.fields import FoundIn, NamedFields
from callsheet._redaction.giveaways import without_giveaways
from callsheet._redaction.json_text import parse_container
from callsheet._redaction.secrets import Secrets

_ACCOUNT_HEADERS = ("openai-organization", "openai-project")
_COOKIE_HEADERS = ("cookie", "set-cookie")
_DIGEST_RESPONSE = re.compile(r'\bresponse="?(\w+)')
_NO_SETTINGS = ("PWD", "OLDPWD", "PYTEST_CURRENT_TEST")


def has_credential(headers: Mapping[str, str]) -> bool:
    """Whether a request proves who sent it in a header."""
    return any(credentials.of_field(name) is Suspicion.SURE for name in headers)


class Surroundings:
    """Teaches `secrets` what headers and variables hold. It reads each of them once."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._headers_seen: set[tuple[str, str]] = set()
        self._variables_seen: set[tuple[str, str]] = set()

    def learn_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if (name, value) not in self._headers_seen:
                self._headers_seen.add((name, value))
                self._learn_header(name.lower(), value)

    def learn_environment(self) -> None:
        for name, value in list(os.environ.items()):
            if name not in _NO_SETTINGS and (name, value) not in self._variables_seen:
                self._variables_seen.add((name, value))
                self._learn_variable(name, value)

    def _learn_header(self, name: str, value: str) -> None:
        if name in _COOKIE_HEADERS:
            self._learn_cookies(value)
        elif name in _ACCOUNT_HEADERS:
            self._secrets.consider(value)
        elif value.lower().startswith("basic ") and credentials.of_setting(name):
            self._learn_basic_auth(value[len("basic ") :].strip())
        elif name.endswith("authorization") and value.lower().startswith("digest "):
            self._learn_digest_auth(value)
        elif name.endswith("authorization"):
            self._secrets.consider(value.strip().rpartition(" ")[2])  # Whatever its scheme is called.
            self._learn_setting(name, value)
        else:
            self._learn_setting(name, value)

    def _learn_cookies(self, header: str) -> None:
        for cookie in re.split("[;,]", header):
            name, _, value = cookie.strip().partition("=")
            value = value.strip('"')
            if credentials.is_secret_cookie(name, value):
                self._secrets.add(value)
                self._secrets.add(unquote(value))

    def _learn_basic_auth(self, encoded: str) -> None:
        if len(encoded) >= 8:
            self._secrets.add(encoded)
            self._secrets.add(encoded.rstrip("="))
        try:
            pair = b64decode(encoded)
        except ValueError:
            return
        for encoding in ("utf-8", "latin-1"):  # httpx sends the one, and requests the other.
            user, _, password = pair.decode(encoding, "replace").partition(":")
            self._secrets.consider(password)
            # Some services take the key as the user, with no password or a fixed word for one.
            if not password and "@" not in user:
                self._secrets.consider(user)
            elif not credentials.looks_like_token(password):
                self._secrets.consider(user, Suspicion.LIKELY)

    def _learn_digest_auth(self, header: str) -> None:
        """Only the hash of the password is secret. The rest repeats the server's challenge, which replay needs."""
        found = _DIGEST_RESPONSE.search(header)
        if found:
            self._secrets.add(found[1])

    def _learn_variable(self, name: str, value: str) -> None:
        value = _without_quotes(value)
        self._learn_setting(name, value)
        if "WEBHOOK" in name.upper() and "://" in value:
            self._secrets.consider(value.rstrip("/").rpartition("/")[2], Suspicion.POSSIBLE)

    def _learn_setting(self, name: str, value: str) -> None:
        """Whatever its name, a value may be a URL with a password, or JSON with a key."""
        structure = parse_container(value)
        if structure is None:
            self._secrets.consider(value, credentials.of_setting(name))
        else:
            NamedFields(self._secrets, FoundIn.REPLY).without_secrets(structure, name)
        without_giveaways(value, self._secrets)


def _without_quotes(value: str) -> str:
    """`docker --env-file` leaves the quotes of a `.env` file in the value, and the app may strip them."""
    value = value.strip()
    for quote in "\"'":
        if value.startswith(quote) and value.endswith(quote):
            return value[1:-1]
    return value
