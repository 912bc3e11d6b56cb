"""Exchanges without their secrets."""

from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from callsheet._exchange import RawExchange
from callsheet._redaction.cleaner import Cleaner
from callsheet._redaction.forms import clean_url
from callsheet._redaction.identity import ApiRequests
from callsheet._redaction.ids import ids_in
from callsheet._redaction.secrets import Secrets
from callsheet._redaction.selectors import Selectors, tool_names
from callsheet._redaction.surroundings import Surroundings, has_credential
from callsheet._redaction.walk import Walk
from callsheet._settings import Selector

KEPT_HEADERS = frozenset(
    {
        "content-disposition",
        "content-language",
        "content-range",
        "content-type",
        "etag",
        "last-modified",
        "link",
        "location",
        "openai-poll-after-ms",
        "retry-after",
        "retry-after-ms",
        "www-authenticate",
        "x-request-id",
        "x-should-retry",
        "x-total-count",
    }
)


class Redactor:
    """Removes the secrets of one block, and remembers them from one call to the next.

    `selectors` are the paths and patterns of `redact`. `keep_headers` names the response headers to keep besides
    `KEPT_HEADERS`.
    """

    def __init__(self, selectors: Iterable[Selector] = (), keep_headers: Iterable[str] = ()) -> None:
        self._selectors = Selectors(selectors, "redact")
        self._kept_headers = KEPT_HEADERS | {name.lower() for name in keep_headers}
        self._secrets = Secrets()
        self._cleaner = Cleaner(self._secrets, self._selectors.patterns)
        self._surroundings = Surroundings(self._secrets)
        self._api_requests = ApiRequests()
        self._authenticated_paths: set[str] = set()
        self._unread_requests: list[tuple[str, Mapping[str, str]]] = []
        self._has_read_environment = False

    def learn(self, url: str, headers: Mapping[str, str]) -> None:
        """Note a request's URL and headers, so that echoes of their secrets are removed too."""
        self._unread_requests.append((url, headers))

    def learn_value(self, value: str) -> None:
        """Note a value that is a secret for certain."""
        self._secrets.add(value)

    def learn_environment(self) -> None:
        """Note the secrets that the environment's variables hold now."""
        self._has_read_environment = True
        self._surroundings.learn_environment()

    @property
    def has_paths(self) -> bool:
        """Whether `redact` selects by place, and so may have removed any text at all."""
        return len(self._selectors.given) > len(self._selectors.patterns)

    def text(self, text: str) -> str:
        """A message, or any other text, without its secrets."""
        self._catch_up()
        return self._cleaner.text(text)

    def url(self, url: str) -> str:
        """A URL without its user and its secrets."""
        self._catch_up()
        return clean_url(url, self._cleaner)

    def exchanges(self, exchanges: Iterable[RawExchange]) -> tuple[RawExchange, ...]:
        """Copies without their secrets. What one exchange gives away is removed from all of them."""
        exchanges = tuple(exchanges)
        self._catch_up()
        for exchange in exchanges:
            self._surroundings.learn_headers({"set-cookie": exchange.reply.headers.get("set-cookie", "")})
        cleaned = self._walk_until_settled(exchanges)
        if self._secrets.has_suspects:
            ids = ids_in(exchanges, self._authenticated_paths)
            if self._secrets.clear_suspects(ids):
                return self._walk_until_settled(exchanges)
        return cleaned

    def _walk_until_settled(self, exchanges: tuple[RawExchange, ...]) -> tuple[RawExchange, ...]:
        tools = tool_names(exchanges)
        while True:
            # A secret that a late exchange reveals may be echoed in an early one.
            known = len(self._secrets)
            walk = Walk(self._cleaner, self._selectors, self._kept_headers, tools, self._api_requests)
            cleaned = tuple(map(walk.exchange, exchanges))
            if len(self._secrets) == known:
                return cleaned

    def _catch_up(self) -> None:
        """Read what `learn` noted. That waits until there is something to redact, since most replays have nothing."""
        while self._unread_requests:
            url, headers = self._unread_requests.pop()
            self._api_requests.learn(url, headers)
            self._surroundings.learn_headers(headers)
            if has_credential(headers):
                self._authenticated_paths.add(urlsplit(url).path)
            clean_url(url, self._cleaner)  # This is called for what it learns.
        if not self._has_read_environment:
            self.learn_environment()
