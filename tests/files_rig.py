"""Recordings, and runs of `identify` that a test can interfere with."""

import contextlib
import json
import os
import subprocess

import pytest
import soundfile
from rigs import STREAMID, streamid

from streamid.cli.demo import AUDIO
from streamid.sources.files import read_audio

WITHOUT_FORK = "import sys, streamid.cli as c, streamid.batch.processes as p; p.CAN_FORK = False; sys.exit(c.main())"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices") / "models"
    for voice in sorted((AUDIO / "voices").iterdir()):
        assert streamid("enroll", voice.stem, voice, "--models", folder).returncode == 0
    return folder


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """A folder of 12 different clips, of which every third is stereo."""
    folder = tmp_path_factory.mktemp("clips")
    samples, rate = read_audio(AUDIO / "conversation.opus")
    for number in range(12):
        clip = samples[number * rate : (number + 3 + number % 5) * rate]
        soundfile.write(folder / f"{number:02}.wav", clip if number % 3 else clip[:, None] * [1, 0.5], rate)
    return folder


def copies(clips, folder, count):
    for number in range(count):
        (folder / f"{number:03}").mkdir(parents=True)
        for clip in clips.iterdir():
            os.link(clip, folder / f"{number:03}" / clip.name)
    return folder


def events(text):
    return [json.loads(line) for line in text.splitlines()]


@contextlib.contextmanager
def running(*arguments, **options):
    """Its output is not read ahead, so a run with more than a pipe's worth cannot finish until the test lets it."""
    command = [*STREAMID, "identify", "--json", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()
