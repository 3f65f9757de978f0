"""Trains each band's UBM and its subspaces from many speakers. The same audio and seed give the same file."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streamid.audio import WIDE_RATE, Samples
from streamid.dsp.frontend import Frontend
from streamid.dsp.lanes import Floats
from streamid.dsp.presets import BANDS, FRAMES_PER_SECOND, FRONTENDS, TELEPHONE, BandSpec
from streamid.dsp.vad import VadWeights
from streamid.models.arrays import write_arrays
from streamid.models.em import train_mixture
from streamid.models.gmm import Mixture
from streamid.models.ubm import Ubm
from streamid.simulation import sounds
from streamid.simulation.channels import Odds, Simulator
from streamid.training.corpus import Talker
from streamid.training.subspaces import Scatter

GAUSSIANS = 128
COARSE_MFCCS, COARSE_DELTAS, COARSE_ACCELERATIONS = (14, 12), 8, 4
SPEEDS = (1.0, 0.9, 1.1, 0.95, 1.05)  # a voice played faster or slower is in effect another person's
VOICES_PER_CORPUS = 700  # at most. Further speeds are used until there are so many
MIN_SECONDS, CLIP_SECONDS, UBM_CLIPS = 6, 8, 600
COMPRESSION = 0.5  # supervectors take the root of each element, without which a few odd frames outweigh the rest
DYNAMIC_EMPHASIS = 1.3

_SPEC = FRONTENDS["default"]
_UBM_ODDS = Odds(room=0.25, noise=0.25, codec=0.1)
# Every voice says the same words through each of these, which shows what channels alone do.
_COPY_ODDS = (
    Odds(room=0, noise=0, codec=0, equaliser=0),
    Odds(room=1, noise=0.3, codec=0),
    Odds(room=0.3, noise=1, codec=0),
    Odds(room=0, noise=0, codec=1, equaliser=0.5),
    Odds(room=0.4, noise=0.4, codec=0.5),
)


def train_ubms(
    talkers: Sequence[Talker],
    simulator: Simulator,
    vad: VadWeights,
    seed: int,
    advance: Callable[[float], None],
    effort: float = 1.0,
) -> bytes:
    """`advance` is told each share of the work as it is done. `effort` scales how much audio is simulated."""
    arrays: dict[str, np.ndarray] = {}
    talkers = [talker for talker in talkers if len(talker.speech) >= MIN_SECONDS * WIDE_RATE]
    for band in range(len(BANDS)):
        usable = [talker for talker in talkers if talker.wideband or band == TELEPHONE]
        _BandTrainer(arrays, band, simulator, vad, np.random.default_rng(seed)).train(usable, effort, advance)
    return write_arrays(arrays, compress=True)


class _BandTrainer:
    def __init__(
        self, arrays: dict[str, np.ndarray], band: int, simulator: Simulator, vad: VadWeights, rng: np.random.Generator
    ) -> None:
        self._arrays, self._band, self._simulator, self._vad, self._rng = arrays, band, simulator, vad, rng

    def train(self, talkers: Sequence[Talker], effort: float, advance: Callable[[float], None]) -> None:
        voices = self._voices(talkers, round(VOICES_PER_CORPUS * effort))
        chosen = (sounds.choose(voices, self._rng)[0] for _ in range(round(UBM_CLIPS * effort)))
        clips = [self._heard(self._clip(talker), _UBM_ODDS) for talker in chosen]
        wide, telephone = (replace(each, deltas=0, accelerations=0) for each in _SPEC.bands)
        static = replace(_SPEC, bands=(wide, telephone))
        prior = self._features(Frontend(static, self._vad, band=self._band), clips).mean(axis=0)
        priors = tuple(prior if band == self._band else zeros for band, zeros in enumerate(_SPEC.no_prior))
        frontend = Frontend(_SPEC, self._vad, priors, self._band)
        self._keep(typical=prior, compression=np.array(COMPRESSION, np.float32))
        self._train_mixture(self._features(frontend, clips))
        advance(0.05)

        ubm = Ubm(self._arrays, self._band)
        scatter = Scatter(ubm)
        for talker, speed in voices:
            clip = self._clip(talker)
            copies = [self._features(frontend, [self._heard(clip, odds, speed)]) for odds in _COPY_ODDS]
            if min(map(len, copies)) > FRAMES_PER_SECOND:
                halves = [list(map(ubm.statistics, np.array_split(copy, 2))) for copy in copies]
                scatter.add(np.array(halves), talker.corpus)
            advance(0.35 / len(voices))
        self._keep(**scatter.fit(self._rng))
        advance(0.1)

    def _voices(self, talkers: Sequence[Talker], most: int) -> list[tuple[Talker, float]]:
        """Talkers at speeds. No corpus outweighs the others, and those with the most speech come first."""
        corpora = defaultdict(list)
        for talker in sorted(talkers, key=lambda talker: -len(talker.speech)):
            corpora[talker.corpus].append(talker)
        voices = ([(talker, speed) for speed in SPEEDS for talker in members] for members in corpora.values())
        return [voice for each in voices for voice in each[:most]]

    def _clip(self, talker: Talker) -> Samples:
        return sounds.excerpt(talker.speech, min(CLIP_SECONDS * WIDE_RATE, len(talker.speech)), self._rng).astype(
            np.float32
        )

    def _heard(self, clip: Samples, odds: Odds, speed: float = 1.0) -> Samples:
        channel = self._simulator.draw(self._rng, odds._replace(telephone=self._band == TELEPHONE))
        return channel.apply(clip, self._rng, speed)

    def _features(self, frontend: Frontend, clips: list[Samples]) -> Floats:
        return np.concatenate([frontend.features(clip, WIDE_RATE, self._band) for clip in clips])

    def _train_mixture(self, features: Floats) -> None:
        spec, seed = _SPEC.bands[self._band], int(self._rng.integers(2**31))
        columns = _coarse_columns(spec, COARSE_MFCCS[self._band])
        self._keep(columns=columns, **_named("coarse", train_mixture(features[:, columns], GAUSSIANS, seed)))
        sums = Ubm(self._arrays, self._band).aligner.statistics(np.hstack([features, features**2]))
        sums = sums[:, : 1 + 2 * features.shape[1]]
        means, squares = np.hsplit(sums[:, 1:] / (sums[:, :1] + 1e-3), 2)
        emphasis = np.ones_like(means)
        emphasis[:, spec.mfccs : -3] = DYNAMIC_EMPHASIS
        deviations = np.sqrt(np.maximum(squares - means**2, 0.02 * features.var(axis=0)))
        self._keep(means=means, deviations=deviations, emphasis=emphasis.ravel())

    def _keep(self, **arrays: np.ndarray) -> None:
        self._arrays |= {f"{BANDS[self._band]}/{name}": array for name, array in arrays.items()}


def _named(name: str, mixture: Mixture) -> dict[str, np.ndarray]:
    return {f"{name}_{part}": array for part, array in mixture._asdict().items()}


def _coarse_columns(band: BandSpec, mfccs: int) -> np.ndarray:
    runs = [
        range(mfccs),
        range(band.mfccs, band.mfccs + COARSE_DELTAS),
        range(band.mfccs + band.deltas, band.mfccs + band.deltas + COARSE_ACCELERATIONS),
        range(band.dimensions - 3, band.dimensions),
    ]
    return np.concatenate(runs)
