"""Each kind of tool and of output item, as one class that holds what is particular to it.

The ledger reads from these which answer a call takes. The simulated model reads how a tool is declared, what a call
to it holds, and how its item is streamed. To add a kind, write one class in `client.py` or in `hosted.py`.
"""

from callsheet._wire.kinds import client, hosted, speech
from callsheet._wire.kinds.base import KINDS, CallKind, HostedKind, ItemKind

__all__ = ["CALL_KINDS", "HOSTED_KINDS", "KINDS", "CallKind", "HostedKind", "ItemKind", "client", "hosted", "speech"]

CALL_KINDS = [kind for kind in KINDS.values() if isinstance(kind, CallKind)]
HOSTED_KINDS = [kind for kind in KINDS.values() if isinstance(kind, HostedKind)]
