"""Conversations that were created alike are interchangeable: which thread gets which id is chance."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from callsheet._exchange import RawExchange, Request
from callsheet._json import fingerprint
from callsheet._wire.endpoints import conversation_of, endpoint_of
from callsheet._wire.items import text_at


class Aliases:
    """Binds each id that the app was given to the recorded conversation that its first request fits."""

    def __init__(self, exchanges: Iterable[RawExchange]) -> None:
        alike = defaultdict(list)
        for exchange in exchanges:
            endpoint, name = endpoint_of(exchange.url), text_at(exchange.reply.body, "id")
            if endpoint and endpoint.kind == "conversations" and name:
                alike[fingerprint(exchange.sent.fields)].append(name)
        self._alike = {name: names for names in alike.values() if len(names) > 1 for name in names}
        self._bound: dict[str, str] = {}

    def readings(self, sent: Request) -> Iterator[Request]:
        """`sent`, as it might have been recorded."""
        name = conversation_of(sent) if self._alike else None
        if name not in self._alike:
            yield sent
        elif name in self._bound:
            yield _renamed(sent, name, self._bound[name])
        else:
            taken = set(self._bound.values())
            yield from (_renamed(sent, name, other) for other in [name, *self._alike[name]] if other not in taken)

    def bind(self, sent: Request, recorded: Request) -> None:
        if self._alike and (name := conversation_of(sent)) in self._alike:
            self._bound[name] = conversation_of(recorded) or name


def _renamed(sent: Request, name: str, other: str) -> Request:
    if name == other:
        return sent
    if name in sent.url:
        return replace(sent, url=sent.url.replace(f"/{name}", f"/{other}"))
    link = sent.fields["conversation"]
    return replace(
        sent, fields=sent.fields | {"conversation": link | {"id": other} if isinstance(link, dict) else other}
    )
