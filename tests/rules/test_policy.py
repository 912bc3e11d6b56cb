import pytest
from rules.made_up import USER, call, findings, found, tool, turn

from callsheet import check
from callsheet._settings import Settings, applied

OPEN = turn([USER], [call(1, "final_result"), call(2)])
LAX = turn([USER], tools=[tool("a", strict=False), tool("b", strict=False)])


def test_allow_silences_a_rule_or_one_tool():
    assert found(OPEN, allow=["unanswered-call"]) == found(OPEN, allow="unanswered-call") == []
    assert [finding.call_id for finding in findings(OPEN, allow=["unanswered-call:final_result"])] == ["call_2"]


def test_an_allowed_defect_does_not_come_back_under_another_rule():
    assert found(turn([USER], [call()]), turn([USER, call()]), allow=["missing-tool-output"]) == []


def test_deny_makes_advice_fail_and_it_stays_advice():
    assert found(LAX) == []
    assert [finding.level for finding in findings(LAX, deny=["not-strict"])] == ["advice"] * 2
    [finding] = findings(LAX, deny=["not-strict:b"])
    assert "tool b" in finding.message


def test_the_narrower_name_and_then_the_nearer_one_wins():
    assert len(found(LAX, deny=["not-strict"], allow=["not-strict:a"])) == 1
    assert len(found(LAX, deny=["not-strict:a"], allow=["not-strict"])) == 1
    with applied(Settings(deny=["not-strict"])):
        assert len(found(LAX)) == 2
        assert found(LAX, allow=["not-strict"]) == []
    with applied(Settings(allow=["not-strict"])):
        assert found(LAX, advice=True) == []
        assert len(found(LAX, deny=["not-strict"])) == 2


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("unanswered_calls", "Did you mean 'unanswered-call'"),
        ("zzz", "callsheet rules"),
        ("not-strict:", "names no tool"),
        (3, "takes names of rules"),
    ],
)
def test_a_wrong_name_is_an_error(name, error):
    with pytest.raises(ValueError, match=error):
        found(deny=[name])


def test_the_simulators_rule_can_be_named():
    assert found(allow=["runaway-loop"]) == []


def test_check_wants_a_history():
    with pytest.raises(TypeError, match="from_exchanges"):
        check([OPEN])
