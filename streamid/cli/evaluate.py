"""streamid evaluate"""

import argparse
import functools
import importlib.util
import json
from pathlib import Path
from typing import TYPE_CHECKING

from streamid.cli import options
from streamid.errors import StreamidError
from streamid.terminal.text import printable, say

if TYPE_CHECKING:
    from streamid.config import Config
    from streamid.evaluation.corpus import Corpus, Track
    from streamid.evaluation.experiments import Results
    from streamid.evaluation.frames import Example
    from streamid.evaluation.plan import Plan
    from streamid.evaluation.training import Trained
    from streamid.voices.store import VoiceStore

EXPERIMENTS = ("identification", "loss", "noise", "verification", "open-set")
SEGMENT_RANGE, TRAIN_RANGE = (0.1, 60), (3, 3600)  # seconds


def _within(low: float, high: float, many: bool = False) -> argparse._ActionType:
    """A whole number or, with `many`, numbers parted by commas."""

    def number(text: str) -> int | tuple[float, ...]:
        values = tuple(dict.fromkeys(map(float, text.split(",")))) if many else (int(text),)
        if not all(low <= value <= high for value in values):
            raise argparse.ArgumentTypeError(f"{text} is outside {low} to {high}")
        return values if many else int(text)

    return number


def _experiments(text: str) -> list[str]:
    if not set(names := text.split(",")) <= set(EXPERIMENTS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(EXPERIMENTS)}")
    return names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="holds <speaker>/, or enroll/, test/ and perhaps strangers/")
    add("--preset", choices=("default", "paper"), help="the kind of models")
    add("--embedding", dest="embedding.model", metavar="FILE", help="in place of the built-in network")
    options.add_json(parser)
    add("--report", type=Path, metavar="DIR", help="write the tables as CSV, and plots")
    add("--scores", type=Path, metavar="DIR", help="write frame scores as npz files, and trial scores as Kaldi does")
    add("--only", type=_experiments, default=EXPERIMENTS, metavar="LIST", help=f"some of {','.join(EXPERIMENTS)}")
    add("--train-seconds", type=_within(*TRAIN_RANGE, many=True), metavar="LIST", help="of audio (default 30,60)")
    add(
        "--segment-seconds",
        type=_within(*SEGMENT_RANGE, many=True),
        default=(5.0, 10.0),
        metavar="LIST",
        help="of test audio (default 5,10); experiments that use one length use the first",
    )
    add(
        "--train-files",
        type=_within(1, 10_000),
        default=2,
        metavar="N",
        help="without enroll/, train on each speaker's first N recordings (default 2)",
    )
    add(
        "--hop-frames",
        type=_within(1, 100_000),
        metavar="N",
        help="between segments (default: 40 with the paper's preset, otherwise no overlap)",
    )
    add("--combo-n", dest="decision.combo_n", type=int, metavar="N", help="default: half the speakers")
    add("--codec", choices=("pcmu", "pcma", "l16", "g722", "opus"), default="pcmu", help="under loss (default pcmu)")
    add("--seed", type=_within(0, 2**32), default=0, help="for training, loss, noise and resampling (default 0)")
    add("--calibrate", action="store_true", help="fit the models folder's confidence and thresholds to this corpus")
    options.add_decision(parser)


def run(args: argparse.Namespace) -> int:
    from streamid.evaluation.corpus import read_corpus
    from streamid.evaluation.experiments import evaluate
    from streamid.evaluation.exports import FrameExporter, write_trials
    from streamid.evaluation.frames import ExampleFinder
    from streamid.evaluation.identification import Watcher
    from streamid.evaluation.outputs import REPORT, SCORES, prepare_folder
    from streamid.evaluation.plan import PAPER_HOP_FRAMES, Plan
    from streamid.evaluation.training import train
    from streamid.progress import progress_bars
    from streamid.terminal.evaluation import print_results
    from streamid.voices.derived import Recipe
    from streamid.voices.models import SHIPPED, ModelFiles, load_model

    config = options.load(args)
    store = _open_store(args, config)
    preset = store.settings().preset if store else args.preset or "default"
    hop_frames = args.hop_frames or (PAPER_HOP_FRAMES if preset == "paper" else None)
    plan = Plan(config, preset, args.segment_seconds, hop_frames, args.codec, args.seed)
    if args.scores and not {"identification", "verification"} & set(args.only):
        raise StreamidError("--scores come from the identification and verification experiments; add one to --only")
    for folder, kinds in ((args.report, REPORT), (args.scores, SCORES)):
        if folder:
            prepare_folder(folder, kinds)  # now, rather than fail after the work
    files = ModelFiles.of(store.folder, store.settings()) if store else SHIPPED
    model = load_model(files.using(config.embedding.model), store)

    with progress_bars() as bars:
        track = lambda sequence, description: bars.track(sequence, description=printable(description))  # noqa: E731
        corpus = read_corpus(args.folder, model, args.train_seconds, args.train_files, plan.trial_seconds, track, say)
        if len(corpus.names) == 1:
            say(f"With one speaker, {corpus.names[0]}, only verification and the open set can be measured.")
        lengths = corpus.train_seconds if "identification" in args.only else corpus.train_seconds[-1:]
        models = train(corpus, Recipe(model, preset, args.seed), lengths, track)
        if store:
            models[-1] = _calibrated(store, corpus, plan, models[-1], track, args.calibrate)
        finder = ExampleFinder(plan)
        watchers: list[Watcher] = [finder] if args.report else []
        watchers += [FrameExporter(args.scores, corpus.names)] if args.scores else []
        watch_claims = functools.partial(write_trials, args.scores, corpus) if args.scores else None
        results = evaluate(corpus, plan, models, args.only, track, watchers, watch_claims)

    if args.report:
        _write_report(results, finder.example, args.report)
    print(json.dumps(results, allow_nan=False)) if args.json else print_results(results)
    return int(corpus.unreadable > 0)


def _open_store(args: argparse.Namespace, config: Config) -> VoiceStore | None:
    """The models folder, if one was asked for and its kind of models is what is being evaluated."""
    from streamid.voices.store import VoiceStore

    if not (args.models or args.calibrate):
        return None
    store = VoiceStore(config.models_folder)
    preset = store.settings().preset if store.listings() else None
    if preset and args.preset in (None, preset):
        return store
    if args.calibrate:
        cause = f"holds {preset} models, not {args.preset} ones" if preset else "has nobody enrolled"
        raise StreamidError(f"cannot calibrate {store.folder}: it {cause}")
    return None


def _calibrated(store: VoiceStore, corpus: Corpus, plan: Plan, trained: Trained, track: Track, refit: bool) -> Trained:
    """With the folder's thresholds, which are fitted to the corpus first if `refit`."""
    from streamid.evaluation.recalibration import recalibrate
    from streamid.voices.loading import own_thresholds, save_thresholds

    if refit:
        save_thresholds(store, trained.gallery.model, recalibrate(corpus, plan, trained.gallery, track))
        say(f"Calibrated {store.folder}. Results on this same corpus will flatter it.")
    return trained.with_thresholds(own_thresholds(store, trained.gallery.model))


def _write_report(results: Results, example: Example | None, folder: Path) -> None:
    from streamid.evaluation.spreadsheets import write_tables

    write_tables(results, folder)
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    if importlib.util.find_spec("matplotlib"):
        from streamid.evaluation.plots import write_plots

        write_plots(results, example, folder)
        say(f"Wrote tables and plots to {folder}.")
    else:
        say(f"Wrote tables to {folder}. Plots need matplotlib: pip install '.[plots]' in the checkout")
