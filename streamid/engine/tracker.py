"""Finds each stream's turns, frame by frame, and keeps their latest speech. It knows nothing of who is enrolled.

The kernel runs until a stream needs an embedding, and says why. Python serves that and lets it go on. Every such stop
falls at a position in the audio, so results do not depend on chunking.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamid.audio import TICKS_PER_SECOND
from streamid.dsp.fbank import Fbanks
from streamid.dsp.framing import FRAME_TICKS
from streamid.dsp.lanes import Floats
from streamid.dsp.presets import FRAMES_PER_SECOND
from streamid.dsp.slots import Slots
from streamid.engine.ring import CAPACITY, Ring, SpeechRing, keep
from streamid.engine.verdict import SILENCE, UNDECIDED, VERDICT
from streamid.jit import inlined, kernel
from streamid.models.changes import (
    DIMENSIONS,
    PROBABILITY,
    ROW,
    SCALE,
    SCORED,
    SPEECH,
    STEPS,
    ChangeModel,
    change_odds,
    follow_scale,
    log_likelihoods,
)
from streamid.models.voiceprint import SEGMENT_FRAMES

STEP_TICKS = TICKS_PER_SECOND // 4  # a turn can begin at any step
PAUSE_TICKS = TICKS_PER_SECOND  # ends a turn. Anyone may speak next, and must earn their name anew
QUIET_TICKS = TICKS_PER_SECOND // 4  # may be the end of a command
MIN_TURN_FRAMES = FRAMES_PER_SECOND // 5  # less speech than this is a cough or a knock
MIN_INTERRUPTED_FRAMES = FRAMES_PER_SECOND // 2  # of speech, before a turn can end without a pause
MAX_VOICES = 24  # that a stream remembers
NEVER = 1 << 60
CAUTION_STEP, MAX_CAUTION = 5.0, 20.0  # added to a stream's threshold for a change, by each false alarm in a row
LONE_CAUTION, LONE_FRAMES = 8.0, 400  # and gradually, from so much speech on, while nobody else has been heard

DONE, CHANGE, PAUSE, FULL, LOOK = range(5)  # why the kernel stopped

_STREAM = np.dtype(
    [
        ("open", "i8"),  # whether a turn is under way
        ("start", "i8"),  # of its speech
        ("end", "i8"),
        ("band", "i8"),
        ("step_end", "i8"),  # 0 between steps
        ("steps", "i8"),  # that are finished, of those kept
        ("changed", "i8"),  # how many of them the next voice has spoken
        ("voice", "i8"),  # plus one; 0 until the turn has been given to one
        ("voices", "i8"),  # that the stream has heard
        ("look_at", "i8"),  # frames of speech into the turn
        ("look_if_quiet", "i8"),
        ("reserve", "f8"),  # of the CPU budget, that the look must leave
        ("after_pause", "i8"),  # whether the turn began in silence
        ("caution", "f8"),
        ("scale", SCALE),
        ("verdict", VERDICT),
    ]
)
_ONSET = np.dtype([("start", "i8"), ("previous_end", "i8"), ("frame", "i8")])


class Stretch(NamedTuple):
    """A turn so far."""

    start: int
    end: int
    band: int
    sums: Floats  # a row of `changes`
    stop: int  # the ring's frame after it
    scale: float  # of the stream's variation

    @property
    def seconds(self) -> float:
        """Of speech."""
        return float(self.sums[SPEECH]) / FRAMES_PER_SECOND

    def after(self, earlier: Stretch | None) -> Stretch:
        """What it has gained since it was `earlier`."""
        if not earlier:
            return self
        sums = self.sums - earlier.sums
        if earlier.band != self.band or sums[SCORED] < 0:  # the coordinates have started again
            sums[: SCORED + 1] = self.sums[: SCORED + 1]
        return self._replace(start=earlier.end, sums=sums)


class _State(NamedTuple):
    streams: np.ndarray
    steps: Floats  # [slot, 1 + STEPS, ROW]: the one under way, then the finished ones, newest first
    onsets: np.ndarray  # of the same steps
    turns: Floats  # [slot, ROW]: the finished steps of the turn
    voices: Floats  # [slot, band, voice, ROW]: their finished turns


class Heard(NamedTuple):
    """A batch's frames, and what the front end made of them."""

    frames: np.ndarray
    features: Floats
    coordinates: Floats  # [frame, DIMENSIONS], where scored
    fbanks: Fbanks  # of the kept frames only
    telephone: Floats  # the features again in the telephone band, or no rows
    telephone_frames: np.ndarray
    marks: np.ndarray


class Tracker(Slots[_State]):
    def __init__(self, models: tuple[ChangeModel, ...], ring: SpeechRing) -> None:
        steps, onsets = np.zeros((1, 1 + STEPS, ROW), np.float32), np.zeros((1, 1 + STEPS), _ONSET)
        voices = np.zeros((1, len(models), MAX_VOICES, ROW), np.float32)
        super().__init__(_State(np.zeros(1, _STREAM), steps, onsets, np.zeros((1, ROW), np.float32), voices))
        self.models, self.ring = models, ring
        self.spare = np.inf  # of the CPU budget
        self._work = np.zeros((3 + MAX_VOICES, ROW), np.float32)

    def follow(self, heard: Heard, verdicts: np.ndarray) -> Iterator[tuple[int, int, int, int]]:
        """Write the verdict that stands at each mark. Yields each stop's reason, slot, frame and mark.

        The caller must then `split`, `finish`, take speech from the ring, or plan the next look.
        """
        cursor = np.zeros(4, np.int64)  # frame, kept frame, mark, slot
        while reason := _advance(
            self.arrays, self.ring.arrays, self.models, heard, self.spare, cursor, verdicts, self._work
        ):
            yield reason, int(cursor[3]), int(cursor[0]), int(cursor[2])

    def current(self, slot: int) -> Stretch | None:
        stream = self.arrays.streams[slot]
        if not stream["open"]:
            return None
        sums = self.arrays.turns[slot] + self.arrays.steps[slot, 0]
        return Stretch(
            int(stream["start"]), int(stream["end"]), int(stream["band"]), sums, self.ring.written(slot), _scale(stream)
        )

    def finish(self, slot: int) -> Stretch | None:
        stretch, stream = self.current(slot), self.arrays.streams[slot]
        stream["open"] = stream["step_end"] = stream["voice"] = 0
        return stretch

    def older(self, slot: int) -> Stretch:
        """The turn up to where a segment of its untaken speech ends. The rest may yet prove to be another voice."""
        state, untaken = self.arrays, self.ring.untaken(slot, self.ring.written(slot))
        for steps, frame in enumerate(state.onsets["frame"][slot, 1 : 1 + state.streams[slot]["steps"]].tolist(), 1):
            if SEGMENT_FRAMES // 2 < frame - untaken.start <= SEGMENT_FRAMES:
                return self._before(slot, steps)
        stretch = self.current(slot)
        assert stretch
        return stretch

    def attribute(self, slot: int, older: Stretch, kept: Stretch, voice: int) -> None:
        """The turn is that voice's, and of its `older` part it keeps only some."""
        stream = self.arrays.streams[slot]
        stream["voice"], stream["start"] = voice + 1, kept.start
        self.arrays.turns[slot] -= older.sums - kept.sums

    def split(self, slot: int) -> Stretch:
        """End the turn where the voice changed. The next one is under way."""
        state, stream = self.arrays, self.arrays.streams[slot]
        stretch = self._before(slot, steps := stream["changed"])
        state.turns[slot] = state.steps[slot, 1 : 1 + steps].sum(axis=0)
        stream["start"], stream["steps"], stream["voice"] = state.onsets[slot, steps]["start"], steps, 0
        stream["look_at"], stream["after_pause"], stream["verdict"]["state"] = 0, 0, UNDECIDED
        return stretch

    def count_voices(self, slot: int, voices: int) -> None:
        self.arrays.streams[slot]["voices"] = voices

    def plan_look(self, slot: int, at: float, if_quiet: float, reserve: float) -> None:
        stream = self.arrays.streams[slot]
        stream["look_at"], stream["look_if_quiet"], stream["reserve"] = at, if_quiet, reserve

    def learn(self, slot: int, false_alarm: bool) -> None:
        """Codecs, echo and lively voices make some streams vary far more than the change model expects."""
        stream = self.arrays.streams[slot]
        stream["caution"] = min(stream["caution"] + CAUTION_STEP, MAX_CAUTION) if false_alarm else 0

    def _before(self, slot: int, steps: int) -> Stretch:
        """The turn without so many of its latest finished steps."""
        state, stream, onset = self.arrays, self.arrays.streams[slot], self.arrays.onsets[slot, steps]
        sums = state.turns[slot] - state.steps[slot, 1 : 1 + steps].sum(axis=0)
        return Stretch(
            int(stream["start"]),
            int(onset["previous_end"]),
            int(stream["band"]),
            sums,
            int(onset["frame"]),
            _scale(stream),
        )


def _scale(stream: np.void) -> float:
    return 1 + float(stream["scale"]["excess"])


@inlined
def _begin_turn(stream: np.void, turn: Floats, frame: np.void) -> None:
    stream["open"], stream["start"], stream["steps"], stream["band"] = 1, frame["end"] - FRAME_TICKS, 0, frame["band"]
    stream["after_pause"] = 1
    stream["verdict"]["state"], stream["verdict"]["label"] = UNDECIDED, max(stream["verdict"]["label"], 1)
    for column in range(ROW):
        turn[column] = 0


@inlined
def _add_speech(state: _State, frame: np.void, coordinates: Floats, written: int) -> None:
    slot = frame["slot"]
    stream, step, turn = state.streams[slot], state.steps[slot, 0], state.turns[slot]
    if not stream["step_end"]:
        stream["step_end"] = -(-frame["end"] // STEP_TICKS) * STEP_TICKS
        onset = state.onsets[slot, 0]
        onset["start"] = max(frame["end"] - FRAME_TICKS, stream["end"])
        onset["previous_end"], onset["frame"] = stream["end"], written
        for column in range(ROW):
            step[column] = 0
    if frame["band"] != stream["band"]:  # coordinates in one band say nothing of the other's
        stream["band"], stream["steps"] = frame["band"], 0
        for column in range(SCORED + 1):
            step[column] = turn[column] = 0
    if frame["scored"]:
        for column in range(DIMENSIONS):
            step[column] += coordinates[column]
        step[SCORED] += 1
    step[SPEECH] += 1
    step[PROBABILITY] += frame["probability"]
    stream["end"] = frame["end"]


@inlined
def _end_step(state: _State, model: ChangeModel, slot: int, work: Floats) -> bool:
    """True if the voice has changed."""
    stream, steps, onsets, turn = state.streams[slot], state.steps[slot], state.onsets[slot], state.turns[slot]
    stream["step_end"], stream["steps"] = 0, min(stream["steps"] + 1, STEPS)
    for step in range(stream["steps"], 0, -1):
        onsets[step] = onsets[step - 1]
        for column in range(ROW):
            steps[step, column] = steps[step - 1, column]
    if stream["steps"] > 1:
        follow_scale(stream["scale"], steps[1], steps[2])
    scale = 1.0 + stream["scale"]["excess"]
    voices, known, others = state.voices[slot, stream["band"]][: stream["voices"]], work[2], 0
    own = stream["voice"] - 1 if stream["voice"] else _likeliest(model, turn, voices, scale)
    for column in range(ROW):
        turn[column] += steps[0, column]
        steps[0, column] = 0
        known[column] = turn[column] + (voices[own, column] if own >= 0 else 0)
    for voice in range(len(voices)):
        if voices[voice, SCORED] and voice != own:
            for column in range(ROW):
                work[3 + others, column] = voices[voice, column]
            others += 1
    recent, left = 0, turn[SCORED] - steps[1, SCORED]
    while recent + 1 < stream["steps"] and left >= MIN_INTERRUPTED_FRAMES:
        recent += 1
        left -= steps[recent + 1, SCORED]
    odds, stream["changed"] = change_odds(model, steps[1 : 1 + recent], known, work[3 : 3 + others], scale, work)
    alone = 0.0 if others else min(max(known[SCORED] / LONE_FRAMES - 1, 0.0), 1.0)
    return odds > model.threshold + stream["caution"] + alone * LONE_CAUTION


@inlined
def _likeliest(model: ChangeModel, turn: Floats, voices: Floats, scale: float) -> int:
    """The voice that a turn seems to be, until an embedding says; -1 for a new one."""
    best, highest = -1, 0.0
    for voice in range(len(voices)):
        if voices[voice, SCORED]:
            same, new = log_likelihoods(model, turn, voices[voice], scale)
            if same - new > highest:
                best, highest = voice, same - new
    return best


@kernel
def _advance(
    state: _State,
    ring: Ring,
    models: tuple[ChangeModel, ...],
    heard: Heard,
    spare: float,
    cursor: np.ndarray,
    verdicts: np.ndarray,
    work: Floats,
) -> int:
    frames, marks = heard.frames, heard.marks
    while cursor[0] < len(frames) or cursor[2] < len(marks):
        row, mark = cursor[0], cursor[2]
        deciding = mark < len(marks) and marks[mark]["frames_before"] == row
        cursor[3] = slot = marks[mark]["slot"] if deciding else frames[row]["slot"]
        stream, now = state.streams[slot], marks[mark]["position"] if deciding else frames[row]["end"] - 1
        if 0 < stream["step_end"] <= now and _end_step(state, models[stream["band"]], slot, work):
            return CHANGE
        if stream["open"] and now - stream["end"] >= PAUSE_TICKS:
            return PAUSE
        if deciding:
            spoken = (state.turns[slot, SPEECH] + state.steps[slot, 0, SPEECH]) * stream["open"]
            quiet = now - stream["end"] >= QUIET_TICKS and spoken >= max(stream["look_if_quiet"], MIN_TURN_FRAMES)
            due = stream["open"] and (spoken >= stream["look_at"] or quiet)
            if due and spare > stream["reserve"]:
                return LOOK
            verdicts[mark] = stream["verdict"]
            verdicts[mark]["late"] = due
            if not stream["open"] or (spoken < MIN_TURN_FRAMES and stream["after_pause"]):
                verdicts[mark]["state"] = SILENCE
            cursor[2] += 1
            continue
        frame = frames[row]
        if frame["speech"] and not stream["open"]:
            _begin_turn(stream, state.turns[slot], frame)
        if frame["kept"] and stream["open"]:
            counts = ring.counts[slot]
            if counts["written"] - counts["taken"] == CAPACITY:
                return FULL
            if frame["speech"]:
                _add_speech(state, frame, heard.coordinates[row], counts["written"])
            both = len(heard.telephone) > 0 and heard.telephone_frames[row]["scored"]
            keep(ring, frame, heard.features[row], heard.fbanks[cursor[1]], heard.telephone[row : row + both])
        cursor[0], cursor[1] = row + 1, cursor[1] + frame["kept"]
    return DONE
