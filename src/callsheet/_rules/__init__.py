"""Functions from the ledger to findings. Each rule's docstring is its entry in the catalogue."""

from callsheet._rules.api import check, check_tools
from callsheet._rules.judging import judge
from callsheet._rules.policy import Policy

__all__ = ["Policy", "check", "check_tools", "judge"]
