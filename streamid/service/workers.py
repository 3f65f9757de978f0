"""Spreads RTP streams over processes that share the ports, and gathers their events into one pipeline."""

import contextlib
import itertools
import logging
import queue
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, Self

import msgspec

from streamid.allocator import tune_memory
from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.errors import StreamidError
from streamid.events import End, Event, Failure, Start
from streamid.processes import Child
from streamid.service import systemd
from streamid.service.follower import GalleryFollower
from streamid.service.loop import Events, Order, Status, promise, run_loop
from streamid.service.pipeline import SourcePipeline, rtp_pipeline
from streamid.service.signals import Signals

STEP_SECONDS = 0.1
FINISH_SECONDS = 10.0  # then a worker that has not ended its streams is killed

_decoder = msgspec.json.Decoder(Event)


class _Outcome(NamedTuple):
    number: int
    result: Any
    error: BaseException | None


class _Worker:
    """The parent's end. Events, status and the outcomes of `orders` come over `reports`.

    `control` takes a config, or None for "stop". It is apart from `orders`, which must not wait for voices to load.
    """

    def __init__(self, config: Config, index: int, count: int) -> None:
        self.process = Child(_work, config, index, count, pipes=3)
        self.reports, self.control, self._orders = self.process.pipes
        self.status = Status(time.monotonic())
        self.streams: set[str] = set()
        self.gone = False
        self._numbers = itertools.count()
        self._awaited: dict[int, Future[Any]] = {}
        self._unsent: queue.SimpleQueue[tuple[int, Order]] = queue.SimpleQueue()
        threading.Thread(target=self._send_orders, name="orders", daemon=True).start()

    def submit(self, order: Order) -> Future[Any]:
        number, done = next(self._numbers), promise()
        self._awaited[number] = done
        self._unsent.put((number, order))
        return done

    def _send_orders(self) -> None:
        """On a thread of its own, since a full pipe would hold up every client."""
        with contextlib.suppress(OSError):  # its death shows on `reports`
            while True:
                self._orders.send(self._unsent.get())

    def await_outcome(self) -> None:
        try:
            problem = self.control.recv()
        except EOFError, OSError:
            problem = f"worker process {self.process.pid} has died"
        if problem:
            raise StreamidError(problem)

    def receive(self) -> Events:
        try:
            lines, self.status, outcomes = self.reports.recv()
        except EOFError, OSError:
            self.gone = True
            return Events(Failure(stream, "its worker process died") for stream in sorted(self.streams))
        for number, result, error in outcomes:
            done = self._awaited.pop(number)
            done.set_exception(error) if error else done.set_result(result)
        events = Events(_decoder.decode_lines(lines))
        events.lines = lines
        for event in [event for event in events if type(event) in (Start, End)]:
            (self.streams.add if type(event) is Start else self.streams.discard)(event.stream)
        return events


class WorkerPool:
    """A pipeline that finishes as soon as one worker has gone, since the rest would inherit halves of its calls."""

    def __init__(self, config: Config, count: int, stopped: Callable[[], bool]) -> None:
        """Leaving the context raises if the pool finished although `stopped()` is false."""
        self._stopped = stopped
        self._workers: list[_Worker] = []
        self._first_gone: _Worker | None = None
        self._sending = threading.Lock()
        self._start = (config, count)

    def __enter__(self) -> Self:
        config, count = self._start
        try:
            self._workers.extend(_Worker(config, index, count) for index in range(count))
            for worker in self._workers:  # they load side by side, then bind in order
                worker.await_outcome()
            for worker in self._workers:
                worker.control.send(config)
                worker.await_outcome()
        except BaseException:
            self._kill()
            raise
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        lost = None if error_type or self._stopped() else self._first_gone
        cause = lost and lost.process.end(FINISH_SECONDS)
        self._kill()
        if lost:
            raise StreamidError(f"worker process {lost.process.pid} {cause}, so the others were stopped too")

    def _kill(self) -> None:
        for worker in self._workers:
            worker.process.end()

    @property
    def finished(self) -> bool:
        return self._first_gone is not None

    @property
    def status(self) -> Status:
        return Status.total([worker.status for worker in self._workers])

    def step(self) -> Events:
        running = [worker for worker in self._workers if not worker.gone]
        readable = wait([worker.reports for worker in running], STEP_SECONDS)
        events = Events.join([worker.receive() for worker in running if worker.reports in readable])
        self._first_gone = self._first_gone or next((worker for worker in running if worker.gone), None)
        return events

    def finish(self) -> Events:
        self._send(None)
        parts, deadline = [], time.monotonic() + FINISH_SECONDS
        while not all(worker.gone for worker in self._workers):
            if time.monotonic() > deadline:
                self._kill()
            parts.append(self.step())
        return Events.join(parts)

    def replace(self, gallery: Gallery, config: Config) -> None:
        """Each worker loads the voices for itself, from the models that the caller has just brought up to date."""
        self._send(config)
        problems = []
        for worker in self._workers:
            try:
                worker.await_outcome()
            except StreamidError as error:
                problems.append(error)
        if problems:
            raise problems[0]

    def submit(self, order: Order) -> list[Future[Any]]:
        return [worker.submit(order) for worker in self._workers]

    def _send(self, message: Config | None) -> None:
        with self._sending:
            for worker in self._workers:
                with contextlib.suppress(OSError):  # its death shows on the other pipe
                    worker.control.send(message)


class _Reporter:
    def __init__(self, pipeline: SourcePipeline, reports: Connection) -> None:
        self._pipeline = pipeline
        self._reports = reports
        self._sent: Status | None = None
        self._outcomes: queue.SimpleQueue[_Outcome] = queue.SimpleQueue()

    def note(self, number: int, done: Future[Any]) -> None:
        self._outcomes.put(_Outcome(number, None if done.exception() else done.result(), done.exception()))

    def publish(self, events: Events) -> None:
        outcomes = [self._outcomes.get() for _ in range(self._outcomes.qsize())]
        if events or outcomes or self._sent is not self._pipeline.status:
            self._sent = self._pipeline.status
            self._reports.send((events.lines, self._sent, outcomes))


def _work(reports: Connection, control: Connection, orders: Connection, config: Config, index: int, count: int) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the parent passes reloads on
    tune_memory()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("streamid").setLevel(logging.INFO)
    systemd.mark_log_priorities()
    with Signals() as signals, contextlib.suppress(EOFError, ConnectionError):  # the parent has gone
        try:
            follower = GalleryFollower(config)
            gallery = follower.load(config)
            control.send(None)
            pipeline = rtp_pipeline(gallery, control.recv(), index, count)
            del gallery  # a large one is not to be kept once it has been replaced
        except (StreamidError, OSError) as error:
            control.send(str(error))
            return
        control.send(None)
        obeying = threading.Thread(target=_obey, args=(pipeline, follower, control), name="control", daemon=True)
        obeying.start()
        reporter = _Reporter(pipeline, reports)
        threading.Thread(target=_take_orders, args=(pipeline, reporter, orders), name="orders", daemon=True).start()
        run_loop(pipeline, [reporter], lambda: signals.stopped() or not obeying.is_alive())


def _take_orders(pipeline: SourcePipeline, reporter: _Reporter, orders: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            number, order = orders.recv()
            pipeline.submit(order)[0].add_done_callback(partial(reporter.note, number))


def _obey(pipeline: SourcePipeline, follower: GalleryFollower, control: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        while (config := control.recv()) is not None:
            try:
                pipeline.replace(follower.load(config), config)
            except (StreamidError, OSError) as error:
                control.send(str(error))
            else:
                control.send(None)
