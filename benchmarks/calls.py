"""Live claims and watch lists on 20 s telephone calls: python -m benchmarks.calls CORPUS --padding FOLDER

The readers in CORPUS/speech call from another recording than the one that they enrolled with. Real voices from FOLDER,
which has a folder for each speaker, pad the gallery and the watch list. They are enrolled once for each model, and
cached. Synthetic voices make up the rest of the gallery.
"""

import argparse
import hashlib
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from benchmarks import callers
from benchmarks.channels import recordings
from benchmarks.crowds import synthetic_voices
from benchmarks.speed.inputs import Inputs, gallery_of
from benchmarks.trials import Rows, percent, print_table
from streamid.audio import TELEPHONE_RATE, AudioBatch, Block, Samples
from streamid.config import Config
from streamid.config.engine import DecisionSettings, StreamInfo, WatchSettings
from streamid.dsp.presets import FRONTENDS, TELEPHONE
from streamid.engine.gallery import Gallery
from streamid.evaluation.hearing import remembering
from streamid.events import ClaimChange, Event, Watch
from streamid.models.arrays import Arrays
from streamid.session import Session
from streamid.sources.files import find_speakers, read_audio
from streamid.voices.derived import Recipe

RATE = 0.01  # of strangers, and of false alarms
PADDING_SECONDS = 12  # of each one's audio
HALVES = "first half", "second half"  # of the readers: each is listed in turn, while the other calls as strangers
AT_ONCE = 32


class Call(NamedTuple):
    speaker: str
    samples: Samples


def _as_pcmu(samples: Samples) -> Samples:
    soundfile.write(coded := io.BytesIO(), samples.clip(-1, 1), TELEPHONE_RATE, "ULAW", format="WAV")
    return soundfile.read(io.BytesIO(coded.getvalue()), dtype="float32")[0]


def _strangers(corpus: Path) -> list[Call]:
    """Those who never enrol: other readers, and everyone in CORPUS/voices."""
    parts = [path.relative_to(corpus) for part in ("test", "strangers") for path in corpus.glob(f"voices/*/{part}")]
    return [
        Call(f"{part}/{name}", _as_pcmu(samples))
        for part in ("speech/strangers", *sorted(map(str, parts)))
        for name, samples in recordings(corpus, part, "phone", callers.CALL_SAMPLES / TELEPHONE_RATE).items()
    ]


def _padding_audio(folder: Path) -> Iterator[Block]:
    for files in find_speakers(folder).values():
        samples = np.zeros(0, np.float32)
        for file in files:
            samples = np.append(samples, soxr.resample(*read_audio(file), TELEPHONE_RATE))
            if len(samples) >= PADDING_SECONDS * TELEPHONE_RATE:
                yield Block(0, TELEPHONE_RATE, 0, _as_pcmu(samples[: PADDING_SECONDS * TELEPHONE_RATE]))
                break


def _padding(inputs: Inputs, recipe: Recipe, folder: Path, count: int) -> list[Arrays]:
    """Enrolled from telephone audio, as a list of fraudsters would be. Speakers with too little are passed over."""

    def make(cache: Path) -> None:
        voices = [recipe.build([block], [True]) for block in islice(_padding_audio(folder), count)]
        np.savez(cache / "voices.npz", **{name: np.stack([voice[name] for voice in voices]) for name in voices[0]})

    source = hashlib.sha256(f"{folder.resolve()} {count} {inputs.embedding}".encode()).hexdigest()[:12]
    with np.load(inputs.made(f"padding-{source}", make, recipe.model.key) / "voices.npz") as file:
        return [dict(zip(file, arrays, strict=True)) for arrays in zip(*file.values(), strict=True)]


def _gallery(readers: Gallery, padding: list[Arrays], size: int) -> Gallery:
    recipe, synthetic = Recipe(readers.model, readers.preset), max(size - len(readers) - len(padding), 0)
    groups = {name: (HALVES[row % 2],) for name, row in readers.rows.items()}
    voices = {entry.name: readers.fetch(entry) for entry in readers.entries}
    for number, voice in enumerate(padding):
        voices[f"padding {number}"], groups[f"padding {number}"] = voice, HALVES
    voices |= islice(synthetic_voices(readers), synthetic)
    entries = (recipe.entry(name, name, groups.get(name, ()), "", voice) for name, voice in voices.items())
    return remembering(Gallery(readers.model, readers.preset, entries, lambda entry: voices[entry.id]))


def _listen(gallery: Gallery, config: Config, calls: Sequence[tuple[Call, StreamInfo]]) -> list[list[Event]]:
    """Each call's events, as a live stream gives them when the CPU budget is no limit."""
    session, heard = Session(gallery, config), [[] for _ in calls]
    for first in range(0, len(calls), AT_ONCE):
        part = dict(enumerate(calls[first : first + AT_ONCE]))
        opened, infos = {slot: str(first + slot) for slot in part}, {slot: info for slot, (_, info) in part.items()}
        blocks = [Block(slot, TELEPHONE_RATE, 0, call.samples) for slot, (call, _) in part.items()]
        for batch in AudioBatch(opened=opened, described=infos), AudioBatch.of(blocks, closed=dict.fromkeys(part)):
            for event in session.process(batch):
                heard[int(event.stream)].append(event)
    return heard


def _counted(hits: Sequence[bool]) -> str:
    return f"{percent(hits):.1f}% ({sum(hits)} of {len(hits):,})"


def claims(gallery: Gallery, names: Sequence[str], members: list[Call], strangers: list[Call], lies: int) -> Rows:
    def accepted_at(calls: list[tuple[Call, str]]) -> list[float | None]:
        config = Config(decision=DecisionSettings(stranger_rate=RATE))
        heard = _listen(gallery, config, [(call, StreamInfo(claim=claim)) for call, claim in calls])
        changes = ([each for each in events if isinstance(each, ClaimChange)] for events in heard)
        return [next((each.time for each in own if each.claim.state == "accepted"), None) for own in changes]

    def speech_seconds(call: Call, until: float) -> float:
        speech = gallery.model.extractor.speech(
            call.samples[: round(until * TELEPHONE_RATE)], TELEPHONE_RATE, TELEPHONE
        )
        return speech.speech.sum() / FRONTENDS["default"].frames_per_second

    rng, times = np.random.default_rng(0), accepted_at([(call, call.speaker) for call in members])
    waits = [np.inf if at is None else speech_seconds(call, at) for call, at in zip(members, times, strict=True)]
    false = [
        (call, str(claim))
        for call in members + strangers
        for claim in rng.choice([name for name in names if name != call.speaker], lies, replace=False)
    ]
    yield "True claims accepted", _counted([at is not None for at in times])
    yield "Half of all true claims are accepted within", f"{np.median(waits):.1f} s of speech"
    yield "False claims ever accepted", _counted([at is not None for at in accepted_at(false)])


def watch(gallery: Gallery, members: list[Call], strangers: list[Call]) -> Rows:
    calls, caught, alarms = members + strangers, [], []
    for half in HALVES:
        listed = {gallery.names[row] for row in gallery.members(half)}
        config = Config(decision=DecisionSettings(stranger_rate=RATE), watch=WatchSettings((half,), RATE))
        for call, events in zip(calls, _listen(gallery, config, [(call, StreamInfo()) for call in calls]), strict=True):
            raised = {event.speaker for event in events if isinstance(event, Watch)}
            if call.speaker in listed:
                caught.append(call.speaker in raised)
            else:
                alarms.append(bool(raised))
    yield f"Callers caught, on a list of {len(listed):,}", _counted(caught)
    yield f"Other calls with a false alarm, at the {RATE:.0%} setting", _counted(alarms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("corpus", type=Path)
    add("--padding", type=Path, metavar="FOLDER", help="CORPUS/speech/background by default")
    add("--embedding", type=Path, metavar="FILE", help="in place of the built-in network")
    add("--voices", type=int, default=10_000, help="enrolled in all")
    add("--listed", type=int, default=1000, help="on the watch list, if the padding has that many")
    add("--false-claims", type=int, default=6, metavar="N", help="by each reader's call")
    add("--every", type=int, default=1, metavar="N", help="make only one call in so many")
    args = parser.parse_args()
    inputs, folder = Inputs(args.corpus / "speech", args.embedding), args.padding or args.corpus / "speech/background"
    readers = gallery_of(inputs.embedding_models() if args.embedding else inputs.models())
    padding = _padding(inputs, Recipe(readers.model, readers.preset), folder, max(args.listed - len(readers) // 2, 1))
    gallery = _gallery(readers, padding, args.voices)
    members = [Call(call.speaker, _as_pcmu(call.samples)) for call in callers.calls(args.corpus, ["test"])]
    members, strangers = members[:: args.every], _strangers(args.corpus)[:: args.every]
    other_readers = [call for call in strangers if call.speaker.startswith("speech/")]
    print(
        f"{len(gallery):,} voices at a stranger rate of {RATE}: {len(readers)} readers, {len(padding):,} real voices "
        f"from {folder.name} as padding, and synthetic ones. The watch list is the padding and half of the readers.\n"
    )
    tables = (
        claims(gallery, readers.names, members, other_readers, args.false_claims),
        watch(gallery, members, strangers),
    )
    print_table(tables)


if __name__ == "__main__":
    main()
