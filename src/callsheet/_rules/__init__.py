"""Pure functions from the ledger to findings. Each rule's docstring is its entry in the catalogue."""

from callsheet._rules.judging import check, check_tools, judge, rejection
from callsheet._rules.policy import Policy

__all__ = ["Policy", "check", "check_tools", "judge", "rejection"]
