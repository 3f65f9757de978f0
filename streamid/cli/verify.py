"""streamid verify"""

import argparse
from typing import TYPE_CHECKING

from streamid.cli import options
from streamid.errors import AudioError, StreamidError

if TYPE_CHECKING:
    from streamid.verification.verifier import Verification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits 0 to accept, 1 to reject, and 2 if it cannot run. A recording of the speaker is accepted too."
    )
    parser.add_argument("name", metavar="NAME", help="who the speaker claims to be")
    parser.add_argument("file", nargs="?", metavar="FILE", help="a recording of them")
    parser.add_argument("--mic", action="store_true", help="record from the microphone")
    parser.add_argument("--device", dest="microphone.device", metavar="NAME", help="the microphone to use")
    parser.add_argument("--seconds", type=options.positive, default=5, help="of speech to record (default 5)")
    parser.add_argument("--channel", type=int, metavar="N", help="use only this channel, from 1, instead of their mix")
    parser.add_argument(
        "--method",
        choices=("background", "anti-speaker"),
        default="background",
        help="compare with voices in general (the default, and more accurate) or with the other enrolled speakers",
    )
    options.add_stranger_rate(parser, "false claims accepted by the background method")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = options.load(args)
    if bool(args.file) == args.mic:
        raise StreamidError("use `verify NAME FILE` or `verify NAME --mic`")

    import logging

    import msgspec
    import numpy as np

    from streamid.audio import WIDE_RATE
    from streamid.verification.verifier import Verifier, stored_audio
    from streamid.voices.loading import Loader
    from streamid.voices.recording import Recording

    loader, log = Loader(config), logging.getLogger(__name__)
    gallery = loader.load()
    verifier = Verifier(config, gallery, stored_audio(loader.store))
    verifier.check(args.name, args.method)  # before anyone is asked to talk
    if args.mic:
        from streamid.terminal.recording import record_speech
        from streamid.voices.inspection import SpeechCounter

        try:
            heard = record_speech(config.microphone, args.seconds, SpeechCounter(gallery.model))
        except AudioError as error:  # silence is a rejected claim, not a failure to run
            log.warning("streamid: %s", error)
            heard = np.zeros(WIDE_RATE, np.float32), WIDE_RATE
        recording = Recording(*heard, "the microphone's recording")
    else:
        recording = Recording.read(args.file, "mix" if args.channel is None else args.channel)
    result = verifier.verify(args.name, recording, args.method)
    print(msgspec.json.encode(result).decode() if args.json else _describe(result))
    return 0 if result.accepted else 1


def _describe(result: Verification) -> str:
    from streamid.names import shown
    from streamid.terminal.text import printable
    from streamid.verification.verifier import MIN_CLAIM_SECONDS

    speech = f"{result.speech_seconds:.1f} s of speech"
    if result.reason == "no speech":
        detail = "no speech was heard"
    elif result.reason == "too little speech":
        detail = f"too little speech: {result.speech_seconds:.2f} s, and {MIN_CLAIM_SECONDS:g} s is the least"
    elif result.reason == "several speakers":
        detail = f"more than one person is heard in the {speech}"
    elif result.score is None:
        detail = f"the {speech} could not be compared with their voice"
    else:
        detail = f"score {result.score:.2f}, threshold {result.threshold:.2f}, on {speech}"
        if result.reason == "unconfirmed":
            detail += ", but that is not enough to rule out someone else"
    return f"{'Accepted' if result.accepted else 'Rejected'} as {printable(shown(result.speaker))}: {detail}"
