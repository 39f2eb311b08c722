"""What a session asks its transport to do.

A `channel` is the transport's own token for where a message came in, such as one HTTP exchange. The session only
hands it back. None is the connection as a whole, which on stdio is all there is.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from achaos.core.effects import Fail
from achaos.engine.decision import Injection

Channel = Hashable


@dataclass(slots=True)
class ToServer:
    message: bytes
    channel: Channel = None
    carried: Sequence[Injection] = ()  # report as delivered once the message is written


@dataclass(slots=True)
class ToClient:
    message: bytes
    channel: Channel = None
    carried: Sequence[Injection] = ()
    is_reply: bool = False  # it answers the request that came in on this channel
    failure: Fail | None = None  # what the message stands for, if the transport has a truer form of it


@dataclass(slots=True, eq=False)
class Later:
    """After `seconds`, unless it has been cancelled, call `wake` as any other session method."""

    seconds: float
    wake: Callable[[], "list[Command]"]
    channel: Channel = None
    cancelled: bool = False


@dataclass(slots=True)
class Disconnect:
    channel: Channel = None


Command = ToServer | ToClient | Later | Disconnect
