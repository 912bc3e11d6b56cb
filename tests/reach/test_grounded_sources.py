"""Each source of real values, alone, gets the fuzzers past a lookup in a database."""

import json
from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from shared_data import ROOT
from shop import (
    TEXT,
    WHOLE,
    Hidden,
    Reached,
    calls_of,
    directly,
    each_fuzzer,
    failure_of,
    quick_loop,
    reaching,
    serve,
    tool,
)

from callsheet import Call, CassetteError, simulate
from callsheet._fuzz.grounding.words import described_values, words_in
from callsheet._watching.peeking import members_of

pytestmark = pytest.mark.slow


def finder(key, schema=TEXT, about=""):
    rows = Hidden(key)

    @tool(about, wanted=schema)
    def find(wanted):
        if rows.has(wanted):
            raise Reached
        return {"error": "not found"}

    return find


@pytest.mark.parametrize(
    ("message", "key", "schema"),
    [
        ("Two days ago I sent back RMA-5531, twice.", "RMA-5531", TEXT),
        ("Is room #8127 free for 2?", 8127, WHOLE),
        ("You took $1,249.95 twice.", 1249.95, {"type": "number"}),
        ('Play "so what if it rains" next.', "so what if it rains", TEXT),
        ("Write to first.last@example.com.", "first.last@example.com", TEXT),
        ("How warm is it in San Pedro Sula now?", "San Pedro Sula", TEXT),
        ([{"role": "user", "content": [{"type": "input_text", "text": "Open /srv/a/b.txt"}]}], "/srv/a/b.txt", TEXT),
    ],
)
def test_a_value_in_the_users_message(message, key, schema):
    find = finder(key, schema)
    failure = reaching(lambda: serve(find, message=message))
    assert calls_of(failure.example) == [[Call("find", {"wanted": key})]]


def test_a_value_in_the_instructions():
    find = finder("TEN-2291")
    reaching(lambda: serve(find, instructions="You work for tenant TEN-2291 only."))


@each_fuzzer
@pytest.mark.parametrize(
    ("schema", "about"),
    [
        ({"description": "A bin, such as K7-north."}, ""),
        ({"examples": ["K7-north"]}, ""),
        ({"default": "K7-north"}, ""),
        ({}, "Looks in a bin. Most are in K7-north."),
    ],
    ids=["description", "examples", "default", "the tool's description"],
)
def test_a_value_in_the_tools_definition(fuzz, schema, about):
    assert isinstance(failure_of(fuzz, finder("K7-north", TEXT | schema, about)).__cause__, Reached)


@pytest.mark.parametrize(
    ("named", "spelling"),
    [("MM/DD/YYYY", "%m/%d/%Y"), ("YYYY-MM-DD HH:MM", "%Y-%m-%d %H:%M"), ("DD MMM YY", "%d %b %y"), ("HH:MM", "%H:%M")],
)
def test_a_format_that_a_description_names(named, spelling):
    parse = datetime.strptime  # Under this name, the comparison can't be read.

    @tool(when=TEXT | {"description": f"Written as {named}."})
    def book(when):
        try:
            parse(when, spelling)
        except ValueError:
            return "no"
        raise Reached

    assert isinstance(failure_of(directly, book).__cause__, Reached)


def test_a_value_fills_a_nested_argument():
    rows = Hidden("SKU-7780")
    line = {"type": "object", "properties": {"sku": TEXT}, "required": ["sku"]}

    @tool(lines={"type": "array", "items": line})
    def quote(lines):
        if any(rows.has(line["sku"]) for line in lines):
            raise Reached
        return "nothing"

    reaching(lambda: serve(quote, message="Price SKU-7780 for me."))


def test_a_value_in_another_tools_output_is_spelt_out_if_it_never_changes():
    rows = Hidden("V-9034")

    @tool()
    def list_vans():
        return {"vans": [{"plate": plate} for plate in rows.all()]}

    find = finder("V-9034")
    failure = reaching(lambda: serve(list_vans, find))
    assert calls_of(failure.example) == [[Call("find", {"wanted": "V-9034"})]]


def test_a_value_that_was_first_used_through_a_link_is_spelt_out_once_it_has_come_again():
    rows = Hidden("V-9034")

    @tool(depot=TEXT)
    def list_vans(depot):
        return {"plates": rows.all() if depot == "north" else []}

    find = finder("V-9034")
    failure = reaching(lambda: serve(list_vans, find))
    assert calls_of(failure.example) == [[Call("find", {"wanted": "V-9034"})]]


@each_fuzzer
def test_a_value_in_an_error_message(fuzz):
    rows = Hidden("next day", "by sea")

    @tool(method=TEXT)
    def ship(method):
        if not rows.has(method):
            return f"Invalid method. Use one of: {', '.join(rows.all())}"
        raise Reached

    assert isinstance(failure_of(fuzz, ship).__cause__, Reached)


@each_fuzzer
def test_checks_in_a_row_are_solved_one_at_a_time(fuzz):
    lockers = {f"L{number}": {"pin": 4000 + 7 * number} for number in range(3)}

    @tool(locker=TEXT, pin=WHOLE, action=TEXT)
    def use_locker(locker, pin, action):
        if locker not in lockers:
            return "no locker"
        if pin != lockers[locker]["pin"]:
            return "wrong pin"
        if action == "empty it":
            raise Reached
        return "ok"

    assert isinstance(failure_of(fuzz, use_locker).__cause__, Reached)


def test_a_call_comes_after_those_that_set_its_state_and_is_shrunk_to_them():
    def app():
        session = {"open": False}

        @tool(word=TEXT)
        def unlock(word):
            if word == "sesame":
                session["open"] = True
            return "tried"

        @tool(shelf=TEXT)
        def take(shelf):
            if session["open"] and shelf == "top":
                raise Reached
            return "nothing"

        @tool()
        def wait():
            return "waited"

        return serve(wait, take, unlock)

    failure = reaching(app, max_examples=30)
    calls = [call for turn in calls_of(failure.example) for call in turn]
    assert calls == [Call("unlock", {"word": "sesame"}), Call("take", {"shelf": "top"})]


def test_what_is_built_on_a_call_comes_after_the_calls_that_it_came_after():
    def app():
        session = {"open": False}

        @tool()
        def unlock():
            session["open"] = True
            return "opened"

        @tool(aisle=TEXT, shelf=TEXT, box=TEXT, item=TEXT)
        def take(aisle, shelf, box, item):
            if not session["open"]:
                return "locked"
            if aisle != "left":
                return "no aisle"
            if shelf != "top":
                return "no shelf"
            if box != "red":
                return "no box"
            if item == "lamp":
                raise Reached
            return "no item"

        return serve(take, unlock)

    reaching(app, max_examples=0)


def test_the_readmes_example_looks_up_its_order(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    import orders

    looked_up = set()

    def note(history, answer):
        looked_up.update(call.arguments["order_id"] for call in history.calls)

    reach = quick_loop(lambda: orders.ask("Where is ORD-1042?"), invariant=note)
    assert looked_up >= set(orders.ORDERS)
    assert str(reach).endswith("reached every line.")


def recording_of(arguments):
    @tool(policy=TEXT, months=WHOLE)
    def renew(**_):
        return "renewed"

    with simulate([Call("renew", arguments)]) as run:
        serve(renew)
    return run.history


def renewal():
    rows = Hidden("POL-6618")

    @tool(policy=TEXT, months=WHOLE)
    def renew(policy, months):
        return 120 // months if rows.has(policy) else "not found"

    return renew


@each_fuzzer
def test_a_recorded_call_is_tried_with_one_argument_changed(fuzz):
    history = recording_of({"policy": "POL-6618", "months": 12})
    assert isinstance(failure_of(fuzz, renewal(), recordings=history).__cause__, ZeroDivisionError)
    fuzz(renewal())


def renewal_of_one_among_many(months_that_fail):
    """Only a whole recorded call has the four values that belong together. Each call looks like the others."""
    rows = Hidden(f"policy-3 holder-3 branch-3 agent-3 {months_that_fail}")

    @tool(policy=TEXT, holder=TEXT, branch=TEXT, agent=TEXT, months=WHOLE)
    def renew(**arguments):
        return 1 / (not rows.has(" ".join(map(str, arguments.values()))))

    names = ["policy", "holder", "branch", "agent"]
    recordings = [recording_of({name: f"{name}-{number}" for name in names} | {"months": 12}) for number in range(6)]
    return renew, recordings


def test_a_recorded_call_is_built_on_even_if_it_shows_nothing_new():
    renew, recordings = renewal_of_one_among_many(months_that_fail=0)
    assert failure_of(directly, renew, recordings=recordings, max_examples=100).example["months"] == 0


def test_a_recorded_call_takes_the_users_own_values():
    made = []

    @tool(policy=TEXT, months=WHOLE)
    def renew(policy, months):
        made.append((policy, months))

    directly(renew, recordings=recording_of({"policy": "POL-6618", "months": 12}), values={"months": st.just(3)})
    assert ("POL-6618", 3) in made[:4]
    assert {months for _, months in made} == {3}


@pytest.mark.parametrize("name", ["test_orders", "test_orders/test_order_status.json"])
def test_recordings_may_be_a_folder_or_a_file(name):
    rows = Hidden("ORD-1042")

    @tool(order_id=TEXT)
    def lookup_order(order_id):
        return 1 / (not rows.has(order_id))

    failure = failure_of(directly, lookup_order, recordings=[ROOT / "cassettes/examples" / name])
    assert failure.example == {"order_id": "ORD-1042"}


def test_recordings_that_cant_be_used_are_named(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.json").write_text('{"callsheet": 2, "exch')
    for name in ("empty", "cut.json", "absent.json"):
        with pytest.raises(CassetteError, match=name):
            directly(renewal(), recordings=[tmp_path / name])
    with pytest.raises(TypeError, match="not a dict"):
        directly(renewal(), recordings=[{}])


def test_a_recorded_call_that_breaks_todays_schema_is_not_made():
    seen = []

    @tool(policy=TEXT, months=WHOLE | {"maximum": 6})
    def renew(policy, months):
        seen.append((policy, months))

    directly(renew, recordings=recording_of({"policy": "POL-6618", "months": 12}))
    assert "POL-6618" in dict(seen)
    assert max(months for _, months in seen) == 6


def test_a_seed_gives_the_same_run():
    def calls_made():
        made = []
        rows = Hidden("never")

        @tool(name=TEXT, size=WHOLE)
        def find(name, size):
            made.append((name, size))
            if rows.has(name * 2):
                return "found"
            return {"error": "not found"}

        quick_loop(lambda: serve(find, message="Any of A-1, B-2 or 77?"), max_examples=20)
        return json.dumps(made)

    profile = settings.get_current_profile_name()
    settings.register_profile("fixed", derandomize=True, database=None)
    settings.load_profile("fixed")
    try:
        assert calls_made() == calls_made()
    finally:
        settings.load_profile(profile)


@pytest.mark.parametrize("members", [[8, 1, 16], [("b", 1), ("d", 1), ("a", 2), ("c", 1), ("a", 1)]])
def test_a_set_gives_its_members_in_one_order_whatever_their_hashes(members):
    assert members_of(set(members)) == sorted(members)


def test_a_search_that_failed_is_run_again_until_it_passes():
    def calls_made(fails):
        made = []

        @tool(name=TEXT, size=WHOLE)
        def find(name, size):
            made.append((name, size))
            if len(made) == 15 and fails:
                raise KeyboardInterrupt
            if name[::-1] == name * 2 + "!":
                return "found"
            return {"error": "not found"}

        with suppress(KeyboardInterrupt):
            directly(find)
        return made

    profile = settings.get_current_profile_name()
    settings.register_profile("remembering", derandomize=False, database=InMemoryExampleDatabase())
    settings.load_profile("remembering")
    try:
        first, again, afterwards = [calls_made(fails) for fails in (True, False, False)]
    finally:
        settings.load_profile(profile)
    assert first == again[:15]
    assert again != afterwards  # Whole searches, since two seeds often begin alike.


@seed(1)
@settings(max_examples=150, database=None, deadline=None)
@given(st.from_regex(r"[A-Z]{2,4}-[0-9]{1,6}", fullmatch=True), st.text(), st.sampled_from(["", ".", "?", ", ", ")"]))
def test_an_id_stands_out_whatever_surrounds_it(key, before, after):
    assert (key, True) in words_in(f"{before} {key}{after}")


@seed(1)
@settings(max_examples=150, database=None, deadline=None)
@given(st.text(alphabet="YMDHSymdhs%-./: TZb'\"") | st.text())
def test_any_description_can_be_read(text):
    assert all(word.text in text for word in words_in(text))
    assert all(isinstance(value, str) and value for value in described_values(text))
