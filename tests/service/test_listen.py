import ctypes.util
import json
import os
import pty
import select
import signal
import socket
import subprocess
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from rigs import STREAMID, streamid, unavailable
from service_rig import Call, Listener, free_port, get, pcm, pcmu, until

from streamid.service import systemd


def test_stdin_at_another_rate_and_in_stereo(models, people):
    audio = np.repeat(np.frombuffer(pcm(people[1].speech, 48000), "<i2"), 2).tobytes()
    options = ("--stdin", "--rate", 48000, "--channels", 2, "--models", models)
    result = streamid("listen", *options, input=audio, text=False)
    assert result.returncode == 0, result.stderr
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert (events[0]["event"], events[-1]["event"]) == ("start", "end")
    assert events[-1]["speaker"] == people[1].name
    assert all(datetime.fromisoformat(event["at"]).tzinfo for event in events)
    assert people[1].name in {event["label"] for event in events if event["event"] == "turn"}
    assert events[-1]["time"] == pytest.approx(len(audio) / 4 / 48000, abs=0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_streams_of_every_port(listen, people, port, call, number):
    other_port = free_port()
    listener = listen("--rtp", port, "--rtp", f"127.0.0.1:{other_port}")
    calls = [call(people[0]), Call(other_port, pcmu(people[1].speech), 7)]
    for each, person in zip(calls, people, strict=False):
        listener.hears(each, speaker=person.name)
    assert listener.stop(number) == 0
    for each, person in zip(calls, people, strict=False):
        [end] = listener.of(each, "end")
        assert (end["best"], end["packets"]["received"]) == (person.name, each.sent)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--no-microphone"], "nothing to listen to"),
        (["--rate", "8000"], "--stdin"),
        (["--stdin", "--rate", "0"], "0 Hz"),
        (["--stdin", "--workers", "2"], "needs --rtp"),
        (["--rtp", "5004", "--workers", "0"], "--workers"),
        (["--stdin", "--http", "localhost"], "HOST:PORT"),
        (["--audiosocket", "0.0.0.0:0"], "--audiosocket-allow"),
        (["--stdin", "--claim", "adaa"], "adaa is not enrolled"),
        (["--stdin", "--group", "staff"], "nobody is in the group"),
        (["--stdin", "--wait", "--claim", "a\nb"], "control character"),
        (["--stdin", "--tag", "room"], "KEY=VALUE"),
        (["--stdin", "--tag", "room=\udcff"], "not valid text"),
        (["--device", "no such device"], "microphone"),
    ],
)
def test_mistakes_are_explained(models, arguments, message):
    result = streamid("listen", "--models", models, *arguments, stdin=subprocess.DEVNULL)
    assert result.returncode == 2
    assert message in result.stderr or "PortAudio" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("settings", "arguments", "title"),
    [
        ({"audiosocket": {"listen": "0"}}, [], "audio from the network"),
        ({"audiosocket": {"listen": "0"}, "microphone": {"device": "not plugged in"}}, [], "not plugged in"),
        ({"microphone": {"device": "not plugged in"}}, ["--audiosocket", "0"], "audio from the network"),
    ],
)
def test_a_microphone_in_the_settings_is_heard_unless_a_flag_names_a_source(
    listen, configure, settings, arguments, title
):
    configure(**settings)
    listen("--wait", *arguments).logs(f"Listening to {title}")


def _worker_ids(listener):
    pid = listener.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(child) for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()]


def _is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_a_dead_worker_fails_the_service_and_every_stream_is_accounted_for(listen, people, port, call):
    listener = listen("--rtp", port, "--workers", 2)
    calls = [call(people[0]) for _ in range(24)]
    for each in calls:
        each.speak(3)
        each.pause(3)
    listener.until(lambda: all(listener.of(each, "turn") for each in calls))  # which must not close them
    victim = _worker_ids(listener)[0]
    os.kill(victim, signal.SIGKILL)
    assert listener.wait() == 2
    assert f"worker process {victim} was killed by signal 9" in listener.log
    fates = [(len(listener.of(each, "end")), len(listener.of(each, "error"))) for each in calls]
    assert set(fates) == {(1, 0), (0, 1)}  # so both workers had streams


def test_a_frozen_worker_fails_the_health_check_and_none_outlives_the_parent(listen, port):
    listener = listen("--rtp", port, "--workers", 2, "--http", 0)
    workers = _worker_ids(listener)
    os.kill(workers[0], signal.SIGSTOP)
    try:
        until(lambda: get(f"{listener.url}/healthz")[0] == 503)
    finally:
        os.kill(workers[0], signal.SIGCONT)
    until(lambda: get(f"{listener.url}/healthz")[0] == 200)
    listener.process.kill()
    until(lambda: not any(map(_is_running, workers)))


def test_a_service_reports_to_systemd_and_waits_for_its_microphone(listen, tmp_path):
    if not ctypes.util.find_library("portaudio"):
        unavailable("PortAudio is not installed")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(60)
        environment = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "2000000"}
        listener = listen("--device", "not plugged in yet", env=environment)
        assert manager.recv(999).startswith(b"READY=1\n")
        assert [manager.recv(999) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        listener.process.terminate()
        until(lambda: manager.recv(999) == b"STOPPING=1")
        assert listener.wait() == 0


def test_a_busy_start_asks_systemd_for_more_time(monkeypatch):
    asked = []
    monkeypatch.setattr(systemd, "EXTEND_SECONDS", 0.25)
    monkeypatch.setattr(systemd, "notify", asked.append)
    with systemd.extending_start():
        until(lambda: sum(range(10**6)) and asked)
    assert asked[0] == "EXTEND_TIMEOUT_USEC=1000000"


def test_a_signal_during_the_first_compilation_is_obeyed(models, port, tmp_path):
    listener = Listener("--rtp", port, "--models", models, env={"NUMBA_CACHE_DIR": str(tmp_path / "cold")})
    listener.logs("Compiling")
    listener.process.send_signal(signal.SIGHUP)
    assert listener.stop(signal.SIGINT) == 0
    assert "Listening" not in listener.log


def test_a_reader_that_goes_away_ends_the_run(listen, people, port, call):
    listener = listen("--rtp", port, read_output=False)
    listener.process.stdout.close()
    speaker = call(people[0])
    until(lambda: speaker.speak(0.5) or listener.process.poll() is not None)
    assert listener.wait() == 0


def test_a_terminal_gets_the_dashboard_and_closing_it_stops_listening(models, people, port, call):
    ours, theirs = pty.openpty()
    command = [*STREAMID, "listen", "--rtp", str(port), "--models", models]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    screen, speaker = bytearray(), call(people[0])

    def shows_name():
        speaker.speak(0.5)
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 1 << 16))
        return b"ada" in screen

    try:
        until(shows_name, screen.decode)
        assert b'"event"' not in screen
        os.close(ours)
        process.send_signal(signal.SIGHUP)
        process.wait(60)
    finally:
        process.kill()
