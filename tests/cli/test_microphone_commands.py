"""The commands that use a microphone or a pipe, run as a user would, with real speech."""

import json
import signal
import subprocess
import threading

import pytest
import soundfile
from pulse_rig import Pulse
from rigs import STREAMID, streamid
from service_rig import until


@pytest.fixture
def pulse():
    with Pulse() as rig:
        yield rig


@pytest.fixture
def speakers(shared):
    """Two speakers, each with a recording that they were not enrolled from."""
    return [(folder.name, next(folder.iterdir())) for folder in sorted((shared / "speech/test-same").iterdir())[:2]]


class Listener(subprocess.Popen):
    def __init__(self, pulse, models, *options):
        command = [*STREAMID, "listen", "--device", "pulse", "--models", models, *options]
        super().__init__(command, env=pulse.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.events, self.log = [], []
        self._readers = [
            threading.Thread(target=self.events.extend, args=[map(json.loads, self.stdout)]),
            threading.Thread(target=self.log.extend, args=[self.stderr]),
        ]
        for reader in self._readers:
            reader.start()

    def until(self, condition):
        until(lambda: condition() or self.poll() is not None, seconds=180)
        assert self.poll() is None, self.log

    def names(self, speaker):
        self.until(lambda: sum(event.get("speaker") == speaker for event in self.events) >= 8)

    def logs(self, text):
        self.until(lambda: text in "".join(self.log))

    def stop(self):
        self.send_signal(signal.SIGTERM)
        assert self.wait(20) == 0, self.log
        for reader in self._readers:
            reader.join()
        assert [event["event"] for event in self.events if event["event"] not in ("decision", "turn")] == [
            "start",
            "end",
        ]
        return self.events[-1]

    def __exit__(self, *exception):
        self.kill()
        for reader in self._readers:
            reader.join()
        super().__exit__(*exception)


def test_listen_names_a_speaker_at_the_microphone(pulse, models48, speakers):
    name, recording = speakers[0]
    pulse.start()
    with Listener(pulse, models48) as listener:
        listener.until(lambda: listener.events)
        pulse.play(recording)
        listener.names(name)
        end = listener.stop()
    assert (end["stream"], end["speaker"]) == ("pulse", name)


def test_listen_outlives_a_killed_server_and_stops_while_one_is_frozen(pulse, models48, speakers):
    pulse.start()
    with Listener(pulse, models48) as listener:
        listener.until(lambda: listener.events)
        pulse.play(speakers[0][1])
        listener.names(speakers[0][0])
        pulse.kill()
        listener.until(lambda: listener.events[-1]["state"] == "silence")  # no stale name
        pulse.start()
        listener.logs("is ready")
        pulse.play(speakers[1][1])
        listener.names(speakers[1][0])
        pulse.freeze()
        listener.logs("stopped sending audio")
        listener.stop()


def test_listen_can_wait_for_a_server_that_is_frozen_from_the_start(pulse, models48):
    pulse.start()
    pulse.freeze()
    with Listener(pulse, models48, "--wait") as listener:
        listener.logs("does not answer")
        pulse.thaw()
        listener.until(lambda: listener.events)
        listener.stop()


def test_a_voice_enrolled_from_the_microphone_is_named_from_a_pipe(pulse, shared, speakers, tmp_path):
    (name, recording), models = speakers[0], tmp_path / "models"
    assert streamid("enroll", "other", shared / "speech/enroll" / speakers[1][0], "--models", models).returncode == 0
    pulse.start()
    pulse.play(next((shared / "speech/enroll" / name).iterdir()))
    result = streamid("enroll", "Zoë [2]", "--mic", "--seconds", 12, "--models", models, env=pulse.env)
    assert result.returncode == 0, result.stderr
    assert "Recording from" in result.stderr

    samples, rate = soundfile.read(recording, dtype="<i2")
    result = streamid("listen", "--stdin", "--models", models, input=samples.tobytes(), text=False)
    end = json.loads(result.stdout.splitlines()[-1])
    assert (end["event"], end["best"]) == ("end", "Zoë [2]")
    assert end["time"] == pytest.approx(len(samples) / rate, abs=0.001)
