"""Runs a live source for a command, on the dashboard or as JSON lines."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext

from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.service.lines import Lines, LiveLines
from streamid.service.loop import Sink, run_loop
from streamid.service.pipeline import SourcePipeline
from streamid.service.signals import Signals
from streamid.sources import Source


def run_live(source: Source, gallery: Gallery, config: Config, *, as_json: bool, title: str, live: bool) -> None:
    """Run `source` to its end, or to SIGINT or SIGTERM. `live` says that its audio comes in real time."""
    with Signals() as signals:
        pipeline = SourcePipeline(source, gallery, config)  # no CPU budget, so that results repeat
        shown = None if as_json else pipeline
        with open_output(shown, config, title=title, live=live) as output:
            run_loop(pipeline, [output], signals.stopped)


def can_show_dashboard() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def open_output(
    shown: SourcePipeline | None, config: Config, *, title: str, live: bool
) -> AbstractContextManager[Sink]:
    """The dashboard, given a pipeline to show and a terminal to show it on. Otherwise JSON lines."""
    if shown and can_show_dashboard():
        from streamid.terminal.dashboard import Dashboard

        return Dashboard(shown.session, shown.source, config, title)
    return LiveLines() if live else nullcontext(Lines())
