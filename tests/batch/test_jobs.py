# ruff: noqa: F811 (fixtures are imported)
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys

import dpkt
import numpy as np
import psutil
import pytest
import soundfile
from files_rig import WITHOUT_FORK, clips, copies, events, models, running  # noqa: F401
from rigs import streamid
from service_rig import until

from streamid.batch.dispatch import dispatch
from streamid.batch.identifier import Result
from streamid.batch.inputs import Input
from streamid.batch.job import Job
from streamid.batch.rttm import recording_ids
from streamid.config import Config
from streamid.errors import StreamidError
from streamid.events import Failure


def identify(models, *arguments, **options):
    return streamid("identify", "--json", "--models", models, *arguments, **options)


def write_capture(path, clip):
    """Two calls of the same audio, as L16 with the static payload type 11."""
    samples = soundfile.read(clip, dtype="int16")[0]
    samples = np.interp(np.arange(0, len(samples), 16000 / 44100), np.arange(len(samples)), samples).astype(">i2")
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for number in range(len(samples) // 441):
            for ssrc in (1, 2):
                payload = samples[number * 441 :][:441].tobytes()
                rtp = dpkt.rtp.RTP(seq=number, ts=number * 441, ssrc=ssrc, data=payload)
                rtp.pt = 11
                udp = dpkt.udp.UDP(sport=4000, dport=5004, ulen=8 + len(rtp), data=bytes(rtp))
                ip = dpkt.ip.IP(src=b"\x7f\0\0\1", dst=b"\x7f\0\0\1", p=17, data=udp)
                writer.writepkt(bytes(dpkt.ethernet.Ethernet(data=ip)), 1 + number / 100)


@pytest.fixture(scope="module")
def many(clips, tmp_path_factory):
    return copies(clips, tmp_path_factory.mktemp("many"), 100)


def workers_of(process):
    return psutil.Process(process.pid).children()


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("start", [["-m", "streamid"], ["-c", WITHOUT_FORK]], ids=["native", "spawned"])
def test_jobs_print_what_one_process_prints(models, clips, tmp_path, start):
    write_capture(tmp_path / "calls.pcap", clips / "04.wav")
    (tmp_path / "text.wav").write_text("not audio")
    (tmp_path / "empty").mkdir()
    paths = ["text.wav", clips, "missing.wav", "calls.pcap", "empty", clips / "01.wav"]
    runs = []
    for jobs in (1, 3):
        options = ["--models", models, "--jobs", str(jobs), "--timeline", "--channels", "split", "--rttm", "out.rttm"]
        command = [sys.executable, *start, "identify", *paths, *options]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        errors = [line for line in run.stderr.splitlines() if not line.startswith("Compiling")]
        runs.append((run.returncode, run.stdout, errors, (tmp_path / "out.rttm").read_text()))
    assert runs[0] == runs[1]
    code, printed, errors, rttm = runs[0]
    assert (code, len(errors), printed.count("calls.pcap#")) == (1, 3, 2)
    assert "no audio files" in errors[2]
    assert {line.split()[2] for line in rttm.splitlines()} == {"1", "2"}
    assert len({line.split()[1] for line in rttm.splitlines() if "calls" in line}) == 2


def test_a_sent_job_holds_no_packed_arrays(models, clips):
    job = Job.load(Config(models=str(models)))
    unused = len(pickle.dumps(job))
    list(job.identifier().identify([str(clips / "01.wav")]))
    assert len(pickle.dumps(job)) == unused


def test_a_killed_worker_is_reported_and_its_files_are_done(models, many):
    with running(many, "--models", models, "--jobs", 2) as run:
        first = run.stdout.readline()
        for worker in workers_of(run):
            worker.kill()
        rest, errors = run.communicate(timeout=300)
    assert b"A worker died" in errors
    assert (run.returncode, (first + rest).decode()) == (0, identify(models, many).stdout)


@pytest.mark.parametrize("interrupt", [True, False], ids=["ctrl-c", "killed"])
def test_no_worker_outlives_the_command(models, many, interrupt):
    with running(many, "--models", models, "--jobs", 2) as run:
        run.stdout.readline()
        workers = workers_of(run)
        assert len(workers) >= 2
        os.killpg(run.pid, signal.SIGINT) if interrupt else run.kill()
        errors = run.communicate(timeout=120)[1]
    assert (run.returncode, errors) == (130 if interrupt else -signal.SIGKILL, b"")
    until(lambda: all(map(gone, workers)))


class SimulatedPool:
    """Takes a unit of time for each byte, and loses the shares that `fatal` picks."""

    share_bytes = 16_000_000

    def __init__(self, capacity, fatal=lambda share: False):
        self.capacity, self.fatal, self.now, self.out = capacity, fatal, 0, []

    def submit(self, share, inputs):
        assert len(self.out) < self.capacity
        self.out.append((self.now + sum(file.size for file in inputs), share, inputs))

    def collect(self):
        self.out.sort()
        self.now, share, inputs = self.out.pop(0)
        return [(share, None if self.fatal(share) else [Result(file.name) for file in inputs])]


def simulate(sizes, pool):
    results = list(dispatch([Input(str(n), str(n), size) for n, size in enumerate(sizes)], Job, pool))
    assert [result.path for result in results] == list(map(str, range(len(sizes))))
    return results


@pytest.mark.parametrize(
    "sizes", [[160_000] * 3000, [10**9] * 4, [10**9, 10**9, 2 * 10**9], [160_000] * 6000 + [10**9]], ids=len
)
def test_work_is_balanced(sizes):
    pool = SimulatedPool(2)
    simulate(sizes, pool)
    assert sum(sizes) / pool.now > 1.95


def test_only_the_file_that_kills_workers_fails():
    results = simulate([160_000] * 500, SimulatedPool(3, lambda share: 77 in share))
    assert [result.events for result in results if result.events] == [[Failure("77", "3 workers died on this file")]]


def test_random_losses_keep_the_order():
    for seed in range(20):
        rng = random.Random(seed)
        sizes = [int(10 ** rng.uniform(3, 8)) for _ in range(200)]
        simulate(sizes, SimulatedPool(rng.randint(1, 8), lambda share, rng=rng: rng.random() < 0.1))


def test_workers_that_always_die_end_the_run():
    with pytest.raises(StreamidError, match="keep dying"):
        simulate([160_000] * 500, SimulatedPool(2, lambda share: True))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_pipe_does_not_hold_back_earlier_results(models, clips, tmp_path, jobs):
    os.mkfifo(tmp_path / "pipe")
    clip = clips / "01.wav"
    with (
        clip.open("rb") as stdin,
        running(clip, clip, tmp_path / "pipe", "/dev/stdin", "--models", models, "--jobs", jobs, stdin=stdin) as run,
    ):
        early = run.stdout.readline() + run.stdout.readline()
        (tmp_path / "pipe").write_bytes(clip.read_bytes())
        ends = events(early + run.communicate(timeout=120)[0])
    assert [end | {"stream": ""} for end in ends] == [ends[0] | {"stream": ""}] * 4


def test_ctrl_c_ends_the_wait_for_a_pipe(models, clips, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with running(tmp_path / "pipe", clips, "--models", models) as run, (tmp_path / "pipe").open("wb"):
        run.send_signal(signal.SIGINT)
        assert (run.communicate(timeout=120)[0], run.returncode) == (b"", -signal.SIGINT)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_awkward_names_stay_text(models, clips, tmp_path):
    names = [os.fsdecode(b"caf\xe9.wav"), "two\nlines.wav", "[bold] %d.wav"]
    for name in names:
        shutil.copy(clips / "04.wav", tmp_path / name)
    names.append(os.fsdecode(b"gone\xff.wav"))
    run = identify(models, *names, "--rttm", "out.rttm", "--output", "out.jsonl", cwd=tmp_path)
    assert [event["stream"] for event in events(run.stdout)] == ["caf\\xe9.wav", *names[1:3], "gone\\xff.wav"]
    assert [event["event"] for event in events(run.stdout)] == ["end"] * 3 + ["error"]
    assert {len(line.split()) for line in (tmp_path / "out.rttm").read_text().splitlines()} == {10}
    assert len(streamid("identify", *names, "--models", models, cwd=tmp_path).stdout.splitlines()) == 3


@pytest.mark.parametrize("flag", ["--rttm", "--output"])
def test_an_output_never_replaces_a_recording(models, clips, tmp_path, flag):
    for name in ("a.wav", "take"):
        shutil.copy(clips / "01.wav", tmp_path / name)
    (tmp_path / "link").symlink_to("take")
    for output in ("a.wav", "take", "link"):
        run = identify(models, flag, output, "take", cwd=tmp_path)
        assert (run.returncode, "would overwrite" in run.stderr) == (2, True)
        assert (tmp_path / output).read_bytes() == (clips / "01.wav").read_bytes()


def test_recording_ids_are_unique_and_plain_where_they_can_be():
    paths = ["x/a/0.wav", "x/b/0.wav", "x/b/0.flac", "a_0.wav", "x/my call.wav", "x/my call.wav"]
    expected = ["a_0_2", "b_0", "b_0_2", "a_0", "my_call", "my_call"]
    assert list(map(recording_ids(paths).get, paths)) == expected


def test_output_resumes_from_wherever_it_was_cut(models, clips, tmp_path):
    output, rttm = tmp_path / "out.jsonl", tmp_path / "out.rttm"
    arguments = clips, "--channels", "split", "--rttm", rttm, "--output", output
    printed, whole, turns = identify(models, *arguments).stdout, output.read_bytes(), rttm.read_text()
    assert output.stat().st_mode & 0o777 == 0o600
    assert len(events(whole)) == len(events(printed)) == 16
    between_channels = len(b"".join(whole.splitlines(keepends=True)[:5]))
    for cut, done in ((5, 0), (between_channels, 3), (between_channels + 40, 3), (len(whole) - 1, 11), (None, 12)):
        output.write_bytes(whole[:cut])
        run = identify(models, *arguments, "--jobs", 2)
        assert (run.stdout, output.read_bytes(), rttm.read_text()) == (printed, whole, turns)
        assert run.stderr == (f"{done} of 12 files are already done.\n" if done else "")


def test_output_skips_what_it_holds_and_retries_what_failed(models, clips, tmp_path):
    shutil.copy(clips / "01.wav", tmp_path / "a.wav")
    assert identify(models, "a.wav", "b.wav", "--output", "out", cwd=tmp_path).returncode == 1
    shutil.copy(clips / "02.wav", tmp_path / "b.wav")
    run = identify(models, "a.wav", "b.wav", "--output", "out", cwd=tmp_path)
    assert (run.returncode, "1 of 2 files are already done" in run.stderr) == (0, True)
    assert [line["file"] for line in events((tmp_path / "out").read_text())] == ["a.wav", "b.wav"]


def test_output_leaves_alone_what_it_cannot_continue(models, clips, many, tmp_path):
    output = tmp_path / "out"

    def refused(reason, *arguments):
        before, run = output.read_bytes(), identify(models, clips, "--output", output, *arguments)
        assert (run.returncode, reason in run.stderr, output.read_bytes()[: len(before)]) == (2, True, before)

    with running(many, "--models", models, "--output", output) as other:
        other.stdout.readline()
        refused("another run")
    refused("other voices or options", "--rule", "vote")
    output.write_text('{"event":"end","stream":"a.wav","job":"of release 0.1"}\n')
    refused("other voices or options")
    output.write_text("notes without a final newline")
    refused("not written by --output")
