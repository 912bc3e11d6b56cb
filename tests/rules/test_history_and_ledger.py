import copy
import pickle
import subprocess
import sys

import pytest
from rules.made_up import (
    BASE,
    NEXT,
    USER,
    call,
    http,
    message,
    output,
    reasoning,
    response,
    sound_loop,
    streamed,
    tool,
    turn,
)

from callsheet import History
from callsheet._exchange import Pool
from callsheet._history import raw_history
from callsheet._ledger import Ledger, RawHistory
from callsheet._rules import Policy, judge
from callsheet._rules.judging import rejection


def test_calls_with_their_arguments_and_outputs():
    custom = {"type": "custom_tool_call", "call_id": "call_3", "name": "sql", "input": "1"}
    embedding = http("POST", "/embeddings", {"model": "m", "input": "x"}, {"usage": {"total_tokens": 99}})
    first, second = sound_loop()
    history = History.from_exchanges(
        [embedding, streamed(first), second, turn([NEXT], [call(2, arguments="{"), custom])]
    )
    assert [(made.name, made.call_id, made.arguments, made.output, made.turn) for made in history.calls] == [
        ("get_weather", "call_1", {"city": "city 1"}, '{"celsius": 1}', 1),
        ("get_weather", "call_2", "{", None, 3),
        ("sql", "call_3", "1", None, 3),
    ]
    assert (history.usage.input_tokens, history.usage.output_tokens, history.usage.total_tokens) == (30, 6, 36)


def test_an_empty_history_equals_empty_lists():
    history = History()
    assert history.calls == history.tools == history.exchanges == []
    assert (history.calls != []) is False


def test_tools_are_distinct_and_flat():
    namespace = {"type": "namespace", "name": "n", "tools": [tool("inner")]}
    history = History.from_exchanges(
        turn([USER], tools=tools) for tools in ([tool()], [namespace, tool(), {"type": "mcp"}])
    )
    assert history.tools == [tool(), tool("inner")]


def test_a_polled_response_counts_once():
    polls = [http("GET", "/responses/resp_1", reply=response([call()], "resp_1"))] * 3
    history = History.from_exchanges([turn([USER], id="resp_1", state="queued"), *polls])
    assert (history.usage.total_tokens, len(history.calls)) == (12, 1)


def test_tokens_that_were_saved_with_a_point_still_count():
    exchange = turn([USER])
    exchange["response"]["usage"] = {"input_tokens": 10.0, "output_tokens": 2.0, "total_tokens": 12.0}
    assert repr(History.from_exchanges([exchange]).usage.total_tokens) == "12"


def test_nothing_changes_a_history():
    exchanges = copy.deepcopy(sound_loop(tools=[tool()]))
    history = History.from_exchanges(exchanges)
    exchanges[0]["response"]["output"].clear()
    exchanges[0]["request"]["tools"][0].clear()
    history.tools[0].clear()
    history.calls[0].arguments.clear()
    assert history == History.from_exchanges(sound_loop(tools=[tool()]))
    assert (history.tools, history.calls[0].arguments) == ([tool()], {"city": "city 1"})
    with pytest.raises(AttributeError):
        history.calls = []


def test_a_long_judged_history_can_be_copied():
    history = History.from_exchanges([turn([USER] * 3000, [call()])])
    assert len(history.calls) == 1
    assert copy.deepcopy(history) == pickle.loads(pickle.dumps(history)) == history


@pytest.mark.parametrize("wrong", [None, {"url": "x"}, turn([USER]) | {"status": "200"}, turn([{1, 2}])])
def test_a_bad_mapping_is_named(wrong):
    with pytest.raises(ValueError, match="exchange 1"):
        History.from_exchanges([turn([USER]), wrong])


def test_each_item_is_looked_at_once():
    ledger = Ledger.of(
        raw_history(
            History.from_exchanges([*sound_loop(), turn([USER, reasoning(), call(), output(), NEXT])])
        ).exchanges
    )
    assert [len(each.new) for each in ledger.turns] == [1, 3, 1]


class TestOmniscient:
    @pytest.fixture
    def ledger(self):
        first = turn([USER], [reasoning(), call()], id="resp_1", conversation="conv_1")
        return Ledger.of(raw_history(History.from_exchanges([first])).exchanges, omniscient=True)

    def preview(self, ledger, input, **fields):
        return ledger.preview(Pool().request("POST", f"{BASE}/responses", {"input": input, **fields}))

    def test_a_request_is_resolved_without_being_taken_in(self, ledger):
        preview = self.preview(ledger, [output()], previous_response_id="resp_1", tools=[tool()])
        assert preview.context.items() == [USER, reasoning(), call(), output()]
        assert [declared.definition for declared in preview.tools()] == [tool()]
        assert rejection(preview, Policy.of()) is None
        assert ledger.response("resp_1").calls[0].output is None

    def test_a_rejection_has_the_apis_body_every_time(self, ledger):
        history = History.from_exchanges([turn([NEXT], previous_response_id="resp_1", status=400)] * 2)
        for refused in raw_history(history).exchanges:
            error = rejection(ledger.preview(refused.sent), Policy.of()).api_error
            message = "No tool output found for function call call_1."
            assert error.status == 400
            assert error.body() == {
                "error": {"message": message, "type": "invalid_request_error", "param": "input", "code": None}
            }
            assert rejection(ledger.add(refused), Policy.of(allow="missing-tool-output")) is None

    def test_what_was_never_issued_does_not_exist(self, ledger):
        def refusal(input, **fields):
            ruling = rejection(self.preview(ledger, input, **fields), Policy.of())
            return ruling.finding.rule, ruling.api_error.status

        assert refusal([NEXT], previous_response_id="resp_9") == ("unstored-reference", 400)
        assert refusal([{"type": "item_reference", "id": "msg_9"}]) == ("unstored-reference", 404)
        assert refusal([output()], conversation="conv_9") == ("unknown-call-id", 400)
        history = History.from_exchanges([turn([NEXT], [message()], previous_response_id="resp_9")])
        assert [
            len(judge(RawHistory(raw_history(history).exchanges, omniscient=knows), Policy.of()))
            for knows in (False, True)
        ] == [0, 1]

    def test_what_was_issued_may_be_referred_to(self, ledger):
        assert rejection(self.preview(ledger, [{"id": "rs_1"}, {"id": "fc_1"}, output()]), Policy.of()) is None

    def test_look_ups(self, ledger):
        ledger.add(*raw_history(History.from_exchanges([turn([USER], id="resp_2", store=False)])).exchanges)
        assert ledger.response("resp_2") is None
        assert ledger.response("resp_1").turn.context.items() == [USER]
        assert ledger.conversation("conv_1") == [USER, reasoning(), call()]
        assert (ledger.response("resp_9"), ledger.conversation("conv_9")) == (None, [])


@pytest.mark.slow
def test_checking_imports_no_heavy_library():
    code = (
        "import sys, callsheet._report.findings; from callsheet import check, load;"
        "print(*{'openai', 'httpx', 'httpx2', 'vcr', 'pytest', 'hypothesis', 'yaml', 'rich'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
