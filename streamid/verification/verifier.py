"""Judges claims against a gallery. `verify` and `evaluate` both come through here."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import msgspec

from streamid.audio import Block
from streamid.config import Config
from streamid.dsp.presets import TELEPHONE, WIDE
from streamid.engine.gallery import Gallery
from streamid.engine.summary import Summary
from streamid.engine.trials import TrialJudge
from streamid.engine.verdict import ACCEPTED, Judge
from streamid.errors import StreamidError
from streamid.names import clean_name
from streamid.verification.anti_speaker import AntiSpeakers
from streamid.verification.phrases import MAX_ENROLLED_SECONDS, PhraseBar
from streamid.voices.derived import stored_recordings
from streamid.voices.recording import Recording
from streamid.voices.store import VoiceStore

Method = Literal["background", "anti-speaker"]
Reason = Literal["match", "mismatch", "unconfirmed", "several speakers", "no speech", "too little speech"]
METHODS: tuple[Method, ...] = ("background", "anti-speaker")
MIN_CLAIM_SECONDS = 1.0  # of speech


class Verification(msgspec.Struct, frozen=True):
    """True only if the claim is accepted. Without enough speech there is no score and no threshold."""

    speaker: str
    accepted: bool
    reason: Reason
    score: float | None
    threshold: float | None
    speech_seconds: float
    method: Method

    def __bool__(self) -> bool:
        return self.accepted

    @property
    def margin(self) -> float:
        """Minus infinity for a claim that no threshold would accept."""
        if self.score is None or self.threshold is None or self.reason == "several speakers":
            return -math.inf
        return self.score - self.threshold


class Enrolled(NamedTuple):
    """A speaker's audio."""

    blocks: Sequence[Block]
    telephone_band: Sequence[bool]


AudioOf = Callable[[str, float], Enrolled | None]  # by name; None if there is more than so many seconds of it


def stored_audio(store: VoiceStore) -> AudioOf:
    def read(name: str, most_seconds: float) -> Enrolled | None:
        speaker = store.speaker(name)
        if sum(each.seconds for each in speaker.profile.recordings) > most_seconds:
            return None
        narrow = [each.telephone_band for each in speaker.profile.recordings]
        return Enrolled([recording.block for recording in stored_recordings(speaker)], narrow)

    return read


class Verifier:
    """Holds the voices as they were when it was made. A claim costs the same however many there are."""

    def __init__(self, config: Config, gallery: Gallery, audio_of: AudioOf, seed: int = 0) -> None:
        self._gallery, self._audio_of = gallery, audio_of
        self._judge = Judge(gallery, config.decision.stranger_rate)
        nobody = gallery.among([])
        nobody.mixed_bands = gallery.mixed_bands  # so that it hears in every band that a claim may need
        self._listener = TrialJudge(nobody, config.decision, thorough=True)
        self._anti_speakers = AntiSpeakers(gallery, self._blocks_in, seed)
        self._phrase_bars: dict[str, PhraseBar | None] = {}

    def check(self, name: str, method: Method = "background") -> str:
        """The name as it is stored. Raises StreamidError if this claim could not be judged, whatever the audio."""
        if (name := clean_name(name)) not in self._gallery.rows:
            raise StreamidError(f"{name} is not enrolled")
        if method not in METHODS:
            raise StreamidError(f"the method must be {' or '.join(METHODS)}, not {method!r}")
        return name

    def verify(self, name: str, recording: Recording, method: Method = "background") -> Verification:
        name = self.check(name, method)
        return self.judge(name, recording.block, self.hear([recording.block])[0], method)

    def hear(self, trials: Sequence[Block]) -> list[Summary]:
        """What does not depend on the claim."""
        return self._listener.trials(trials).summaries

    def judge(self, name: str, trial: Block, heard: Summary, method: Method) -> Verification:
        """Under either method a claim must also pass the engine's rule, which keeps the promise about strangers."""
        seconds = round(heard.seconds, 2)
        if not heard.people or not heard.people[0].evidence.surely_speech:
            return Verification(name, False, "no speech", None, None, seconds, method)
        if seconds < MIN_CLAIM_SECONDS:
            return Verification(name, False, "too little speech", None, None, seconds, method)
        summary = heard.rejudged(self._judge, name)
        evidence, score, threshold = summary.people[0].evidence, summary.opinion.claim_score, self._judge.threshold(1)
        if method == "anti-speaker":
            band = evidence.band if self._gallery.wide[self._gallery.rows[name]] else TELEPHONE
            score, threshold = self._anti_speakers.score(name, trial, band)
        elif bar := self._phrase_bar(name):  # both must be passed, and the one that goes worse is reported
            score, threshold = min(
                (score, threshold), (bar.score(evidence), bar.threshold), key=lambda pair: pair[0] - pair[1]
            )
        reason: Reason = "several speakers" if summary.several else "mismatch" if score < threshold else "unconfirmed"
        accepted = summary.opinion.claim == ACCEPTED and score >= threshold
        numbers = round(float(score), 3) if math.isfinite(score) else None, round(float(threshold), 3)
        return Verification(name, bool(accepted), "match" if accepted else reason, *numbers, seconds, method)

    def _phrase_bar(self, name: str) -> PhraseBar | None:
        if name not in self._phrase_bars:
            audio = self._audio_of(name, MAX_ENROLLED_SECONDS)
            self._phrase_bars[name] = audio and PhraseBar.of(*audio, self._gallery.model, self._judge.threshold(1))
        return self._phrase_bars[name]

    def _blocks_in(self, name: str) -> dict[int, list[Block]]:
        audio = self._audio_of(name, math.inf)
        assert audio
        return {
            TELEPHONE: list(audio.blocks),
            WIDE: [block for block, narrow in zip(*audio, strict=True) if not narrow],
        }
