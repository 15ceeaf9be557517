"""The values of nodes, as long rows of time, tag, value and quality."""

import asyncio
import heapq
import queue
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from asyncua import Node, ua

from livegp.connectors.opcua.session import OUTAGES, RETRY_SECONDS, Session, named_nodes
from livegp.connectors.protocols import WAIT_SECONDS, Source, Tick, pause
from livegp.tables import ReadOptions, Table
from livegp.tables.names import fold, listing
from livegp.tables.options import quoted
from livegp.tables.rows import Contents, Rows

_PUBLISH_MILLISECONDS = 100  # also the sampling interval, which a server raises to what it can do
_SERVER_QUEUE = 1000  # changes of one node between two publications
_PAGE_VALUES = 1000  # of history for each node, and of rows in a block
_MOST_WAITING = 200_000  # values, in some 50 MB. Beyond these the run subscribes again and turns to history
_MOST_NODES = 10_000  # as many as a run has tags
_FIRST_VALUE_WAITS = 100  # a server owes each node's value at once, but a slow device may hold it up
_TIME = attrgetter("time")
_NO_HISTORY = (
    ua.uaerrors.BadServiceUnsupported,
    ua.uaerrors.BadNotImplemented,
    ua.uaerrors.BadHistoryOperationUnsupported,
    ua.uaerrors.BadUserAccessDenied,
)


class Value(NamedTuple):
    """One report of a node. The `value` is empty unless its status is good."""

    time: datetime
    tag: str
    value: str
    quality: str

    @classmethod
    def of(cls, tag: str, data: ua.DataValue) -> "Value":
        """Text that is no number is left to the reader to report."""
        status, value = data.StatusCode or ua.StatusCode(), data.Value and data.Value.Value
        time = data.SourceTimestamp or data.ServerTimestamp or datetime.now(UTC)
        return cls(time, tag, str(value) if status.is_good() and value is not None else "", status.name)


class _Inbox:
    """What a subscription has delivered, in asyncua's thread."""

    def __init__(self, tags: dict[Node, str]) -> None:
        self._tags, self._arriving, self._lots, self.fault = tags, list[Value](), queue.SimpleQueue[list[Value]](), ""
        self._delivered = self._taken = 0
        self.is_first_subscription: Callable[[], bool] = lambda: True

    def datachange_notification(self, node: Node, value: Any, data: Any) -> None:
        if self._delivered - self._taken >= _MOST_WAITING:
            self.fault = "values come faster than they are learned"
        if not self.is_first_subscription():  # asyncua has replaced a silent one, and so left a gap
            self.fault = "the subscription lapsed"
        if not self.fault:
            if not self._arriving:
                asyncio.get_running_loop().call_soon(self._deliver)
            self._arriving.append(Value.of(self._tags[node], data.monitored_item.Value))

    def _deliver(self) -> None:
        """A publication lists its values node by node, so it is passed on whole, to be put in order of time."""
        self._delivered += len(self._arriving)
        self._lots.put(self._arriving)
        self._arriving = []

    def status_change_notification(self, status: Any) -> None:
        self.fault = status.Status.name

    def take(self) -> list[Value]:
        """Wait a moment for values."""
        taken = []
        with suppress(queue.Empty):
            taken += self._lots.get(timeout=WAIT_SECONDS)
            while len(taken) < _PAGE_VALUES:
                taken += self._lots.get_nowait()
        self._taken += len(taken)
        return sorted(taken, key=_TIME)


class NodeSubscriber(Source):
    """The address's options are the ``nodes``, the ``written`` ones, and where tags make ``steps``, the target.

    The cursor holds the ``nodes``, and under each tag, after an equals sign, the time of its latest value.
    """

    is_broadcast = True

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        with closing(Session(self.address)) as self._session:
            self._nodes: str = self._session.options.get("nodes") or self.saved.get("nodes", "")
            if not self._nodes:
                raise ValueError(f"Name the nodes to read from {self._session.name}, as in --node 'ns=2;s=Flow'.")
            self.cursor["nodes"] = self._nodes
            self._latest = {name[1:]: time for name, time in self.saved.items() if name.startswith("=")}
            contents = Contents(list(Value._fields), map(self._rows, self._lots(tick)), decimal=".")
            self._count = 0
            yield Table(self._session.name, contents, options, is_live=True, is_midstream=True)

    def commit(self) -> None:
        self.cursor = {}

    def _rows(self, values: list[Value]) -> Rows:
        times, *others = zip(*values, strict=True)
        latest = dict(zip(others[0], times, strict=True))
        self._latest |= latest
        self.cursor |= {f"={tag}": time for tag, time in latest.items()}
        stamps = [f"{time:%Y-%m-%dT%H:%M:%S.%fZ}" for time in times]
        self._count += len(values)
        return Rows(range(self._count - len(values) + 1, self._count + 1), [stamps, *others].__getitem__)

    def _lots(self, tick: Tick) -> Iterator[list[Value]]:
        """Yield values for ever, through outages. Only a first connection that fails is an error."""
        session, say, has_listened, is_away = self._session, self.context.say, False, False
        while True:
            try:
                session.connect()
                nodes = self._find_nodes()
                inbox = self._subscribe(nodes)
                say(f"Reconnected to {session.name}." if is_away else f"Listening to {listing(list(nodes))}.")
                has_listened, is_away = True, False
                values = self._catch_up(nodes, inbox, tick)
                while lot := list(islice(values, _PAGE_VALUES)):
                    yield lot
                    tick()
                while (lot := inbox.take()) or (session.is_connected and not inbox.fault):
                    yield from filter(None, [lot])
                    tick()
                raise ConnectionError(inbox.fault or "no answer")
            except OUTAGES as error:
                if not has_listened:
                    raise ConnectionError(f"Cannot subscribe: {error}") from None
                if not is_away:
                    say(f"Lost {session.name} ({error}). Reconnecting.")
                is_away = True
            pause(RETRY_SECONDS, tick)

    def _find_nodes(self) -> dict[str, Node]:
        """By tag. A folder or object stands for its variables, less those that the run writes."""
        session, found = self._session, dict[str, Node]()
        written = [session.node(text) for _, text in named_nodes(session.options.get("written", ""))]
        for name, text in named_nodes(self._nodes):
            if (node := session.node(text)) in written:
                raise ValueError(f"Node {quoted(text)} is both read and written, so estimates would come back as data.")
            if session.call(node.read_node_class()) == ua.NodeClass.Variable:
                members = [(name or session.call(node.read_browse_name()).Name, node)]
            else:
                children = session.call(node.get_children_descriptions(nodeclassmask=ua.NodeClass.Variable))
                prefix = f"{name}." if name else ""
                members = [(prefix + c.BrowseName.Name, session.client.get_node(c.NodeId)) for c in children]
            for tag, member in members:
                if member not in written and found.setdefault(tag, member) != member:
                    raise ValueError(f"Two nodes are called {quoted(tag)}. Name each, as in --node 'inlet={text}'.")
        if not 0 < len(found) == len(set(found.values())) <= _MOST_NODES:
            raise ValueError(f"--node must name 1 to {_MOST_NODES:,} variables, each once, and names {len(found):,}.")
        return found

    def _subscribe(self, nodes: dict[str, Node]) -> _Inbox:
        session, inbox = self._session, _Inbox({node: tag for tag, node in nodes.items()})
        subscription = session.call(session.client.create_subscription(_PUBLISH_MILLISECONDS, inbox))
        identity = subscription.subscription_id
        inbox.is_first_subscription = lambda: subscription.subscription_id == identity
        options = {"queuesize": _SERVER_QUEUE, "sampling_interval": _PUBLISH_MILLISECONDS}
        answers = session.call(subscription.subscribe_data_change(list(nodes.values()), **options))
        for tag, answer in zip(nodes, answers, strict=True):
            if isinstance(answer, ua.StatusCode):
                raise ua.UaError(f"{quoted(tag)} gives {answer.name}.")
        return inbox

    def _catch_up(self, nodes: dict[str, Node], inbox: _Inbox, tick: Tick) -> Iterator[Value]:
        """A subscription's opening values, after what the server's history has between the cursor and those."""
        first, later = dict[str, Value](), []
        for _ in range(_FIRST_VALUE_WAITS):
            for value in inbox.take():
                later += [value] if first.setdefault(value.tag, value) is not value else []
            if len(first) == len(nodes):
                break
            tick()
        present = max((value.time for value in first.values()), default=None)
        lost, target = max(self._latest.values(), default=None), self._session.options.get("steps")
        streams = [iter(sorted(later, key=_TIME))]
        for tag, value in first.items():
            if lost and tag in self._latest:
                streams += [self._since(nodes[tag], value, lost)] if value.time != self._latest[tag] else []
            elif target is None or value.time == present:
                streams.append(iter([value]))
            elif present and fold(tag) != fold(target):  # an input still holds, but an old lab result is of its time
                streams.append(iter([value._replace(time=present)]))
        return heapq.merge(*streams[1:], streams[0], key=_TIME)

    def _since(self, node: Node, present: Value, lost: datetime) -> Iterator[Value]:
        """A node's values after the cursor, up to the `present` one. With no history, it was unknown meanwhile."""
        start, has_history = self._latest[present.tag], False
        while start < present.time:
            details = ua.ReadRawModifiedDetails(False, start, present.time, _PAGE_VALUES, False)
            page: list[Value] = []
            with suppress(*_NO_HISTORY):
                history = self._session.call(node.history_read(details)).HistoryData
                page = [Value.of(present.tag, data) for data in getattr(history, "DataValues", None) or ()]
            has_history |= any(value.time < present.time for value in page)
            if not (page := [value for value in page if start < value.time < present.time]):
                break
            yield from page
            start = page[-1].time
        if not has_history and (gap := lost + timedelta(microseconds=1)) < present.time:
            self.context.say(f"The server has no history of {quoted(present.tag)} since {lost:%Y-%m-%d %H:%M:%S} UTC.")
            yield Value(gap, present.tag, "", "BadNoCommunication")
        yield present
