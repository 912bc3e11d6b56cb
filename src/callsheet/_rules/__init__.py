"""Pure functions from the ledger to findings. Each rule's docstring is its entry in the catalogue."""

from callsheet._rules.policy import Policy
from callsheet._rules.verdict import check, check_tools, judge, rejection

__all__ = ["Policy", "check", "check_tools", "judge", "rejection"]
