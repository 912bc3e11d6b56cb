"""Every rule. To add one, write it with `@rule` and list it here."""

from difflib import get_close_matches

from callsheet._rules.handlers import changing, messages, routing, running
from callsheet._rules.loop import caching, carrying, compaction, endings, media, outputs, pairing
from callsheet._rules.responses import malformed, model_names, reasoning, staleness, state
from callsheet._rules.responses.items import answers
from callsheet._rules.rule import Rule
from callsheet._rules.tools import declarations, descriptions, strict
from callsheet._text import brief

# Where one defect trips several rules, the earlier one reports it: causes stand before their effects.
RULES = {
    rule.name: rule
    for rule in (
        declarations.chat_tool_shape,
        declarations.invalid_tool,
        strict.invalid_strict_schema,
        malformed.malformed_request,
        state.unstored_reference,
        state.duplicate_item,
        pairing.unknown_call_id,
        pairing.missing_tool_output,
        reasoning.unpaired_reasoning,
        pairing.duplicate_tool_output,
        endings.unanswered_call,
        reasoning.dropped_output_item,
        endings.runaway_loop,
        model_names.unapproved_model,
        compaction.dropped_compaction,
        endings.unfinished_response,
        running.ran_cut_call,
        changing.changed_call,
        running.repeated_run,
        routing.misrouted_output,
        messages.lost_message,
        messages.repeated_message,
        strict.not_strict,
        strict.null_not_in_enum,
        descriptions.vague_description,
        descriptions.vague_parameter,
        declarations.duplicate_tool_name,
        declarations.misspelt_tool_type,
        pairing.mismatched_output_type,
        answers.malformed_output,
        media.stringified_content,
        outputs.non_json_output,
        outputs.oversized_output,
        model_names.retired_model,
        state.dropped_instructions,
        carrying.dropped_tools,
        carrying.dropped_phase,
        carrying.reused_call_id,
        carrying.forgotten_call,
        caching.cache_break,
        endings.unplayed_script,
        staleness.stale_recording,
    )
}

FAIL_IN_FUZZERS = tuple(name for name, rule in RULES.items() if rule.only_in_fuzzers)
"""The rules that a fuzzer adds to its `deny`, unless they are allowed. Everywhere else they are advice."""

ON_HANDLERS = tuple(
    rule.name for rule in (running.ran_cut_call, changing.changed_call, running.repeated_run, routing.misrouted_output)
)
"""Those of them that `simulate` denies too, where it is given `handlers`."""

ON_MESSAGES = (messages.lost_message.name, messages.repeated_message.name)

_BROKEN_IN_FUZZERS = "broken in a fuzzer"

LEVELS = {
    "rejected": "The real API refuses the request. Fails the test.",
    "broken": "The API accepts the request, but the loop is wrong. Fails the test.",
    _BROKEN_IN_FUZZERS: "The loop is wrong. Fails a fuzzer. Anywhere else it is advice, unless `deny` names it.",
    "advice": "It works, but makes the model or the run worse. Counted in the summary.",
}


def listed_level(rule: Rule) -> str:
    """The key of `LEVELS` that a rule is listed under."""
    return _BROKEN_IN_FUZZERS if rule.only_in_fuzzers else rule.level


def rule_named(name: str) -> Rule:
    if name in RULES:
        return RULES[name]
    respelt = name[:64].lower().replace("_", "-")
    close = get_close_matches(respelt, RULES, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "`callsheet rules` lists them."
    raise ValueError(f"there is no rule named '{brief(name)}'. {hint}")
