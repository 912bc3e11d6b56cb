"""UUIDs, paths and ports are bound by who made them, and pair one to one."""

import asyncio
import inspect
import json
import os
import pickle
import re
import secrets
import socket
import tempfile
import uuid
from pathlib import Path
from uuid import uuid4

import pydantic
import pytest
from loopback import KEY, async_loop, loop, message, response
from openai import AsyncOpenAI

from callsheet import CassetteMismatch, use_cassette


class Ticket(pydantic.BaseModel):
    id: uuid.UUID = pydantic.Field(default_factory=uuid4)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def named_file(**options):
    with tempfile.NamedTemporaryFile(**options) as file:
        return file.name


def made_file():
    descriptor, path = tempfile.mkstemp(".csv", "report-")
    os.close(descriptor)
    return path


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Each mode in turn, with a temporary folder of its own."""

    def each():
        for mode in ("record", "replay"):
            (tmp_path / mode).mkdir()
            monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / mode))
            yield mode

    return each()


MADE = {
    "uuid4": lambda: str(uuid4()),
    "uuid1": lambda: str(uuid.uuid1(node=1)),
    "hex after a word": lambda: f"note{uuid4().hex}",
    "dashed after a word": lambda: f"note{uuid4()}",
    "capitals": lambda: str(uuid4()).upper(),
    "its start": lambda: f"job-{uuid4().hex[:8]}",
    "its start with a dash": lambda: str(uuid4())[:12],
    "two starts": lambda: f"{uuid4().hex[:8]}-{uuid4().hex[:8]}",
    "default_factory": lambda: str(Ticket().id),
    "folder": lambda: f"{tempfile.mkdtemp()}/notes.txt",
    "file": made_file,
    "file's name alone": lambda: Path(named_file(suffix=".txt")).name,
    "folder in a folder": lambda: tempfile.mkdtemp(dir=tempfile.mkdtemp(prefix="é")),
    "port": lambda: f"http://localhost:{free_port()}/files",
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("make", MADE.values(), ids=MADE)
def test_the_handler_gets_todays_value_where_the_model_repeated_the_old(cassette, client, runs, make, stream):
    for mode in runs:
        value, asked_for = make(), []
        with use_cassette(cassette, mode):
            answer = loop(client, value, lambda order: asked_for.append(order) or order, stream=stream)  # noqa: B023
        assert (asked_for, answer) == ([value], f"Answer: {value}")


NOT_MADE = {
    "parsed": lambda: str(uuid.UUID(secrets.token_hex(16), version=4)),
    "uuid5": lambda: str(uuid.uuid5(uuid.NAMESPACE_URL, secrets.token_hex())),
    "under the temporary folder": lambda: f"{tempfile.gettempdir()}/data",
    "suffix": lambda: named_file(suffix=f".{secrets.token_hex(2)}"),
    "prefix": lambda: named_file(prefix="".join(secrets.choice("ghijklmnop") for _ in range(9))),
    "a port of another host": lambda: f"http://example.invalid:{free_port()}",
    "a port that nobody bound": iter(["localhost:81", "localhost:82"]).__next__,
}


@pytest.mark.parametrize("make", NOT_MADE.values(), ids=NOT_MADE)
def test_the_same_shape_from_another_origin_fails(cassette, client, runs, make):
    with use_cassette(cassette, next(runs)):
        loop(client, make())
    with pytest.raises(CassetteMismatch), use_cassette(cassette, next(runs)):
        loop(client, make())


def test_a_port_that_the_app_chose_is_a_constant(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client, f"localhost:{free_port()}")
    chosen = 23917  # It is below those that systems give out.
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", chosen))
    with pytest.raises(CassetteMismatch), use_cassette(cassette):
        loop(client, f"localhost:{chosen}")


def test_a_constant_does_not_stand_for_a_new_id(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client, str(uuid4()))
    with pytest.raises(CassetteMismatch), use_cassette(cassette):
        loop(client, str(uuid.uuid5(uuid.NAMESPACE_URL, "a")))


def test_a_folder_that_the_app_chose_is_a_constant(cassette, client, tmp_path):
    def ask(name):
        (tmp_path / name).mkdir(exist_ok=True)
        return loop(client, named_file(dir=tmp_path / name))

    with use_cassette(cassette, "record"):
        ask("drafts")
    with use_cassette(cassette):
        ask("drafts")
    with pytest.raises(CassetteMismatch, match="sent"), use_cassette(cassette):
        ask("public")


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        ("ab|ab", "ab|ba"),
        ("ab|a", "aa|a"),
        ("aa|a", "ab|a"),
        ("a|b", "a|a"),
        ("a|a", "a|b"),
        ("a|a", "A|a"),
        ("a|s", "a|t"),
        ("a|b", "a|B"),
    ],
    ids=[
        "swapped",
        "one for two",
        "two for one",
        "reused later",
        "new later",
        "without its dashes",
        "another's start",
        "capitals",
    ],
)
def test_ids_pair_one_to_one(cassette, client, recorded, sent):
    def ask(layout):
        ids = {letter: str(uuid4()) for letter in "ab"}
        ids["A"], ids["B"] = ids["a"].replace("-", ""), ids["b"].upper()
        ids["s"], ids["t"] = ids["a"][:8], ids["b"][:8]
        question, output = (" ".join(map(ids.get, letters)) for letters in layout.split("|"))
        loop(client, question, lambda order: output)

    with use_cassette(cassette, "record"):
        ask(recorded)
    with use_cassette(cassette):
        ask(recorded)
    with pytest.raises(CassetteMismatch), use_cassette(cassette):
        ask(sent)


def test_a_comparison_that_fails_pairs_nothing(cassette, client):
    for mode, order in (("record", "abc"), ("replay", "cba")):
        with use_cassette(cassette, mode):
            for word in order:
                assert word in loop(client, word, instructions=str(uuid4()))


def test_what_a_failed_comparison_found_equal_is_compared_again(cassette, client):
    def ask(mode, last_words):
        name = str(uuid4())
        with use_cassette(cassette, mode):
            for word in last_words:
                items = [{"role": "user", "content": name}, {"role": "user", "content": word}]
                assert name in client.responses.create(model="m", input=items).output_text

    ask("record", "ab")
    ask("replay", "ba")


def test_conversations_that_differ_only_in_their_ids_each_get_their_own(cassette, server):
    async def ask_all():
        async with AsyncOpenAI(base_url=server.url, api_key=KEY) as client:
            questions = [str(uuid4()) for _ in range(12)]
            answers = await asyncio.gather(*(async_loop(client, question) for question in questions))
        assert all(question in answer for question, answer in zip(questions, answers, strict=True))

    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            asyncio.run(ask_all())


def test_keys_in_another_order_pair_by_their_names(cassette, client):
    for mode, names in (("record", "xy"), ("replay", "yx")):
        ids = {name: str(uuid4()) for name in names}
        with use_cassette(cassette, mode):
            answer = loop(client, "Hi.", lambda order: json.dumps(ids))  # noqa: B023
        assert json.loads(answer.removeprefix("Answer: ")) == ids


def test_a_secret_is_not_stored_for_the_sake_of_binding(cassette, client):
    for mode in ("record", "replay"):
        secret, public = uuid4(), uuid4()
        with use_cassette(cassette, mode, redact=[re.compile(r"(?<=pin )\S+")]):
            answer = loop(client, "Hi.", lambda order: f"pin {secret} for {public}")  # noqa: B023
        assert str(public) in answer
        assert secret.hex[:8] not in cassette.read_text()
    assert len(json.loads(cassette.read_text())["made"]["uuid"]) == 1


def test_the_makers_look_and_act_as_they_did():
    assert list(inspect.signature(tempfile.mkdtemp).parameters) == ["suffix", "prefix", "dir"]
    assert pickle.loads(pickle.dumps(uuid4)) is uuid4
    assert uuid.uuid1(node=5, clock_seq=6).node == 5
    assert isinstance(named_file(suffix=b".bin"), bytes)


@pytest.mark.slow
def test_fixtures_of_every_scope_count_and_so_does_an_import(project, server):
    project.write(
        """
        from uuid import uuid4
        import callsheet

        AT_IMPORT = uuid4()

        @pytest.fixture(scope="session")
        def shared(tmp_path_factory):
            return f"{tmp_path_factory.mktemp('data')} {uuid4()} {AT_IMPORT}"

        @pytest.mark.callsheet
        def test_marked(shared, tmp_path):
            assert f"{shared} {tmp_path}" in ask(f"{shared} {tmp_path}")

        def test_by_hand(shared, tmp_path):
            with callsheet.use_cassette("by_hand.json"):
                assert str(tmp_path) in ask(f"{shared} {tmp_path}")
        """
    )
    project.run("--callsheet=record", apart=True).assert_outcomes(passed=2)
    project.run("-k", "marked", "--basetemp=elsewhere", apart=True).assert_outcomes(passed=1)
    project.run("-k", "by_hand", "--basetemp=yonder", apart=True).assert_outcomes(passed=1)


@pytest.mark.slow
def test_a_run_with_no_test_of_ours_has_the_makers_as_they_were(project):
    project.pytester.makepyfile(
        """
        import socket, tempfile, uuid

        def test_plain():
            assert uuid.uuid4.__code__.co_filename == uuid.__file__
            assert tempfile.mkdtemp.__code__.co_filename == tempfile.__file__
            assert "bind" not in vars(socket.socket)
        """
    )
    project.run(apart=True).assert_outcomes(passed=1)


def test_outputs_in_another_order_do_not_pair_the_ids_of_their_calls(cassette, client, server):
    first, second = str(uuid4()), str(uuid4())
    calls = [{"type": "function_call", "call_id": each, "name": "ping", "arguments": "{}"} for each in (first, second)]

    def ask(*order):
        outputs = [{"type": "function_call_output", "call_id": each, "output": "{}"} for each in order]
        return client.responses.create(model="gpt-5.5", input=calls + outputs).output_text

    server.respond = lambda received: response(1, [message(f"{first} came first")])
    with use_cassette(cassette, "record"):
        ask(first, second)
    with use_cassette(cassette):
        assert ask(second, first) == f"{first} came first"
