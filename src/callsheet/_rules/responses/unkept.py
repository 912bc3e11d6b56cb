"""Better words for two defects of pairing, where their cause is a response that the server didn't keep."""

from dataclasses import replace

from callsheet._ledger import Issued, Turn
from callsheet._rules.rule import Defect
from callsheet._rules.subjects import OpenCall, OrphanOutput
from callsheet._rules.wording import label, sent, when


def with_its_cause(defect: Defect, turn: Turn) -> Defect:
    """The defect, with another fix if the usual one would mislead."""
    subject = defect.subject
    if not defect.api_error:
        return defect
    if isinstance(subject, OrphanOutput) and subject.about.origin:
        return _answer_to_cut_call(defect, subject.about.origin, turn)
    if isinstance(subject, OpenCall) and isinstance(subject.about, Issued):
        return _output_not_kept(defect, subject.about, turn)
    return defect


def _answer_to_cut_call(defect: Defect, call: Issued, turn: Turn) -> Defect:
    response = call.response
    if response.is_final or call in response.output:
        return defect
    return replace(
        defect,
        evidence=[f"{when(call)}  stream ended   inside {label(call)}, so the server kept no such call", sent(turn)],
        fix="a call counts only once its `response.output_item.done` event has come. Send no output for this one.",
        example=None,
    )


def _output_not_kept(defect: Defect, call: Issued, turn: Turn) -> Defect:
    attempt = call.response.continued_by
    if not attempt or attempt is turn or not call.output or call.answered_in != attempt.exchange:
        return defect
    was_completed = attempt.response is not None and attempt.response.status == "completed"
    if was_completed or not turn.conversation or attempt.conversation != turn.conversation:
        return defect
    return replace(
        defect,
        fix=f"turn {attempt.number} held this output, but a conversation keeps a request's input only once its "
        "response completes. Send the output again.",
        example=None,
    )
