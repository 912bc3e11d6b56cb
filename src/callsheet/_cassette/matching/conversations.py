"""Conversations that were created alike are interchangeable: which thread gets which id is chance."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from callsheet._exchange import RawExchange, Request
from callsheet._json import fingerprint, text_at
from callsheet._wire.endpoints import conversation_of, endpoint_of


class Aliases:
    """Binds each id that the app was given to the recorded conversation that its first request fits."""

    def __init__(self, exchanges: Iterable[RawExchange]) -> None:
        ids_by_request = defaultdict(list)
        for exchange in exchanges:
            endpoint = endpoint_of(exchange.url)
            if endpoint and endpoint.kind == "conversations":
                if conversation_id := text_at(exchange.reply.body, "id"):
                    ids_by_request[fingerprint(exchange.sent.fields)].append(conversation_id)

        self._twins: dict[str, list[str]] = {}
        for ids in ids_by_request.values():
            if len(ids) > 1:
                self._twins.update(dict.fromkeys(ids, ids))
        self._recorded_ids: dict[str, str] = {}

    def guesses(self, sent: Request) -> Iterator[Request]:
        """`sent`, as it might have been recorded."""
        sent_id = self._id_with_twins(sent)
        if sent_id is None:
            yield sent
        elif sent_id in self._recorded_ids:
            yield _renamed(sent, sent_id, self._recorded_ids[sent_id])
        else:
            taken = set(self._recorded_ids.values())
            for twin in [sent_id, *self._twins[sent_id]]:
                if twin not in taken:
                    yield _renamed(sent, sent_id, twin)

    def bind(self, sent: Request, guess: Request) -> None:
        """This guess has matched, so the conversation's later requests are read in the same way."""
        if sent_id := self._id_with_twins(sent):
            self._recorded_ids[sent_id] = conversation_of(guess) or sent_id

    def _id_with_twins(self, sent: Request) -> str | None:
        if not self._twins:
            return None
        conversation_id = conversation_of(sent)
        return conversation_id if conversation_id in self._twins else None


def _renamed(sent: Request, old_id: str, new_id: str) -> Request:
    if old_id == new_id:
        return sent
    if old_id in sent.url:
        return replace(sent, url=sent.url.replace(f"/{old_id}", f"/{new_id}"))
    link = sent.fields["conversation"]
    if isinstance(link, dict):
        return replace(sent, fields=sent.fields | {"conversation": link | {"id": new_id}})
    return replace(sent, fields=sent.fields | {"conversation": new_id})
