"""Kills, full disks and rival writers never lose or damage a stored voice, and leave no stray audio."""

import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from rigs import STREAMID, streamid
from voice_rig import speech, unheard, wav

from streamid.api import Identifier
from streamid.config import Config
from streamid.voices import upkeep
from streamid.voices.derived import Recipe, stored_recordings
from streamid.voices.enrolment import Enroller
from streamid.voices.loading import Loader
from streamid.voices.recording import Recording
from streamid.voices.store import VoiceStore, WriteError

FILE_CALLS = {
    "open",
    "write",
    "flush",
    "fsync",
    "replace",
    "mkdir",
    "unlink",
    "rmdir",
    "chmod",
    "chown",
    "utime",
    "flock",
}
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def recording(name, start):
    return Recording(speech(name, start, 6), 16000, name)


def contents(folder):
    """Each speaker's audio, read back and checked. No other audio, and nothing half made, may remain."""
    speakers = VoiceStore(folder).speakers()
    listed = {speaker.folder / each.file for speaker in speakers.values() for each in speaker.profile.recordings}
    assert set(folder.rglob("*.flac")) == listed and not list(folder.rglob(".staging*"))
    return {name: {each.digest for each in stored_recordings(speaker)} for name, speaker in speakers.items()}


def start(action):
    process = multiprocessing.get_context("fork").Process(target=action)
    process.start()
    return process


def finish(process):
    process.join(120)
    return process.exitcode


def killed_at(point, action):
    """Run `action` in a process that gets SIGKILL just before its point-th call to the file system."""

    def run():
        calls = itertools.count()

        def watch(frame, event, function):
            if event == "c_call" and function.__name__ in FILE_CALLS and on_files(function) and next(calls) == point:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(watch)
        action()
        sys.setprofile(None)

    code = finish(start(run))
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def on_files(function):
    owner = type(function.__self__).__name__
    return function.__module__ in ("posix", "io", "_io", "fcntl") or owner == "BufferedWriter"


@pytest.mark.parametrize("change", ["first", "new", "known", "remove", "rename"])
def test_a_kill_at_any_point_leaves_the_folder_as_before_or_as_after(template, folder, monkeypatch, change):
    loader, audio = Loader(Config().with_models(folder)), [recording("John", 8), recording("John", 14)]
    store, enroller = loader.store, Enroller(loader)
    for each in audio:
        enroller.inspect(each)
    voice = enroller.recipe.build([audio[0].block], [False])
    monkeypatch.setattr(Recipe, "build", lambda *_: voice)  # once, rather than before each kill
    action = {
        "remove": lambda: upkeep.remove(store, "John"),
        "rename": lambda: upkeep.rename(store, "John", "Jack"),
    }.get(change, lambda: enroller.enrol("John" if change == "known" else "Jack", audio))

    def reset():
        shutil.rmtree(folder, ignore_errors=True)
        if change != "first":
            shutil.copytree(template, folder)

    reset()
    before = contents(folder)
    action()
    after, outcomes = contents(folder), []
    for point in itertools.count():
        reset()
        if not killed_at(point, action):
            break
        outcomes.append([before, after].index(contents(folder)))
        for speaker in store.speakers().values():
            assert list(speaker.folder.glob("voice-*.npz"))
    # The count of calls can differ a little between runs, so the outcomes need not be in order around the change.
    assert len(outcomes) > 8 and (outcomes[0], outcomes[-1]) == (0, 1)


def test_a_killed_merge_loses_no_audio(template, folder):
    everything, sizes = set().union(*contents(folder).values()), []
    for point in itertools.count():
        shutil.rmtree(folder)
        shutil.copytree(template, folder)
        killed = killed_at(point, lambda: upkeep.merge(VoiceStore(folder), "John", "Cori"))
        found = contents(folder)
        assert set().union(*found.values()) == everything
        sizes.append((len(found["Cori"]), "John" not in found))
        if not killed:
            break
    assert sizes == sorted(sizes) and set(sizes) == {(1, False), (2, False), (2, True)}


def test_a_killed_remove_is_finished_by_trying_again(folder):
    john = VoiceStore(folder).speaker("John").folder
    john.rename(john.with_name(".staging-0"))
    result = streamid("speakers", "remove", "John", "--models", folder)
    assert "not enrolled" in result.stderr and len(list(folder.rglob("*.flac"))) == 1


def test_a_reader_neither_waits_for_a_writer_nor_clears_its_work(folder):
    with VoiceStore(folder).locked():
        (staged := folder / "speakers" / ".staging-0").touch()
        assert list(VoiceStore(folder).speakers()) == ["Cori", "John"] and staged.exists()


@contextmanager
def mounted(path, *options):
    """A mount that only a process of our own has, reached through that process's root."""
    script = 'mount "$@" && echo ready && exec cat'
    if not shutil.which("unshare"):
        pytest.skip("unshare is not installed")
    command = ["unshare", "-rm", "sh", "-c", script, "sh", *options, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("private mounts are not permitted here")
        yield Path(f"/proc/{holder.pid}/root{path}")


@pytest.mark.parametrize("name", ["John", "Jack"])
def test_a_disk_that_fills_at_any_point(template, tmp_path, name):
    with mounted(tmp_path, "-t", "tmpfs", "-o", "size=4m", "tmpfs") as disk:
        folder, filler = shutil.copytree(template, disk / "models"), disk / "filler"
        before, enroller, audio = (
            contents(folder),
            Enroller(Loader(Config().with_models(folder))),
            [recording("John", 6)],
        )
        free, failures = shutil.disk_usage(disk).free, 0
        for room in range(0, free, 12288):
            filler.write_bytes(bytes(free - room))
            try:
                enroller.enrol(name, audio)
                break
            except WriteError as error:
                assert "No space left" in str(error)
                assert shutil.disk_usage(disk).free == room and contents(folder) == before
                failures += 1
        assert failures > 5 and audio[0].digest in contents(folder)[name]

        (disk / "more").write_bytes(bytes(shutil.disk_usage(disk).free))
        upkeep.remove(VoiceStore(folder), "Cori")  # the way to make room must need none
        assert "Cori" not in contents(folder)


def test_a_failed_write_is_a_clear_error(folder, tmp_path):
    before, file = contents(folder), wav(tmp_path / "more.wav", speech("John", 6, 6))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    for name in ("John", "Jack"):
        result = streamid("enroll", name, file, "--models", folder, preexec_fn=limit)
        assert result.returncode == 2 and f"cannot write to {folder}: File too large" in result.stderr
        assert contents(folder) == before


def test_a_read_only_folder_works_even_with_stale_models(folder):
    for model in folder.rglob("voice-*.npz"):
        model.unlink()
    with mounted(folder, "-o", "bind,ro", folder) as frozen:
        identifier = Identifier(frozen, Config())
        assert identifier.identify(unheard("John")).best == "John"
        with pytest.raises(WriteError, match="Read-only"):
            identifier.remove("John")


@pytest.mark.parametrize("fresh", [True, False])
def test_rival_writers_lose_nothing(folder, fresh):
    if fresh:
        shutil.rmtree(folder)
    expected, barrier = contents(folder), multiprocessing.get_context("fork").Barrier(3)

    def writer(work):
        enroller = Enroller(Loader(Config().with_models(folder)))
        barrier.wait(60)
        for name, audio in work:
            enroller.enrol(name, [audio], force=True)

    names = ("Jack", "John", "Jill", "Jack")
    works = [[(name, recording("John", 4 * rival + i + 1)) for i, name in enumerate(names)] for rival in range(3)]
    processes = [start(lambda work=work: writer(work)) for work in works]
    while any(process.is_alive() for process in processes):
        for speaker in VoiceStore(folder).speakers().values():  # a reader never sees half a change
            stored_recordings(speaker)
        processes[0].join(0.05)
    assert [finish(process) for process in processes] == [0, 0, 0]
    for name, audio in itertools.chain(*works):
        expected.setdefault(name, set()).add(audio.digest)
    assert contents(folder) == expected


def test_two_enroll_commands_at_once(tmp_path):
    files = [wav(tmp_path / f"{start}.wav", speech("Cori", start, 6)) for start in (0, 6)]
    folder = tmp_path / "models"
    commands = [subprocess.Popen([*STREAMID, "enroll", "Cori", file, "--models", folder]) for file in files]
    assert [command.wait(300) for command in commands] == [0, 0]
    assert contents(folder) == {"Cori": {Recording.read(file).digest for file in files}}
