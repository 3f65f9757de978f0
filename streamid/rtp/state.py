"""The records in which the receiver's kernels keep streams, packets and totals."""

import numpy as np

# A sender is a candidate until a second packet follows its first, so that stray datagrams never become streams.
FREE, CANDIDATE, REFUSED, OPEN, ENDED = range(5)
DROP, HOLD, PLAY = range(3)
FINDINGS = UNNAMED, ENCRYPTED, MISFIT, OFF_PACE, CORRECTED = range(5)  # about a payload type, for the reports

FIRST_NUMBER = 1 << 20  # sequence numbers are widened once, into numbers that start here and never wrap
SEEN_BITS = 1024  # how far back a duplicate can be told from a late packet
NEVER = 1 << 62
PAYLOAD_TYPES = 128


def _integers(*names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names]


STREAM = np.dtype(
    [
        *_integers("address_high", "address_low", "ports", "ssrc"),
        *_integers("bucket", "chain"),  # its place in the hash table; rows count from 1, and 0 ends a chain
        *_integers("state", "slot"),
        *_integers("serial"),  # changes when the row is reused, which disowns packets still held
        *_integers("began", "deadline"),  # it ends at the deadline unless more arrives
        *_integers("leaving"),  # it has said BYE
        *_integers("replayed"),  # opened by its sender, whose timestamps are true
        *_integers("expectation", "tried"),  # the number of the one that it fits, and of the last one tried
        *_integers("described"),  # the expectation that the receiver's caller has been told of
        *_integers("until"),  # when its call ended
        *_integers("dismissed"),  # it was ended by request, so what trails it opens no other stream
        # Admission, in order of arrival.
        *_integers("lowest", "highest", "sequence", "timestamp", "payload_type", "length", "first_byte"),
        ("ticks", np.float64),  # this and the five before it describe the highest packet
        *_integers("stray_sequence", "stray_was_duplicate"),
        *_integers("received", "distinct", "late", "duplicate"),
        ("seen", np.int64, (SEEN_BITS // 64,)),
        # Fit: the evidence that payloads are not what their type says.
        *_integers("suspicion", "unreadable_through"),  # of SRTP
        *_integers("judged_type"),  # the type that the rest is about, plus 1
        *_integers("coding", "stretch"),  # of the other byte order or law, and of a fast clock
        *_integers("misfits", "advance"),  # packets in a row that do not fill their step, and the latest step
        *_integers("pace", "other_rate"),  # the clock that arrivals show, and the rate chosen from OTHER_RATES, from 1
        *_integers("window_arrival", "window_timestamp", "window_pace"),
        # Playout, in order of sequence.
        *_integers("next_number", "missing", "next_timestamp", "clock"),
        *_integers("played_type", "played_rate", "played_arrival", "resampled"),
        ("played_ticks", np.float64),
        ("position", np.float64),  # ticks; fractional at 44.1 kHz
        ("debt", np.float64),  # ticks of gap that its timestamps have claimed beyond the time that really passed
        ("aliases", np.uint8, (PAYLOAD_TYPES,)),  # its expectation's
    ]
)

PACKET = np.dtype(
    [
        *_integers("start", "length", "arrival", "row", "serial", "number", "timestamp"),
        *_integers("overtaken"),  # when the first packet from here on in the sequence arrived
        ("ticks", np.float64),
        *_integers("position"),
        ("missing_ticks", np.int32),  # how much of the gap before it is loss rather than silence
        ("rate", np.int32),
        ("format_row", np.int16),  # its payload type, plus any variants
        ("fate", np.int16),
        ("readable", np.int16),
        ("joined", np.int16),  # continues the packet before it, with no gap or change of format
    ]
)

COUNTERS = (
    "packets_received",
    "packets_late",
    "packets_duplicate",
    "packets_rtcp",
    "packets_not_rtp",
    "packets_malformed",
    "packets_forbidden",
    "packets_refused",
    "packets_unknown_type",
    "packets_encrypted",
    "packets_misfit",
    "streams_refused",
)

SHARED = np.dtype(
    [
        *_integers("reorder", "idle", "max_streams", "hash_key"),
        *_integers("open", "hand", "rows_used", "latest_expectation"),
        *_integers(*COUNTERS),
        # Examples for the reports, each given once.
        *_integers("forbidden_high", "forbidden_low"),
        # Each finding is the stream's row, the format's, a length and a value.
        ("findings", np.int64, (len(FINDINGS), PAYLOAD_TYPES, 4)),
    ]
)
