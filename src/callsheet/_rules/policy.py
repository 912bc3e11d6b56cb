"""Which findings are silenced, and which fail a test."""

from collections.abc import Iterable
from dataclasses import dataclass

from callsheet._finding import Finding
from callsheet._rules.catalogue import rule_named
from callsheet._settings import Settings, current
from callsheet._text import brief

_Names = frozenset[tuple[str, str | None]]


@dataclass(frozen=True, slots=True)
class Policy:
    """`allow` and `deny` hold rules, each for one tool or for all.

    A name with a tool outranks one without. At the same rank, the caller's outranks the project's, then `allow` wins.
    """

    allow: _Names
    deny: _Names
    settings: Settings

    @classmethod
    def of(cls, allow: Iterable[str] | None = (), deny: Iterable[str] | None = ()) -> "Policy":
        """The policy of the current settings, with these names added. An unknown rule is a `ValueError`."""
        settings = current()
        denied = _parse(deny, "deny")
        allowed = _parse(allow, "allow") | (_parse(settings.allow, "allow") - denied)
        return cls(allowed, denied | _parse(settings.deny, "deny"), settings)

    def allows(self, rule: str, tool: str | None) -> bool:
        if (rule, tool) in self.allow:
            return True
        return (rule, None) in self.allow and (rule, tool) not in self.deny

    def fails(self, finding: Finding) -> bool:
        if self.allows(finding.rule, finding.tool):
            return False
        return finding.level != "advice" or not self.deny.isdisjoint(
            {(finding.rule, None), (finding.rule, finding.tool)}
        )


def _parse(names: Iterable[str] | None, argument: str) -> _Names:
    parsed = set()
    for name in [names] if isinstance(names, str) else names or ():
        if not isinstance(name, str):
            raise ValueError(f"{argument} takes names of rules, not {name!r}")
        rule, colon, tool = (part.strip() for part in name.partition(":"))
        if colon and not tool:
            raise ValueError(f"{argument}: '{brief(name)}' names no tool after its colon")
        try:
            parsed.add((rule_named(rule).name, tool or None))
        except ValueError as error:
            raise ValueError(f"{argument}: {error}") from None
    return frozenset(parsed)
