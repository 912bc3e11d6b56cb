"""The turns of a script in which the server fails. The `repr` of each is Python that makes it again."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from callsheet._simulator.parts import Part, Parts, checked_parts


@dataclass(frozen=True, repr=False)
class HttpError:
    """A whole turn: the server answers with an error. The SDK's retry, if any, takes the next turn.

    Args:
        status: The HTTP status, from 400 to 599.
    """

    __module__ = "callsheet"

    status: int

    def __post_init__(self) -> None:
        if not isinstance(self.status, int) or not 400 <= self.status <= 599:
            raise ValueError(f"HttpError takes a status from 400 to 599, not {self.status!r}")

    def __repr__(self) -> str:
        return f"HttpError({int(self.status)})"


@dataclass(frozen=True)
class _Unfinished:
    """A response that had begun."""

    part: Part | Sequence[Part] | None = None

    def __post_init__(self) -> None:
        _ = self.parts  # A mistake should raise here, where it was written.

    @property
    def parts(self) -> Parts:
        return () if self.part is None else checked_parts(self.part, type(self).__name__)

    def _arguments(self) -> list[str]:
        return [] if self.part is None else [repr(self.part)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"


@dataclass(frozen=True, repr=False)
class Disconnect(_Unfinished):
    """A whole turn: the connection is lost before the reply or, in a stream, on the way.

    Args:
        part: What the model was sending: one part, or a list. The default is a call if it can make one, or else text.
        after: How many events of a stream arrive. The default ends it at the last part's first delta. The event that
            ends the response never arrives.
    """

    __module__ = "callsheet"

    _: KW_ONLY
    after: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.after is not None and (type(self.after) is not int or self.after < 0):
            raise ValueError(f"{type(self).__name__}: after must be a number of events, 0 or more, not {self.after!r}")

    def _arguments(self) -> list[str]:
        arguments = super()._arguments()
        if self.after is not None:
            arguments.append(f"after={self.after}")
        return arguments


@dataclass(frozen=True, repr=False)
class Interrupt(Disconnect):
    """A whole turn: the user stops the message before the reply or, in a stream, on the way.

    The message must have been sent with `Run.say` or `Run.asay`.

    Args:
        part: What the model was sending: one part, or a list. The default is a call if it can make one, or else text.
        after: How many events of a stream arrive. The default ends it at the last part's first delta.
    """

    __module__ = "callsheet"


@dataclass(frozen=True, repr=False)
class Failed(_Unfinished):
    """A whole turn: the response ends as `failed`. Its HTTP status is 200, so the SDK raises nothing.

    Args:
        part: What the model had sent by then: one part, or a list. The last is left `incomplete`.
    """

    __module__ = "callsheet"


@dataclass(frozen=True)
class Expired:
    """A whole turn: the response that `previous_response_id` names is gone for good, with all before it."""

    __module__ = "callsheet"


@dataclass(frozen=True)
class ContextOverflow:
    """A whole turn: the server finds the request's input too long for the model."""

    __module__ = "callsheet"


@dataclass(frozen=True)
class SocketLimit:
    """A whole turn: the WebSocket has been open for 60 minutes, so the server sends an `error` event and closes it."""

    __module__ = "callsheet"


Failure = HttpError | Disconnect | Failed | Expired | ContextOverflow | SocketLimit
