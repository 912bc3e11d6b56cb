"""Reads a response's state and items from what the server replied."""

from callsheet._exchange import Reply
from callsheet._json import Json, text_at
from callsheet._ledger.records import Issued, Response
from callsheet._wire.events import event_of
from callsheet._wire.items import classify


def status_of(reply: Reply) -> str:
    """A response's status. Some compatible servers leave it out."""
    status = text_at(reply.body, "status")
    if status:
        return status
    if reply.events is None:
        return "completed"
    if any(text_at(event_of(frame), "type") == "response.completed" for frame in reply.events):
        return "completed"
    return "in_progress"


def read_output(response: Response, output: list[Json], issued_by_id: dict[str, Issued]) -> list[Issued]:
    """Set a response's items to `output`. Returns the calls that are new, and are the client's to answer.

    A poll shows the same items again, and each then keeps its record.
    """
    seen_before = {}
    if response.output:
        seen_before = {(issued.id, issued.key): issued for issued in response.output}
        response.output = []
    new_calls = []
    answered_by_server = set()
    last_reasoning = None
    without_follower: list[Issued] = []

    for item in output:
        if not isinstance(item, dict):
            continue
        _, role, key = classify(item)
        item_id = text_at(item, "id")
        issued = seen_before.pop((item_id, key), None) if seen_before else None
        if issued:
            issued.item = item
        else:
            issued = Issued(item, response, role, item_id, key, last_reasoning)
            if item_id:
                issued.id_reused = item_id in issued_by_id
                issued_by_id[item_id] = issued
            if role == "call" and key is not None and response.turn:
                new_calls.append(issued)
        response.output.append(issued)

        if role == "reasoning":
            last_reasoning = issued
            without_follower.append(issued)
            continue
        while without_follower:
            without_follower.pop().follower = issued
        if role == "output":
            answered_by_server.add(key)

    if not answered_by_server:
        return new_calls
    return [call for call in new_calls if call.key not in answered_by_server]
