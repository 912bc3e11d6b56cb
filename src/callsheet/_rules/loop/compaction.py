"""What becomes of a history that the server has compacted."""

from callsheet._rules.rule import Rule

dropped_compaction = Rule(
    "dropped-compaction",
    "broken",
    "The history was compacted, and the compaction item is not carried on.",
    only_in_fuzzers=True,
)
