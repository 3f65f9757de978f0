"""What is kept of one stream between the tracker's stops."""

from dataclasses import dataclass, field

from streamid.config.engine import NO_INFO, StreamInfo
from streamid.engine.clusters import Cluster, Clusters
from streamid.engine.gallery import Prints
from streamid.engine.tracker import Stretch
from streamid.engine.verdict import Opinion


@dataclass
class OpenTurn:
    prints: Prints = field(default_factory=dict)  # of what was embedded of its committed speech
    peeked: Prints = field(default_factory=dict)  # by the latest look, until the next commit
    committed: Stretch | None = None
    cluster: Cluster | None = None  # from its first commit on
    sure: bool = False  # that it is that cluster's voice
    start: int | None = None  # earlier than the tracker's, if the change that began it was a false alarm
    held: Opinion | None = None
    held_as: Cluster | None = None  # the voice that it was taken for then
    judged: bool = False  # nothing has been embedded for good since `held`


@dataclass
class Conversation:
    clusters: Clusters
    info: StreamInfo = NO_INFO
    turn: OpenTurn = field(default_factory=OpenTurn)
    previous: tuple[OpenTurn, Stretch] | None = None  # ended by a change that is not yet confirmed
    stale: bool = False  # its verdict is from another gallery or claim
    seconds: float = 0.0  # of committed speech
    unchecked_seconds: float = 0.0  # of that, since the last scheduled embedding

    @property
    def turns(self) -> list[OpenTurn]:
        """Those that are not yet reported."""
        return [self.turn, *(self.previous or ())[:1]]
