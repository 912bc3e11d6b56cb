"""The rules as a page to read."""

from callsheet._rules.catalogue import LEVELS, RULES, listed_level

_INTRODUCTION = """\
# Rules

<!-- Generated from the rules' docstrings: callsheet rules --format markdown > docs/rules.md -->

The rules judge every recorded, replayed or simulated run, and any file given to `callsheet check`. They work on the
context that the server sees: `input`, and whatever `previous_response_id`, a conversation or an `item_reference` brings
along. They judge the request, not the status that came back, so a lenient local server hides nothing. Where the
history can't tell, as with a chain that starts before the recording, a rule says nothing.

One defect gives one finding, at the first turn that shows it. A retry counts as the same turn.

| Level | Meaning |
| --- | --- |
{levels}

A new rule never fails a test that passed before the upgrade, unless that test is a fuzzer or the rule is a newly
confirmed refusal of the API. So a new rule on a wrong loop is `broken in a fuzzer`. With a cassette, in `simulate`, in
`check` and in `callsheet check` it is advice. A fuzzer denies it unless you allow it, and the regression test that it
prints has the `deny=`. The `level` of such a finding is always `"advice"`, as for any advice that is denied.

## Allow and deny

`allow` silences a rule, and `deny` makes advice fail. Both take `"rule"`, or `"rule:tool"` for one tool. Pass them to
the marker, to `use_cassette`, `check` or `check_tools`, or set `callsheet_allow` and `callsheet_deny` for the project.
A name with a tool outranks one without, and a test's `deny` outranks the project's `allow`. An unknown rule is an
error.

```python
from callsheet import check_tools

PING = {{"type": "function", "name": "ping", "description": "Check that the service is up.", "strict": False}}


def test_advice_fails_only_when_denied():
    assert check_tools([PING]) == []
    assert [finding.rule for finding in check_tools([PING], deny=["not-strict"])] == ["not-strict"]
    assert check_tools([PING], deny=["not-strict"], allow=["not-strict:ping"]) == []
```

## The parts of a finding

`check` and `check_tools` return `Finding`s. A finding's `message` is what a failure prints. These are its parts:

| Attribute | Holds |
| --- | --- |
| `headline` | One line: what happened, and where. |
| `evidence` | A tuple of the lines that prove it, with what the real API would answer. |
| `fix` | What to change. A second line, if there is one, shows the corrected code. |
| `tool` | The name that `"rule:tool"` takes, or `None`. |

## Catalogue

| Rule | Level | Defect |
| --- | --- | --- |
{rules}
"""


def markdown() -> str:
    levels = "\n".join(f"| `{level}` | {meaning} |" for level, meaning in LEVELS.items())
    rows = []
    entries = []
    for name, rule in RULES.items():
        rows.append(f"| [`{name}`](#{name}) | {listed_level(rule)} | {rule.summary} |")
        entries.append(f"\n### {name}\n\nLevel: `{listed_level(rule)}`.\n\n{rule.doc}\n")
    return _INTRODUCTION.format(levels=levels, rules="\n".join(rows)) + "".join(entries)
