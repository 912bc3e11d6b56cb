"""Where a relay gets its replies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime

from callsheet._errors import CassetteMismatch
from callsheet._exchange import Request
from callsheet._relay.messages import Decision, Handshake, Outgoing
from callsheet._relay.verdict import Evidence


class Source(ABC):
    is_offline: bool
    """Whether no request will reach the model."""
    refusal_type: type[Exception] = CassetteMismatch

    def insists_on(self, url: str, headers: Mapping[str, str]) -> bool:
        """Whether it takes a request even to a host that `passthrough` names."""
        return False

    def leaves_alone(self, url: str, headers: Mapping[str, str]) -> bool:
        """Whether a request is none of its business, whatever the host."""
        return False

    def next_handshake(self, sent: Request, outgoing: Outgoing) -> Handshake:
        return Handshake.ACCEPTED

    @abstractmethod
    def decide(self, sent: Request, outgoing: Outgoing) -> Decision:
        """It is asked about one request at a time."""

    @abstractmethod
    def on_first_refusal(self, sent: Request | None) -> None:
        """The test will fail. `sent` is the refused request, if it has joined the log."""

    @abstractmethod
    def evidence(self) -> Evidence:
        """What the rules have to go by, so far."""

    @abstractmethod
    def leftover(self) -> Exception | None:
        """What is wrong with stopping here, beyond what the rules can see."""

    @abstractmethod
    def clock(self) -> datetime:
        """When its replies were made."""
