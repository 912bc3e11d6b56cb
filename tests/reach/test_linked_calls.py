"""An id that is made anew in each run: how the fuzzer links calls, and how a script says so."""

import textwrap
import uuid
from itertools import count

import pytest
from loopback import DEAD_URL, KEY, loop
from openai import OpenAI
from shop import TEXT, WHOLE, Reached, calls_of, quick_loop, reaching, serve, tool

from callsheet import Call, FromOutput, simulate

pytestmark = pytest.mark.slow


def carts(announce, new_id=lambda: uuid.uuid4().hex, schema=TEXT):
    made = set()

    @tool()
    def open_cart():
        made.add(cart := new_id())
        return announce(cart)

    @tool(cart=schema)
    def pay(cart):
        if cart in made:
            raise Reached
        return {"error": "no such cart"}

    return serve(open_cart, pay)


@pytest.mark.parametrize(
    "announce",
    [
        lambda cart: {"cart": {"id": cart}},
        lambda cart: [{"ref": cart}],
        lambda cart: {cart: "empty"},
        lambda cart: f"Opened cart {cart}.",
        lambda cart: {"message": f"Your id is {cart}, keep it."},
        lambda cart: cart,
    ],
    ids=["nested", "in a list", "a key", "in text", "in a field's text", "bare"],
)
def test_a_fresh_id_is_linked_wherever_it_stands(announce):
    failure = reaching(lambda: carts(announce))
    [first], [second] = calls_of(failure.example)
    assert first.name == "open_cart"
    assert isinstance(second.arguments["cart"], FromOutput)


def test_a_number_that_is_told_as_text_is_converted():
    numbers = count(70_000)
    failure = reaching(lambda: carts(lambda cart: f"cart={cart}", lambda: next(numbers), WHOLE))
    assert "convert=int" in str(failure)


def test_the_printed_test_fails_in_the_same_way():
    def app():
        return carts(lambda cart: {"id": cart})

    names = {"app": app}
    exec(textwrap.dedent(str(reaching(app)).partition("As a test:\n")[2]), names)
    with pytest.raises(Reached):
        names["test_regression"]()


def chain_of_four():
    made = {}

    def step(name, needs):
        def handler(token):
            if needs is not None and made.get(token) != needs:
                return {"error": "bad token"}
            if name == "fourth":
                raise Reached
            made[token := uuid.uuid4().hex] = name
            return {"token": token}

        handler.__name__ = name
        return tool(token=TEXT)(handler)

    names = ["first", "second", "third", "fourth"]
    return serve(*map(step, names, [None, *names]))


def test_a_chain_of_ids_may_be_longer_than_three_rounds():
    assert len(calls_of(reaching(chain_of_four, max_examples=50).example)) == 4


def test_a_chain_of_ids_is_never_longer_than_a_max_rounds_that_is_given():
    lengths = set()

    def note_length(history, answer):
        lengths.add(len({call.turn for call in history.calls}))

    quick_loop(chain_of_four, max_examples=50, max_rounds=3, invariant=note_length)
    assert max(lengths) == 3


def received(link, *outputs):
    """What a handler gets for `link`, after a tool has given each of `outputs`."""
    waiting = list(outputs)
    got = []

    @tool()
    def make():
        return waiting.pop(0)

    @tool(value={})
    def use(value):
        got.append(value)

    with simulate([*(Call("make", {}) for _ in outputs), Call("use", {"value": link})]):
        serve(make, use)
    return got[0]


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (FromOutput("make", "rows", 0, "id"), "n-22"),
        (FromOutput("make", "rows", 0, "id", back=1), "n-11"),
        (FromOutput("make", "rows", 0, "id", pattern=r"-(\d+)", convert=int), 22),
        (FromOutput("make", pattern=r"n-\d+"), "n-22"),
        ({"ids": [FromOutput("make", "rows", 0, "id")]}, {"ids": ["n-22"]}),
    ],
    ids=repr,
)
def test_a_link_reads_the_latest_output_that_has_its_part(link, expected):
    assert received(link, {"rows": [{"id": "n-11"}]}, {"rows": [{"id": "n-22"}]}, {"rows": []}) == expected


def test_a_link_that_leads_nowhere_says_so():
    with pytest.raises(AssertionError, match=r"FromOutput\('make', 'id'\) can't be played"):
        received(FromOutput("make", "id"), {"key": 1})


def test_a_link_prints_as_its_own_source():
    link = FromOutput("it's", "a", 0, pattern=r'"(\w+)', back=2, convert=float)
    assert eval(repr(link)) == link


@pytest.mark.parametrize(("path", "options"), [((None,), {}), ((), {"back": -1}), ((), {"convert": list})])
def test_a_bad_link_is_refused_where_it_is_written(path, options):
    with pytest.raises((TypeError, ValueError), match="FromOutput"):
        FromOutput("make", *path, **options)


def test_a_broken_link_in_the_first_turn_is_named_though_more_turns_follow():
    client = OpenAI(base_url=DEAD_URL, api_key=KEY)
    with (
        pytest.raises(Exception, match="FromOutput"),
        simulate([Call("lookup", {"order": FromOutput("lookup")}), "Done."]),
    ):
        loop(client)
