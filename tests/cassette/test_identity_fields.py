"""Who the app's user is goes from all of the OpenAI API's traffic, and from no other service's."""

import json

import httpx
import pytest
from loopback import Send
from redacting import record_and_replay

from callsheet import CassetteMismatch, use_cassette

WHO = "Kim Doe"

CALLS = {
    "vector store": lambda client, who: client.vector_stores.create(metadata={"owner": who}),
    "batch": lambda client, who: client.batches.create(
        completion_window="24h", endpoint="/v1/responses", input_file_id="file_1", metadata={"owner": who}
    ),
    "image": lambda client, who: client.images.generate(prompt="A cat", user=who),
    "form": lambda client, who: client.images.edit(image=b"\x89PNG\0", prompt="A cat", user=who),
    "embedding": lambda client, who: client.embeddings.create(model="m", input="a", user=who, encoding_format="float"),
    "query": lambda client, who: client.chat.completions.list(metadata={"owner": who}),
    "nested": lambda client, who: client.post(
        "/threads/runs", cast_to=object, body={"thread": {"messages": [{"metadata": {"owner": who}}]}}
    ),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_on_every_endpoint(cassette, server, client, name):
    server.respond = lambda received: {"metadata": {"owner": WHO}, "data": [{"id": "a", "user": WHO}]}
    for mode, who in (("record", WHO), ("replay", WHO), ("replay", "Someone Else")):
        with use_cassette(cassette, mode):
            CALLS[name](client, who)
    assert "Kim" not in cassette.read_text()
    assert "owner" in cassette.read_text()


def test_a_form_still_has_to_match_in_its_other_fields(cassette, server, client):
    server.respond = lambda received: {}
    with use_cassette(cassette, "record"):
        client.images.edit(image=b"PNG", prompt="A cat", user=WHO)
    with pytest.raises(CassetteMismatch), use_cassette(cassette):
        client.images.edit(image=b"PNG", prompt="A dog", user=WHO)


def test_in_a_stream(cassette, server, client):
    chunk = {"choices": [], "metadata": {"owner": WHO}}
    server.respond = lambda received: Send(iter([f"id: 1\ndata: {json.dumps(chunk)}\n\n".encode()]))
    _, chunks = record_and_replay(
        cassette, lambda: list(client.chat.completions.create(model="m", messages=[], stream=True))
    )
    assert chunks[0].metadata == {"owner": "<redacted>"}


def test_under_the_base_url_without_the_sdk(cassette, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.respond = lambda received: received.body
    record_and_replay(cassette, lambda: httpx.post(f"{server.url}/batches", json={"metadata": {"owner": WHO}}))
    assert "Kim" not in cassette.read_text()


@pytest.mark.parametrize("path", ["/v1/batches", "/cars/models", "/surveys/7/responses/12", "/chat/conversations"])
@pytest.mark.slow
def test_another_service_keeps_them(cassette, server, path):
    def app(who):
        return httpx.post(server.origin + path, json={"model": "Golf", "user": who, "metadata": {"a": "b"}}).json()

    server.respond = lambda received: received.body | {"output": []}
    live, replayed = record_and_replay(cassette, lambda: app(WHO))
    assert replayed == live
    with pytest.raises(CassetteMismatch, match="at user"), use_cassette(cassette):
        app("Someone Else")


def test_a_files_content_keeps_them(cassette, server, client):
    server.respond = lambda received: {"user": WHO}
    assert record_and_replay(cassette, lambda: client.files.content("file_1").json())[1] == {"user": WHO}
