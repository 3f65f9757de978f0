"""Carries out `streamid enroll`: gathers each person's audio, enrols them, and goes on past those who fail."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

from streamid.config import Config
from streamid.errors import StreamidError
from streamid.names import as_field, clean_name, is_reserved
from streamid.progress import progress_bars
from streamid.sources.files import expand_folders, find_speakers
from streamid.terminal.text import say
from streamid.voices.choice import LARGE_NAME, Choice, describe
from streamid.voices.enrolment import Enroller, Enrolment
from streamid.voices.inspection import SpeechCounter
from streamid.voices.loading import Loader
from streamid.voices.models import LARGE_MEGABYTES, SHIPPED
from streamid.voices.recording import Recording
from streamid.voices.store import WriteError
from streamid.voices.upkeep import MAX_ENROLLED_SECONDS, clean_groups, too_much_audio

Reader = Callable[[], Recording]  # audio is read only when its turn comes, so that many speakers fit in memory


def enrol(args: argparse.Namespace, config: Config) -> int:
    loader = Loader(config)
    if not (args.files or args.mic or args.from_dir):
        Choice(loader, args.embedding, args.preset).adopt()
        say(describe(loader))
        return 0
    clean_groups(args.group)
    readers = _Audio(args, config, loader).by_speaker()
    choice, large = Choice(loader, args.embedding, args.preset), False
    if args.mic:
        from streamid.terminal.recording import record_speech

        name = loader.store.enrollable(args.name)  # before anyone is asked to talk
        large = not args.embedding and _wants_large_model(loader)
        heard = record_speech(config.microphone, args.seconds, SpeechCounter(choice.recipe.model))
        readers = {name: [partial(Recording, *heard, "the microphone's recording")]}
    enrolled, failures = _enrol_all(readers, Enroller(loader, choice.recipe), args)
    if not enrolled:
        return 2
    choice.adopt()  # only now, so that a command which enrols nobody changes nothing
    folder = loader.store.folder
    say(f"The audio is kept in {folder}, for you alone to read. `streamid speakers remove NAME` deletes it.")
    if large:
        _switch_to_large_model(loader)
    return 1 if failures else 0


class _Audio:
    """The files, or parts of a file, that the options give to each name."""

    def __init__(self, args: argparse.Namespace, config: Config, loader: Loader) -> None:
        self._args, self._config, self._loader = args, config, loader

    def by_speaker(self) -> dict[str, list[Reader]]:
        args = self._args
        if args.range or args.rttm or args.label is not None:
            return {name: [partial(self._whole.excerpt, spans)] for name, spans in self._spans().items()}
        if not args.from_dir:
            files = {clean_name(args.name): list(expand_folders(args.files))}
        elif not any((files := find_speakers(args.from_dir)).values()):
            raise StreamidError(f"{args.from_dir} has no <name>/ folders with audio files in them")
        return {name: [partial(self._read, path) for path in paths] for name, paths in files.items()}

    def _spans(self) -> dict[str, list[tuple[float, float]]]:
        from streamid.batch.excerpts import label_spans, pick, rttm_spans

        args = self._args
        if args.range:
            return {args.name: args.range}
        if not args.rttm:
            return {args.name: label_spans(self._whole, args.label, self._loader.load(allow_empty=True), self._config)}
        spans = rttm_spans(args.rttm, args.files[0])
        if args.name is not None:
            return {args.name: pick(spans, args.name if args.label is None else args.label, str(args.rttm))}
        names = {as_field(name): name for name in self._loader.store.listings()}  # RTTM has no spaces
        labels = spans if args.label is None else [args.label]
        return {names.get(label, label): pick(spans, label, str(args.rttm)) for label in labels}

    @cached_property
    def _whole(self) -> Recording:
        return self._read(self._args.files[0])

    def _read(self, path: str) -> Recording:
        return Recording.read(path, "mix" if self._args.channel is None else self._args.channel)


def _enrol_all(readers: dict[str, list[Reader]], enroller: Enroller, args: argparse.Namespace) -> tuple[int, int]:
    """Returns how many were enrolled, and how many files and speakers failed."""
    enrolled = failures = 0

    @contextmanager
    def reported() -> Iterator[None]:
        nonlocal failures
        try:
            yield
        except WriteError:
            raise
        except StreamidError as error:
            failures += 1
            say(f"streamid: {error}")

    with progress_bars() as bars:
        for name, own in bars.track(readers.items(), description="Enrolling"):
            with reported():
                if args.rttm and args.name is None and is_reserved(name):
                    raise StreamidError(f"{name} needs a name: enroll NAME FILE --rttm FILE --label {name}")
                recordings, seconds = [], 0.0
                for read in own:
                    with reported():
                        enroller.inspect(recording := read())
                        recordings.append(recording)
                        seconds += recording.seconds
                    if seconds > MAX_ENROLLED_SECONDS:
                        raise too_much_audio(name)
                _report(enroller.enrol(name, recordings, args.force, args.group))
                enrolled += 1
    return enrolled, failures


def _report(enrolment: Enrolment) -> None:
    added = f"{enrolment.added} recording{'s' * (enrolment.added != 1)} added"
    say(f"Enrolled {enrolment.name}: {added}, {enrolment.speech_seconds:.0f} s of speech in all.")
    for warning in enrolment.warnings:
        say(f"Warning: {warning}.")


def _wants_large_model(loader: Loader) -> bool:
    """Asked before recording, or an Enter that was pressed meanwhile would count as a yes."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()) or loader.store.listings() or loader.files() != SHIPPED:
        return False
    say(f"A larger model names people more often. It is a {LARGE_MEGABYTES} MB download from Hugging Face,")
    say("and takes a few minutes to calibrate, once, after you have talked.")
    print("Use it? [Y/n] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().lower().replace(" ", "") in ("\n", "y\n", "yes\n")


def _switch_to_large_model(loader: Loader) -> None:
    """After the voice is stored, so that neither a failed download nor Ctrl-C can lose the recording."""
    try:
        Choice(loader, LARGE_NAME).adopt()
    except (StreamidError, OSError) as error:
        say(f"streamid: {error}")
        say(f"The voice is enrolled all the same. `streamid model {LARGE_NAME}` tries again.")
    say(describe(loader))
