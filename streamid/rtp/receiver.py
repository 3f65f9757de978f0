"""The receiver: runs a batch of datagrams through each stage, and opens and closes streams."""

import ipaddress
import itertools
import secrets
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from streamid.audio import TELEPHONE_RATE, AudioBatch, Block, PacketCounts, SlotPool
from streamid.config.engine import NO_INFO, StreamInfo
from streamid.config.rtp import RtpSettings
from streamid.errors import StreamidError
from streamid.rtp.admission import TRAILING, admit
from streamid.rtp.batches import join_batches
from streamid.rtp.concealment import Concealer
from streamid.rtp.datagrams import DATAGRAM, SECOND, Datagrams, Table, concatenate, split_address
from streamid.rtp.expectations import Expectation, Expectations, Match
from streamid.rtp.formats import Aliases, format_table
from streamid.rtp.pcm import Laid, lay_out
from streamid.rtp.playout import release
from streamid.rtp.reports import Reporter, label
from streamid.rtp.resampling import Resampler
from streamid.rtp.state import (
    COUNTERS,
    ENDED,
    FIRST_NUMBER,
    FREE,
    HOLD,
    NEVER,
    OPEN,
    PACKET,
    PLAY,
    REFUSED,
    SHARED,
    STREAM,
)
from streamid.rtp.streams import BUCKETS, claim, is_permitted

if TYPE_CHECKING:
    from streamid.rtp.decoders import Decoders

CANDIDATE_ROWS = 4096  # beyond the stream limit, for senders seen once and those refused


class Receiver:
    """Given `slots`, the caller shares them between receivers and recycles them itself."""

    def __init__(
        self, settings: RtpSettings, types: Mapping[int, str], *, slots: SlotPool | None = None, prefix: str = ""
    ) -> None:
        self._slots, self._owns_slots = slots or SlotPool(), slots is None
        self._prefix = prefix
        self._state = np.zeros(1, SHARED)
        self._shared = self._state[0]
        self._shared["hash_key"] = secrets.randbits(63) | 1
        self._streams = np.zeros(0, STREAM)
        self._buckets = np.zeros(BUCKETS, np.int32)
        self._held = Datagrams(np.zeros(0, np.uint8), np.zeros(0, PACKET))
        self._formats = format_table({})
        self._expectations, self._aliases = Expectations(), Aliases()
        self._rows: dict[int, int] = {}  # by slot
        self._opened: dict[int, str] = {}
        self._lengths: dict[int, tuple[int, int]] = {}  # by row, the packets and ticks of a replayed stream, once sent
        self._decoders: Decoders | None = None
        self._resamplers: dict[int, Resampler] = {}  # by row
        self._concealer = Concealer()
        self._reporter = Reporter(prefix)
        self._streams_opened = self._lost_in_closed = self._lost = 0
        self.configure(settings, types)

    def configure(self, settings: RtpSettings, types: Mapping[int, str]) -> None:
        """Open streams go on, unless their sender is no longer permitted."""
        self._conceal, self._types = settings.conceal, types
        self._set_formats()
        self._networks = _network_table(settings.allow)
        self._shared["reorder"] = round(settings.reorder_seconds * SECOND)
        self._shared["idle"] = round(settings.idle_seconds * SECOND)
        self._shared["max_streams"] = settings.max_streams
        if len(self._streams) < settings.max_streams + CANDIDATE_ROWS:
            streams, self._streams = self._streams, np.zeros(settings.max_streams + CANDIDATE_ROWS, STREAM)
            self._streams[: len(streams)] = streams
        for stream in self._streams[1 : self._shared["rows_used"]]:
            if not is_permitted(self._networks, stream["address_high"], stream["address_low"]):
                stream["state"] = ENDED if stream["state"] >= OPEN else FREE

    def announce(self, expectation: Expectation, since: int, amend: bool = False) -> None:
        """It replaces any other with its match, whose streams end, unless it only `amend`s their payload types."""
        known = len(self._aliases.types)
        aliases = self._aliases.of(expectation.types, self._types)
        if len(self._aliases.types) > known:
            self._set_formats()
        if amend and (number := self._expectations.amend(expectation.match, aliases)):
            self._streams["aliases"][self._rows_of(number)] = aliases
            return
        self.withdraw(expectation.match, since)
        self._expectations.add(expectation, aliases, since)
        self._shared["latest_expectation"] = self._expectations.latest

    def withdraw(self, match: Match, until: int) -> None:
        """Its streams end then, and whatever they go on to send makes new ones."""
        rows = self._rows_of(self._expectations.retire(match, until))
        self._streams["until"][rows] = until
        self._streams["deadline"][rows] = self._streams["deadline"][rows].clip(max=until)

    def forget(self, match: Match, now: int, end_streams: bool) -> None:
        """No more streams fit it. Those that have may end with the next batch, as `dismiss` ends one."""
        rows = self._rows_of(self._expectations.retire(match, now))
        if end_streams:
            self._dismiss(rows)

    def dismiss(self, slot: int) -> None:
        """End a stream with the next batch, and ignore the packets that trail it."""
        self._dismiss(self._rows[slot])

    def receive(self, datagrams: Datagrams, now: int) -> AudioBatch:
        """Take everything that has arrived up to `now`, and give the audio that is ready."""
        data, packets = self._admit(datagrams)
        if not (len(packets) or len(datagrams.table) or self._rows):
            return AudioBatch()
        streams = self._streams[: self._shared["rows_used"]]
        streams["state"][(streams["state"] == OPEN) & ((streams["deadline"] < now) | (streams["dismissed"] != 0))] = (
            ENDED
        )
        streams["state"][list(self._lengths)] = ENDED
        for row in np.flatnonzero((streams["state"] >= OPEN) & (streams["slot"] < 0)).tolist():
            self._open(row, self._prefix + label(streams[row]))
        ended = np.flatnonzero(streams["state"] == ENDED).tolist()

        order = np.argsort(packets["row"] << 44 | packets["number"])
        release(self._state, self._streams, self._formats, packets, order, now)
        self._held = Datagrams(data, packets).select(np.flatnonzero(packets["fate"] == HOLD))
        batch, missing_ticks = self._play(Datagrams(data, packets), order[packets["fate"][order] == PLAY], ended)
        self._reporter.check(self._shared, self._streams, self._formats)

        batch.opened, self._opened = self._opened, {}
        if self._expectations.latest:
            batch.described = self._describe(streams)
            self._expectations.prune(now)
        batch.closed = dict(self._close(row, now) for row in ended)
        if self._conceal != "skip":
            batch = self._concealer.fill(batch, missing_ticks, self._conceal == "repeat")
        return self._slots.recycle(batch) if self._owns_slots else batch

    def finish(self, datagrams: Datagrams | None = None) -> AudioBatch:
        """Take the last datagrams, play what is held, and close every stream."""
        return self.receive(datagrams or Datagrams.empty(), NEVER + 1)

    def expect(self, name: str, ssrc: int, clock: int) -> int:
        """Open a replayed stream, so that it starts at 0 even if its first packets are lost. Returns its slot.

        Its datagrams have no address, and its sequence numbers and timestamps count from 0.
        """
        row = claim(self._shared, self._streams, self._buckets, np.zeros(1, DATAGRAM)[0], ssrc)
        stream = self._streams[row]
        stream["state"], stream["replayed"], stream["deadline"] = OPEN, True, NEVER
        stream["lowest"] = stream["next_number"] = FIRST_NUMBER
        stream["highest"], stream["sequence"], stream["clock"] = FIRST_NUMBER - 1, 0xFFFF, clock
        self._shared["open"] += 1
        return self._open(row, name)

    def conclude(self, slot: int, packets: int, ticks: int) -> None:
        """End a replayed stream with the next batch, at its full length even if its last packets are lost."""
        self._lengths[self._rows[slot]] = (packets, ticks)

    def packets(self, slot: int) -> PacketCounts | None:
        return self._counts(self._rows[slot]) if slot in self._rows else None

    def counters(self) -> dict[str, float]:
        streams = self._streams[: self._shared["rows_used"]]
        lost = (streams["highest"] - streams["lowest"] + 1 - streams["distinct"])[streams["state"] == OPEN].sum()
        self._lost = max(self._lost, self._lost_in_closed + int(lost))  # a total never falls, though holes fill
        totals = {name: int(self._shared[name]) for name in COUNTERS}
        return {**totals, "packets_lost": self._lost, "streams_opened": self._streams_opened}

    def _dismiss(self, rows: NDArray[np.intp] | int) -> None:
        self._streams["dismissed"][rows], self._streams["tried"][rows] = True, self._expectations.latest

    def _set_formats(self) -> None:
        formats, held = format_table({**self._types, **self._aliases.types}), self._held.table
        held["readable"] &= (formats == self._formats)[held["format_row"]]  # they were measured as the old format
        self._formats = formats

    def _rows_of(self, expectation: int) -> NDArray[np.intp]:
        streams = self._streams[: self._shared["rows_used"] if expectation else 0]
        return np.flatnonzero((streams["expectation"] == expectation) & (streams["state"] != FREE))

    def _describe(self, streams: Table) -> dict[int, StreamInfo]:
        """Of the open streams that have found their expectation since the last batch."""
        rows = np.flatnonzero((streams["expectation"] != streams["described"]) & (streams["state"] >= OPEN))
        streams["described"][rows] = numbers = streams["expectation"][rows]
        infos = map(self._expectations.infos.get, numbers.tolist())
        return {slot: info for slot, info in zip(streams["slot"][rows].tolist(), infos, strict=True) if info}

    def _admit(self, datagrams: Datagrams) -> Datagrams:
        """The new packets, then those held over from earlier batches."""
        packets = np.empty(len(datagrams.table), PACKET)
        tables = self._streams, self._buckets, self._formats, self._networks, self._expectations.table
        count = admit(self._state, *tables, *datagrams, packets)
        if not len(self._held.table):
            return Datagrams(datagrams.data, packets[:count])
        self._held.table["start"] += len(datagrams.data)
        data = np.concatenate([datagrams.data, self._held.data])
        return Datagrams(data, concatenate([packets[:count], self._held.table]))

    def _play(self, packets: Datagrams, order: NDArray[np.intp], ended: list[int]) -> tuple[AudioBatch, NDArray]:
        """The audio, and the ticks lost just before each of its blocks."""
        resampled = self._streams["resampled"][packets.table["row"][order]] != 0
        batch, missing_ticks, *_ = self._decode(packets, order[~resampled])
        blocks = self._resample(packets, order[resampled]) if resampled.any() else []
        for row in ended:
            blocks += self._last_blocks(row)
        if not blocks:
            return batch, missing_ticks
        others = AudioBatch.of([block for block, _ in blocks])
        return join_batches([batch, others]), np.concatenate([missing_ticks, [ticks for _, ticks in blocks]])

    def _decode(self, packets: Datagrams, order: NDArray[np.intp]) -> Laid:
        laid = lay_out(self._streams, self._formats, *packets, order)
        if len(laid.undecoded):
            try:
                self._decoders = self._decoders or _new_decoders()
            except StreamidError as error:
                self._reporter.cannot_decode(error)
                laid.silence_undecoded(packets.table)
            else:
                self._decoders.decode(self._formats, *packets, laid.undecoded, laid.batch.samples)
        return laid

    def _resample(self, packets: Datagrams, order: NDArray[np.intp]) -> list[tuple[Block, int]]:
        batch, _, firsts, _ = self._decode(packets, order)
        blocks: list[tuple[Block, int]] = []
        for first, (start, end) in zip(packets.table.take(firsts), itertools.pairwise(batch.bounds), strict=True):
            if (row := int(first["row"])) not in self._resamplers:
                self._resamplers[row] = Resampler(int(self._streams[row]["slot"]))
            blocks += self._resamplers[row].push(batch.samples[start:end], first, self._formats[first["format_row"]])
        return blocks

    def _last_blocks(self, row: int) -> list[tuple[Block, int]]:
        if self._decoders:
            self._decoders.release(row)
        blocks = list(self._resamplers.pop(row).flush()) if row in self._resamplers else []
        if row in self._lengths:
            stream, (packets, ticks) = self._streams[row], self._lengths.pop(row)
            stream["highest"] = FIRST_NUMBER + packets - 1
            if ticks > stream["position"]:
                rate = int(stream["played_rate"]) or TELEPHONE_RATE
                block = Block(int(stream["slot"]), rate, ticks, np.zeros(0, np.float32))
                blocks.append((block, int(ticks - stream["position"])))
        return blocks

    def _open(self, row: int, name: str) -> int:
        slot = self._streams[row]["slot"] = self._slots.take()
        self._rows[slot], self._opened[slot] = row, name
        self._streams_opened += 1
        return slot

    def _close(self, row: int, now: int) -> tuple[int, PacketCounts]:
        slot, counts = int(self._streams[row]["slot"]), self._counts(row)
        stream = self._streams[row]
        stream["state"] = REFUSED if stream["dismissed"] else FREE
        stream["deadline"] = now + TRAILING
        self._shared["open"] -= 1
        self._lost_in_closed += counts.lost
        del self._rows[slot]
        return slot, counts

    def _counts(self, row: int) -> PacketCounts:
        stream = self._streams[row]
        lost = max(0, stream["highest"] - stream["lowest"] + 1 - stream["distinct"])
        return PacketCounts(int(stream["received"]), int(lost), int(stream["late"]), int(stream["duplicate"]))


def _new_decoders() -> Decoders:
    from streamid.rtp.decoders import Decoders  # PyAV is slow to import, and G.711 does without it

    return Decoders()


def _network_table(allow: Sequence[str]) -> NDArray[np.int64]:
    rows = []
    for network in map(ipaddress.ip_network, allow):
        mask = (1 << 128) - network.num_addresses
        rows.append([*split_address(network.network_address), *split_address(ipaddress.IPv6Address(mask))])
    return np.array(rows, np.int64).reshape(-1, 4)


def warm_up() -> None:
    """Compile or load every kernel, so that no packet waits for it."""
    receiver = Receiver(RtpSettings(conceal="repeat"), {})
    receiver.expect("", ssrc=0, clock=TELEPHONE_RATE)
    receiver.announce(Expectation(Match(source="::1"), NO_INFO, {}), 0)
    table = np.zeros(1, DATAGRAM)
    table["length"] = len(g729 := np.frombuffer(bytearray(b"\x80\x12") + bytes(20), np.uint8))
    receiver.finish(Datagrams(g729, table))
