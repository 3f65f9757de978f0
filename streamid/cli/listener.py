"""Assembles `streamid listen`: a source, the sinks that the settings ask for, and reloading."""

import argparse
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from streamid.cli import options
from streamid.cli.live import open_output
from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.errors import StreamidError
from streamid.service import systemd
from streamid.service.daemon import Daemon, Service
from streamid.service.lines import Lines, LiveLines
from streamid.service.loop import Pipeline, Sink, run_loop
from streamid.service.mqtt.sink import MqttSink
from streamid.service.pipeline import SourcePipeline, rtp_pipeline
from streamid.service.reloader import Reloader, count_voices
from streamid.service.signals import Signals
from streamid.service.webhooks import Webhooks
from streamid.session import check_info
from streamid.voices.loading import require_folder

log = logging.getLogger(__name__)


def listen(args: argparse.Namespace, signals: Signals, ready: Callable[[list[Service]], None] | None = None) -> None:
    systemd.mark_log_priorities()
    config = options.load(args)
    kind = _source_kind(args, config)
    wait = args.wait or systemd.is_supervised()
    services = _services(config)
    if not wait:
        require_folder(config)
    with systemd.extending_start():
        reloader = Reloader(config, read_config=partial(options.load, args), requests=lambda: signals.reloads)
    gallery = reloader.gallery
    if not wait:
        check_info(config.stream, gallery, config.watch)

    with ExitStack() as stack:
        source: Pipeline | None = None
        title = "audio from the network"
        if args.workers > 1:
            from streamid.service.workers import WorkerPool

            source = stack.enter_context(WorkerPool(config, args.workers, signals.stopped))
            title = f"{_rtp_title(config)} with {args.workers} workers"
        elif kind != "clients":
            source, title = _open_source(kind, args, gallery, config, wait)
        signals.starting = False
        daemon = Daemon(reloader, source, _has_clients(config))
        main, pipeline = source or daemon.pipeline, daemon.pipeline
        sinks: list[Sink] = [systemd.Watchdog(pipeline), daemon.sinks]
        if not source:
            sinks.append(daemon.uploads)
        stack.enter_context(daemon.running())
        for service in services:
            stack.enter_context(service.serving(daemon))
            daemon.counters.append(service.counters)
            daemon.sinks.append(service)

        served = " and ".join(service.address for service in services if service.address)
        log.info("Listening to %s for %s%s", title, count_voices(gallery), served and f"; serving {served}")
        if not gallery.names:
            log.info(
                "No voice is enrolled in %s, so voices get labels. `streamid enroll` gives them names",
                config.models_folder,
            )
        del gallery  # a large one is not to be kept once it has been replaced
        # The journal is no place for thousands of lines a second, nor for a record of who spoke when.
        if args.json or not (args.quiet or systemd.is_journal(systemd.STDOUT)):
            shown = main if isinstance(main, SourcePipeline) and not args.json else None
            output = stack.enter_context(open_output(shown, config, title=title, live=kind != "stdin"))
            # The dashboard reads its own pipeline's session, so it stays on that one's thread.
            (daemon.sinks if isinstance(output, Lines | LiveLines) else sinks).append(output)
            if isinstance(output, LiveLines):
                daemon.counters.append(output.counters)
        stack.enter_context(reloader.watching(pipeline, services))
        systemd.notify(f"READY=1\nSTATUS=Listening to {title}")
        stack.callback(systemd.notify, "STOPPING=1")
        if ready:
            ready(services)
        run_loop(pipeline, sinks, signals.stopped)


def _services(config: Config) -> list[Service]:
    mqtt = MqttSink(config)
    services: list[Service] = [Webhooks(config)]
    if config.http.listen:
        from streamid.service.http.server import HttpServer

        services.append(HttpServer(config))
    if config.wyoming.listen:
        from streamid.service.wyoming.proxy import WyomingProxy

        services.append(WyomingProxy(config, mqtt))
    if config.audiosocket.listen:
        from streamid.service.audiosocket import AudioSocketServer

        services.append(AudioSocketServer(config))
    return [*services, mqtt]  # last, so that a start that finds its port taken displaces nobody from the broker


def _has_clients(config: Config) -> bool:
    return bool(config.http.listen or config.wyoming.listen or config.audiosocket.listen)


def _source_kind(args: argparse.Namespace, config: Config) -> str:
    """A source named on the command line wins over one in the config file."""
    flags = vars(args)
    device = flags["microphone.device"]
    if not (flags["wyoming.listen"] or flags["audiosocket.listen"]):
        device = config.microphone.device
    if args.stdin:
        kind = "stdin"
    elif config.rtp.listen and flags["microphone.device"] is None:
        kind = "rtp"
    elif args.no_microphone or (device is None and (config.wyoming.listen or config.audiosocket.listen)):
        kind = "clients"
    else:
        kind = "microphone"
    if kind == "clients" and not _has_clients(config):
        raise StreamidError("nothing to listen to: give --http or --rtp, or set `http.listen` or `rtp.listen`")
    if args.workers > 1 and kind != "rtp":
        raise StreamidError("--workers spreads RTP streams over processes, so it needs --rtp")
    return kind


def _rtp_title(config: Config) -> str:
    return f"RTP on {', '.join(config.rtp.listen)}"


def _open_source(
    kind: str, args: argparse.Namespace, gallery: Gallery, config: Config, wait: bool
) -> tuple[SourcePipeline, str]:
    """The pipeline and its title."""
    if kind == "rtp":
        return rtp_pipeline(gallery, config), _rtp_title(config)
    if kind == "stdin":
        from streamid.sources.pipe import PipeSource

        layout = {key: value for key in ("rate", "channels") if (value := vars(args)[key]) is not None}
        return SourcePipeline(PipeSource(sys.stdin.buffer, **layout), gallery, config, dated=True), "standard input"
    from streamid.sources.microphone import Microphone

    # With HTTP there is other work to do meanwhile, unless the user asked for this very device.
    may_be_late = wait or bool(config.http.listen and vars(args)["microphone.device"] is None)
    microphone = Microphone(config.microphone, retry=True, must_open=not may_be_late)
    title = config.microphone.device or "the microphone"
    return SourcePipeline(microphone, gallery, config, budgeted=True, dated=True), title
