"""streamid callers"""

import argparse
import sys
from contextlib import ExitStack

from streamid.cli import batches, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batches.add_arguments(parser, channels="split")  # a call's recording often has a channel for each side
    options.add_json(parser)
    options.add_stranger_rate(parser, "callers put with someone else")
    parser.add_argument("--embedding", dest="embedding.model", metavar="MODEL", help="in place of the folder's model")


def run(args: argparse.Namespace) -> int:
    import msgspec

    from streamid.batch.callers import find_callers
    from streamid.batch.inputs import distinct, find_inputs
    from streamid.batch.job import Job
    from streamid.batch.voices import Voice
    from streamid.events import Failure

    config, inputs = options.load(args), distinct(find_inputs(args.paths))
    batches.die_on_interrupt_if_piped(inputs)
    job = Job.load(config, args.channels, voices=True)
    voices, failures, read = list[Voice](), list[Failure](), list[str]()
    with ExitStack() as stack:
        for result in batches.with_progress(batches.results(inputs, job, args, stack), len(inputs), "Listening", stack):
            voices += result.voices
            if failure := result.failure:
                failures.append(failure)
                batches.report(failure)
            else:
                read.append(result.path)
    callers = find_callers(voices, job.gallery.model, config.decision.stranger_rate)
    heard = {appearance.file for caller in callers for appearance in caller.appearances}
    unheard = [file for file in read if file not in heard]
    if args.json:
        document = {"callers": callers, "too_little_speech": unheard, "errors": failures}
        sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
    else:
        from streamid.terminal.callers import print_callers

        print_callers(callers, len(read), len(unheard))
    return int(bool(failures))
