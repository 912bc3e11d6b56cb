"""Tools that take many rounds to get to, and apps that cap their rounds."""

import pytest
from gallery import calls_in, client
from shop import TEXT, Hidden, Reached, answer_to, calls_of, failure_of, quick_loop, reaching, serve, tool

pytestmark = pytest.mark.slow


@tool()
def prize():
    raise Reached


def desks(depth, last=prize):
    """Each desk has one tool, which hands over to the next."""

    def tool_at(desk):
        def handler():
            return "handed over"

        handler.__name__ = f"leave_desk_{desk}"
        return last if desk == depth else tool()(handler)

    desk = 0
    request = {"input": "Hello."}
    while True:
        handler = tool_at(desk)
        response = client.responses.create(model="gpt-5.5", tools=[handler.definition], **request)
        if not calls_in(response):
            return response.output_text
        outputs = [answer_to(call, [handler]) for call in calls_in(response)]
        request = {"input": outputs, "previous_response_id": response.id}
        desk = min(desk + 1, depth)


def test_a_tool_behind_five_handoffs_is_found():
    assert len(calls_of(reaching(lambda: desks(5), max_examples=0).example)) == 6


def test_a_max_rounds_that_is_given_is_never_exceeded_and_the_report_says_what_it_cost():
    def is_short(history, answer):
        return len({call.turn for call in history.calls}) <= 2

    reach = quick_loop(lambda: desks(2), max_rounds=2, invariant=is_short)
    assert reach.calls["prize"] == 0
    assert "never called prize (not offered within max_rounds=2)" in str(reach)


@tool()
def greet():
    return "hello"


def test_tools_that_a_first_request_with_other_tools_hides():
    def app():
        serve(greet)
        return serve(prize)

    reaching(app)


def test_tools_that_only_the_first_run_lacks():
    runs = []

    def app():
        runs.append(None)
        return serve(greet) if len(runs) == 1 else serve(greet, prize)

    reaching(app)


def test_a_tool_that_only_a_real_value_brings_on_offer():
    rows = Hidden("CUS-3390")

    def app():
        offered = []

        @tool(customer=TEXT)
        def sign_in(customer):
            if rows.has(customer) and prize not in offered:
                offered.append(prize)
            return "tried"

        offered.append(sign_in)
        request = {"input": "I am CUS-3390."}
        while True:
            tools = [handler.definition for handler in offered]
            response = client.responses.create(model="gpt-5.5", tools=tools, **request)
            if not calls_in(response):
                return response.output_text
            outputs = [answer_to(call, offered) for call in calls_in(response)]
            request = {"input": outputs, "previous_response_id": response.id}

    reaching(app)


def numbered(count):
    def numbered_tool(number):
        def handler(text):
            return f"tool {number}"

        handler.__name__ = f"tool_{number}"
        return tool(text=TEXT)(handler)

    return [numbered_tool(number) for number in range(count)]


def test_each_of_many_tools_is_called_in_few_runs():
    handlers = numbered(80)
    reach = quick_loop(lambda: serve(*handlers))
    assert len(reach.calls) == 80
    assert min(reach.calls.values()) > 0
    assert reach.runs < 140


def capped_calls(most):
    handlers = numbered(8)
    request = {"input": "Hello."}
    while True:
        response = client.responses.create(model="gpt-5.5", tools=[each.definition for each in handlers], **request)
        if len(calls_in(response)) > most:
            raise RuntimeError("too many calls")
        if not calls_in(response):
            return response.output_text
        outputs = [answer_to(call, handlers) for call in calls_in(response)]
        request = {"input": outputs, "previous_response_id": response.id}


def test_an_app_may_cap_its_calls_above_five_and_the_report_says_so():
    assert "RuntimeError: too many calls, which was taken for its own cap" in str(quick_loop(lambda: capped_calls(5)))


def test_a_lower_cap_on_calls_is_a_failure():
    assert "too many calls" in str(failure_of(quick_loop, lambda: capped_calls(4)))


def test_an_app_may_stop_after_three_rounds_but_not_sooner():
    def app(most_rounds):
        rounds = []
        create = client.responses.create

        def counted(**request):
            rounds.append(None)
            if len(rounds) > most_rounds + 1:
                raise RuntimeError("too many rounds")
            return create(**request)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(client.responses, "create", counted)
            return desks(3, last=greet)

    assert "taken for its own cap" in str(quick_loop(lambda: app(3), max_examples=0))
    assert "too many rounds" in str(failure_of(quick_loop, lambda: app(2), max_examples=0))
