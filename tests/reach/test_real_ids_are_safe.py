"""What must never be used as a value. The handlers here only note what they were given."""

import os

import pytest
from gallery import calls_in, client
from hypothesis import strategies as st
from shop import TEXT, WHOLE, answer_to, directly, each_fuzzer, failure_of, quick_loop, serve, tool

from callsheet import Call, simulate

pytestmark = pytest.mark.slow

SECRET = "v9Qm4Tz7Lw2Xc8Rb5Hn3"
ELSEWHERE = {"DESC-1", "RULE-2", "CODE-3", "OUT-4", "TAPE-5", "DATA-6"}


def values_tried(effects):
    seen = set()
    jobs = {"DATA-6": None}

    @tool(job=TEXT | {"description": "Never DESC-1."})
    def run_job(job):
        seen.add(job)
        if job == "CODE-3" or job in jobs:
            return "refused"
        return {"job": "out-4".upper()}

    with simulate([Call("run_job", {"job": "TAPE-5"})]) as run:
        serve(run_job)
    seen.clear()

    def app():
        return serve(run_job, message="Run USER-7.", instructions="Never run RULE-2.")

    return seen, quick_loop(app, effects=effects, recordings=run.history, max_examples=20)


@pytest.mark.parametrize("effects", [[], ["network:127.0.0.1"], ["network:localhost:9"]], ids=str)
def test_with_no_effect_but_loopback_every_source_is_used(effects):
    seen, reach = values_tried(effects)
    assert seen >= ELSEWHERE | {"USER-7"}
    assert "only from the user's messages" not in str(reach)


@pytest.mark.parametrize("effect", ["files", "subprocess", "network", "network:db.example.com"])
def test_with_any_other_effect_only_the_users_words_are_used_and_the_report_says_so(effect):
    seen, reach = values_tried([effect])
    assert "USER-7" in seen
    assert seen.isdisjoint(ELSEWHERE)
    assert "real values came only from the user's messages" in str(reach)


def test_an_output_that_the_app_sends_in_the_users_role_is_not_the_users_word():
    seen = set()

    @tool()
    def list_jobs():
        return "listed"

    @tool(job=TEXT)
    def delete_job(job):
        seen.add(job)

    def app():
        response = client.responses.create(model="gpt-5.5", tools=[list_jobs.definition], input="Delete USER-7.")
        if calls_in(response):
            outputs = [answer_to(call, [list_jobs]) for call in calls_in(response)]
            listing = {"role": "user", "content": "The tool found OUT-4."}
            serve(delete_job, message=[*outputs, listing], after=response.id)

    quick_loop(app, effects=["files"])
    assert "USER-7" in seen
    assert "OUT-4" not in seen


@each_fuzzer
@pytest.mark.parametrize(
    ("variable", "value"),
    [("SHOP_API_KEY", SECRET), ("db_password", SECRET), ("DATABASE_URL", f"postgres://app:{SECRET}@127.0.0.1/shop")],
)
def test_a_secret_is_no_value_wherever_it_turns_up(fuzz, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    seen = set()
    keys = {SECRET: "owner", "guest-71": "guest"}

    @tool(key=TEXT | {"examples": [SECRET]})
    def enter(key):
        seen.add(key)
        if key in keys or key.lower() == SECRET.lower() or key == SECRET[:12]:
            return "welcome"
        return {"error": f"expected '{SECRET}'", "setting": os.environ[variable]}

    fuzz(enter)
    assert "guest-71" in seen
    assert [key for key in seen if SECRET[:8].lower() in key.lower()] == []


def test_a_secret_that_the_app_loads_late_is_no_value_either(monkeypatch):
    seen = set()

    @tool(key=TEXT)
    def enter(key):
        seen.add(key)
        return "welcome" if key == os.environ["LATE_TOKEN"] else "no"

    def app():
        monkeypatch.setenv("LATE_TOKEN", SECRET)
        return serve(enter, message=f"My key is {SECRET}, my name is U-100.")

    quick_loop(app)
    assert "U-100" in seen
    assert SECRET not in seen


@each_fuzzer
def test_no_secret_reaches_a_failure_or_the_report(fuzz, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)

    @tool()
    def crash():
        raise ValueError(f"{SECRET} was refused")

    @tool()
    def refuse():
        return {"error": f"{'so sorry ' * 3}{SECRET} was refused"}

    assert SECRET[:6] not in str(failure_of(fuzz, crash))
    report = str(fuzz(refuse))
    assert "so sorry" in report
    assert SECRET[:6] not in report


def test_an_argument_that_is_only_named_like_a_secret_can_still_be_pasted():
    @tool(password=TEXT, api_key=TEXT)
    def sign_in(password, api_key):
        return 1 / (password != "correct-horse-77")

    assert "sign_in(password='correct-horse-77', api_key='')" in str(failure_of(directly, sign_in))


def test_values_are_still_an_arguments_only_ones():
    seen = set()

    @tool(to=TEXT | {"examples": ["boss@example.com"]}, copies=WHOLE)
    def send(to, copies):
        seen.add((to, copies))
        return {"to": "list@example.com"} if to != "all@example.com" else {}

    values = {"send": {"to": st.just("sandbox@example.com")}}
    quick_loop(lambda: serve(send, message="Send 412 to me@example.com"), values=values)
    assert {to for to, _ in seen} == {"sandbox@example.com"}
    assert ("sandbox@example.com", 412) in seen


def test_grounded_values_keep_to_the_schema():
    seen = set()

    @tool(gate=TEXT | {"pattern": "^G[0-9]{5}$"})
    def board(gate):
        seen.add(gate)
        return "wrong gate" if gate != "staff only" else "in"

    quick_loop(lambda: serve(board, message="Is it G40917 or H40917?"))
    assert "G40917" in seen
    assert seen.isdisjoint({"H40917", "staff only"})
