"""Which findings are silenced, and which fail a test."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from callsheet._finding import Finding
from callsheet._rules.catalogue import rule_named
from callsheet._settings import Settings, current
from callsheet._text import brief

_Names = frozenset[tuple[str, str | None]]
"""Each is a rule, with the one tool that it applies to, or with None for all."""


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
        denied_here = _parse(deny, "deny")
        allowed_here = _parse(allow, "allow")
        allowed_by_project = _parse(settings.allow, "allow")
        denied_by_project = _parse(settings.deny, "deny")
        return cls(
            allow=allowed_here | (allowed_by_project - denied_here),
            deny=denied_here | denied_by_project,
            settings=settings,
        )

    def allows(self, rule: str, tool: str | None) -> bool:
        if (rule, tool) in self.allow:
            return True
        return (rule, None) in self.allow and (rule, tool) not in self.deny

    def denying(self, rules: Iterable[str]) -> "Policy":
        """With those of these rules denied that are not allowed."""
        denied = {(rule, None) for rule in rules} - self.allow
        return Policy(self.allow, self.deny | denied, self.settings)

    def tolerating(self, rule: str) -> "Policy":
        """With a piece of advice no longer denied."""
        return replace(self, deny=frozenset(name for name in self.deny if name[0] != rule))

    def fails(self, finding: Finding) -> bool:
        if self.allows(finding.rule, finding.tool):
            return False
        if finding.level != "advice":
            return True
        return (finding.rule, None) in self.deny or (finding.rule, finding.tool) in self.deny


def _parse(names: Iterable[str] | None, argument: str) -> _Names:
    """`argument` is `allow` or `deny`, for the errors to name."""
    if isinstance(names, str):
        names = [names]
    return frozenset(_parse_name(name, argument) for name in names or ())


def _parse_name(name: object, argument: str) -> tuple[str, str | None]:
    if not isinstance(name, str):
        raise ValueError(f"{argument} takes names of rules, not {name!r}")
    rule_name, colon, tool = name.partition(":")
    tool = tool.strip()
    if colon and not tool:
        raise ValueError(f"{argument}: '{brief(name)}' names no tool after its colon")
    try:
        rule = rule_named(rule_name.strip())
    except ValueError as error:
        raise ValueError(f"{argument}: {error}") from None
    return rule.name, tool or None
