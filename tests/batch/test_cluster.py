# ruff: noqa: F811 (fixtures are imported)
import contextlib
import json
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import distributed
import psutil
import pytest
from files_rig import clips, copies, events, models, running  # noqa: F401
from rigs import require, streamid
from service_rig import free_port, until

from streamid.batch.cluster import ClusterPool, TlsFiles
from streamid.batch.dispatch import dispatch
from streamid.batch.inputs import inspect
from streamid.batch.job import Job
from streamid.batch.transport import require_private, scheduler_address
from streamid.cli import main
from streamid.config import load_config
from streamid.errors import StreamidError
from streamid.voices.derived import stored_recordings
from streamid.voices.store import VoiceStore

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster(contextlib.ExitStack):
    """Real processes, which run in a folder of their own."""

    def __init__(self, folder, *tls):
        super().__init__()
        self.folder, self.options = folder, [*LOOPBACK, *tls]
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        self.address = until(self.read_address)

    def read_address(self):
        with contextlib.suppress(OSError, ValueError):
            return json.loads((self.folder / "scheduler.json").read_text())["address"]

    def start(self, *arguments):
        process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *self.options], cwd=self.folder)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def add_worker(self, threads=1):
        options = "--no-nanny", "--nthreads", str(threads), "--local-directory", self.folder
        return self.start("worker", self.address, *options)

    def client(self):
        return distributed.Client(self.address, set_as_default=False)


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def many(clips, tmp_path_factory):
    return copies(clips, tmp_path_factory.mktemp("many"), 150)


@pytest.fixture(scope="module")
def expected(models, many):
    printed = streamid("identify", ".", "--json", "--models", models, cwd=many).stdout.encode()
    assert len({event["stream"] for event in events(printed)}) == 1800
    return printed


def held(client):
    """The kinds of data that each worker has."""
    return client.run(lambda dask_worker: [type(value).__name__ for value in dask_worker.data.values()])


def test_callers_are_the_same_on_a_cluster(cluster, models, clips):
    cluster.add_worker()
    here, there = (
        streamid("callers", clips, "--json", "--models", models, *more) for more in ([], ["--cluster", cluster.address])
    )
    assert json.loads(here.stdout)["callers"][0]["recordings"] > 1
    assert there.stdout == here.stdout


def test_every_file_appears_once_when_a_worker_is_killed(cluster, models, many, expected):
    victim, _ = cluster.add_worker(), cluster.add_worker(threads=2)
    with cluster.client() as client:
        client.wait_for_workers(2, timeout=120)
        with running(".", "--models", models, "--cluster", cluster.address, cwd=many) as run:
            first = run.stdout.readline()
            assert [kinds.count("_Parcel") for kinds in held(client).values()] == [1, 1]
            victim.kill()
            rest, errors = run.communicate(timeout=300)
    assert (run.returncode, first + rest) == (0, expected)
    assert b"Lost the worker" in errors


def test_a_late_worker_takes_over(cluster, models, many, expected):
    with running(".", "--models", models, "--cluster", cluster.address, cwd=many) as run:
        assert b"Waiting for workers" in run.stderr.readline()
        victim = cluster.add_worker()
        first = run.stdout.readline()
        victim.kill()
        cluster.add_worker()
        rest = run.communicate(timeout=300)[0]
    assert (run.returncode, first + rest) == (0, expected)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_voices_behind_and_resumes(cluster, models, many, expected, tmp_path, stop):
    cluster.add_worker()
    arguments = ".", "--models", models, "--cluster", cluster.address, "--output", tmp_path / "out.jsonl"
    with running(*arguments, cwd=many) as run:
        run.stdout.readline()
        run.send_signal(stop)
        assert b"Traceback" not in run.communicate(timeout=120)[1]
    assert 0 < len((tmp_path / "out.jsonl").read_bytes().splitlines()) < 1800
    with cluster.client() as client:
        until(lambda: list(held(client).values()) == [[]])
    assert streamid("identify", "--json", *arguments, cwd=many).stdout.encode() == expected
    kept = events((tmp_path / "out.jsonl").read_bytes())
    assert [line["stream"] for line in kept] == [event["stream"] for event in events(expected)]


def test_losing_the_scheduler_ends_the_run(cluster, models, many):
    cluster.add_worker()
    with running(many, "--models", models, "--cluster", cluster.address) as run:
        run.stdout.readline()
        cluster.scheduler.kill()
        errors = run.communicate(timeout=300)[1]
    assert (run.returncode, b"lost the scheduler" in errors, b"Traceback" in errors) == (2, True, False), errors


def test_files_that_workers_do_not_share_are_named(cluster, models, clips):
    cluster.add_worker()
    good = inspect(str(clips / "01.wav"))
    inputs = [good._replace(path=str(clips / "unshared.wav")), good._replace(size=5), good]
    job = Job.load(load_config(flags={"models": str(models)}))
    with contextlib.closing(ClusterPool(job, cluster.address, TlsFiles())) as pool:
        missing, other, fine = (result.events[0] for result in dispatch(inputs, job, pool))
    assert ("cannot find" in missing.message, "another size" in other.message) == (True, True)
    assert fine == next(job.identifier().identify([good])).events[0]


def certify(folder, *names):
    require("openssl")
    for name in names:
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test".split()  # noqa: SIM905
        subprocess.run(["openssl", *request, "-keyout", f"{name}.key", "-out", f"{name}.pem"], cwd=folder, check=True)


def test_the_documented_commands_serve_http_on_loopback_only(tmp_path):
    """`--host` keeps the cluster's own ports on loopback for the test. It does not move the HTTP servers."""
    certify(tmp_path, "node")
    shutil.copy(tmp_path / "node.pem", tmp_path / "ca.pem")
    lines, port = (
        (Path(__file__).parents[2] / "docs/recordings.md").read_text().splitlines(),
        free_port(socket.SOCK_STREAM),
    )
    variables = "".join(f"{line}\n" for line in lines if re.match("[A-Z]+=", line))
    scheduler, worker = (line.partition("#")[0] for line in lines if line.startswith("dask "))
    worker = worker.replace("head:8786", f"127.0.0.1:{port}").replace("--nworkers 16", "--nworkers 2")
    with contextlib.ExitStack() as stack:
        parents = []
        for command in (f"{scheduler} --port {port}", worker):
            script = f'{variables}exec "$0" -m {command} --host 127.0.0.1'
            parents.append(psutil.Popen(["sh", "-c", script, sys.executable], cwd=tmp_path, start_new_session=True))
            stack.callback(parents[-1].wait)
            stack.callback(os.killpg, parents[-1].pid, signal.SIGKILL)

        def servers():
            """Each process's hosts, once the scheduler and a worker have both their own port and an HTTP server."""
            processes = [each for parent in parents for each in (parent, *parent.children())]
            hosts = [[one.laddr.ip for one in each.net_connections() if one.status == "LISTEN"] for each in processes]
            return hosts if len(hosts[0]) == 2 and any(len(each) == 2 for each in hosts[2:]) else None

        # One worker will do: Dask sometimes drops a TLS worker as it registers.
        assert {host for each in until(servers) for host in each} == {"127.0.0.1"}


def test_tls(models, clips, tmp_path):
    certify(tmp_path, "ours", "other")
    files = "--tls-cert", "ours.pem", "--tls-key", "ours.key"
    with Cluster(tmp_path, "--tls-ca-file", "ours.pem", *files) as cluster:
        assert cluster.address.startswith("tls://")
        cluster.add_worker()

        def identify(*arguments, **options):
            return streamid("identify", clips, "--json", "--models", models, *arguments, cwd=tmp_path, **options)

        local = identify().stdout
        assert len(events(local)) == 12
        assert identify("--cluster", cluster.address, "--tls-ca", "ours.pem", *files).stdout == local
        settings = {"CA_FILE": "ours.pem", "CLIENT__CERT": "ours.pem", "CLIENT__KEY": "ours.key"}
        environment = os.environ | {f"DASK_DISTRIBUTED__COMM__TLS__{key}": file for key, file in settings.items()}
        assert identify("--cluster", cluster.address, env=environment).stdout == local
        for arguments, reason in ((("--tls-ca", "other.pem", *files), "certificate verify failed"), ((), "--tls-ca")):
            run = identify("--cluster", cluster.address, *arguments)
            assert (run.returncode, run.stdout, reason in run.stderr) == (2, "", True), run.stderr


@pytest.mark.parametrize("address", ["tcp://192.0.2.1:8786", "scheduler.invalid:8786", "[2001:db8::1]:8786"])
def test_plain_text_to_another_machine_is_refused_before_connecting(models, clips, address, monkeypatch, capsys):
    def forbidden(*arguments, **options):
        pytest.fail("the network was touched")

    for owner, name in ((distributed, "Client"), (socket, "getaddrinfo"), (socket.socket, "connect")):
        monkeypatch.setattr(owner, name, forbidden)
    assert main(["identify", str(clips), "--models", str(models), "--cluster", address]) == 2
    assert "all under TLS or all on loopback" in capsys.readouterr().err


@pytest.mark.parametrize(("scheduler", "worker"), [("127.0.0.1", "192.0.2.1"), ("192.0.2.1", "127.0.0.1")])
def test_nothing_is_sent_to_a_cluster_that_reaches_beyond_loopback(models, clips, scheduler, worker, monkeypatch):
    class OnlyDescribes:
        status = "running"

        def scheduler_info(self, n_workers):
            return {"address": f"tcp://{scheduler}:8786", "workers": {f"tcp://{worker}:4000": {"nthreads": 1}}}

    monkeypatch.setattr(distributed, "Client", lambda *arguments, **options: OnlyDescribes())
    job = Job.load(load_config(flags={"models": str(models)}))
    with pytest.raises(StreamidError, match=r"192\.0\.2\.1:\d+ is neither"):
        next(dispatch([inspect(str(clips / "01.wav"))], job, ClusterPool(job, "127.0.0.1:8786", TlsFiles())))


def test_addresses():
    assert scheduler_address("localhost:8786", tls=False) == "tcp://localhost:8786"
    assert scheduler_address("[::1]:8786", tls=False) == "tcp://[::1]:8786"
    assert scheduler_address("scheduler.invalid:8786", tls=True) == "tls://scheduler.invalid:8786"
    for text in ("", "localhost", "ws://localhost:1", "localhost:port", "127.0.0.1.invalid:1", "0.0.0.0:1"):
        with pytest.raises(StreamidError):
            scheduler_address(text, tls=False)
    with pytest.raises(StreamidError):
        require_private(["tls://scheduler.invalid:8786", "tcp://127.0.0.1:4000"])


def test_a_job_holds_no_secrets_and_no_audio(models, tmp_path):
    (tmp_path / "config.yaml").write_text("mqtt: {username: u, password: open-sesame-0123456789}")
    config = load_config(tmp_path / "config.yaml", {"models": str(models), "http.token": "open-sesame-9876543210"})
    assert b"open-sesame" in pickle.dumps(config)
    job = Job.load(config)
    sent = pickle.dumps(job)
    assert b"open-sesame" not in sent
    voices = [job.gallery.fetch(entry) for entry in job.gallery.entries]
    assert len(sent) < len(pickle.dumps(job.gallery.model)) + len(pickle.dumps(voices)) + 20_000
    for speaker in VoiceStore(models).speakers().values():
        samples = stored_recordings(speaker)[0].block.samples
        assert samples[samples.argmax() :][:16].tobytes() not in sent
        assert (speaker.folder / speaker.profile.recordings[0].file).read_bytes()[50_000:50_064] not in sent


def test_a_missing_extra_is_explained(models, clips):
    program = "import sys, streamid.cli; sys.modules['distributed'] = None; sys.exit(streamid.cli.main())"
    command = [sys.executable, "-c", program, "identify", clips, "--models", models, "--cluster", "127.0.0.1:8786"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (run.returncode, "[cluster]" in run.stderr) == (2, True)
