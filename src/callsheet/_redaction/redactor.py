"""Exchanges without their secrets."""

from collections.abc import Iterable, Mapping

from callsheet._exchange import RawExchange
from callsheet._redaction.cleaner import Cleaner
from callsheet._redaction.forms import clean_url
from callsheet._redaction.identity import ApiRequests
from callsheet._redaction.secrets import Secrets
from callsheet._redaction.selectors import Selectors, tool_names
from callsheet._redaction.surroundings import Surroundings
from callsheet._redaction.walk import Sweep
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
        "x-request-id",
        "x-should-retry",
        "x-total-count",
    }
)


class Redactor:
    def __init__(self, selectors: Selector | Iterable[Selector] = (), keep_headers: Iterable[str] = ()) -> None:
        self._selectors = Selectors(selectors, "redact")
        self._kept_headers = KEPT_HEADERS | {name.lower() for name in keep_headers}
        self._secrets = Secrets()
        self._cleaner = Cleaner(self._secrets, self._selectors.patterns)
        self._surroundings = Surroundings(self._secrets)
        self._api_requests = ApiRequests()
        self._requests: list[tuple[str, Mapping[str, str]]] = []
        self._has_read_environment = False

    def learn(self, url: str, headers: Mapping[str, str]) -> None:
        """Note a request's URL and headers, so that echoes of their secrets are removed too."""
        self._requests.append((url, headers))

    def learn_value(self, value: str) -> None:
        self._secrets.add(value)

    def learn_environment(self) -> None:
        self._has_read_environment = True
        self._surroundings.learn_environment()

    @property
    def has_paths(self) -> bool:
        """Whether `redact` selects by place, and so may have removed any text at all."""
        return len(self._selectors.given) > len(self._selectors.patterns)

    def text(self, text: str) -> str:
        self._catch_up()
        return self._cleaner.text(text)

    def url(self, url: str) -> str:
        self._catch_up()
        return clean_url(url, self._cleaner, lambda name: False)

    def exchanges(self, exchanges: Iterable[RawExchange]) -> tuple[RawExchange, ...]:
        exchanges = tuple(exchanges)
        self._catch_up()
        for exchange in exchanges:
            self._surroundings.learn_headers({"set-cookie": exchange.reply.headers.get("set-cookie", "")})
        tools = tool_names(exchanges)
        while True:
            # A secret that a late exchange reveals may be echoed in an early one.
            known = len(self._secrets)
            sweep = Sweep(self._cleaner, self._selectors, self._kept_headers, tools, self._api_requests)
            cleaned = tuple(map(sweep.exchange, exchanges))
            if len(self._secrets) == known:
                return cleaned

    def _catch_up(self) -> None:
        """Put off until there is something to redact, which in most replays there never is."""
        while self._requests:
            url, headers = self._requests.pop()
            self._api_requests.learn(url, headers)
            self._surroundings.learn_headers(headers)
            clean_url(url, self._cleaner, lambda name: False)
        if not self._has_read_environment:
            self.learn_environment()
