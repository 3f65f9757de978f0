import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import soundfile
from pulse_rig import Pulse
from service_rig import until

from streamid.config.microphone import MicrophoneSettings
from streamid.errors import StreamidError
from streamid.sources import microphone, portaudio
from streamid.sources.microphone import Microphone
from streamid.sources.portaudio import Device, DeviceError, choose_device
from streamid.sources.ring import SampleRing
from streamid.terminal import recording
from streamid.terminal.devices import print_devices

PULSE = MicrophoneSettings(device="pulse")


@pytest.fixture
def pulse(monkeypatch):
    with Pulse() as rig:
        for name, value in rig.variables.items():
            monkeypatch.setenv(name, value)
        yield rig


@pytest.fixture
def tone(tmp_path):
    soundfile.write(tmp_path / "tone.wav", 0.5 * np.sin(2 * np.pi * 440 * np.arange(30 * 16000) / 16000), 16000)
    return tmp_path / "tone.wav"


def read_until(source, wanted):
    """Every batch up to the first that is `wanted`."""
    batches, deadline = [source.read()], time.monotonic() + 60
    while not wanted(batches[-1]):
        assert time.monotonic() < deadline, "timed out"
        batches.append(source.read())
    return batches


def loud(batch):
    return len(batch.samples) and np.abs(batch.samples).max() > 0.4


def gap_seconds(batches):
    batches = [batch for batch in batches if len(batch.slots)]
    gaps = np.diff([batch.positions[0] for batch in batches]) - [len(batch.samples) for batch in batches[:-1]]
    assert gaps.min() >= 0
    return gaps.sum() / 16000


def test_ring_keeps_the_newest_samples_and_counts_the_rest():
    rng, ring, written, taken = np.random.default_rng(0), SampleRing(50), b"", 0
    for _ in range(300):
        for data in map(rng.bytes, rng.integers(0, 70, rng.integers(3))):
            ring.write(memoryview(data))
            written += data
        data, dropped, _ = ring.take()
        assert dropped == max(len(written) - taken - 50, 0)
        assert data == written[taken + dropped :]
        taken = len(written)


def test_devices_are_chosen_by_name():
    names = ["USB Audio (hw:1,0)", "USB Camera (hw:2,0)", "sysdefault", "default"]
    devices = [Device(number, name, "ALSA", 2, 48000, name == "default") for number, name in enumerate(names)]
    assert [choose_device(devices, wanted).number for wanted in (None, "Default", "camera usb")] == [3, 3, 1]
    with pytest.raises(StreamidError, match=r"several.*USB Audio.*USB Camera"):
        choose_device(devices, "usb")
    with pytest.raises(DeviceError, match=r"no microphone matches 'yeti'.*sysdefault"):
        choose_device(devices, "yeti")


def test_missing_portaudio_is_an_error_with_the_remedy_even_when_retrying():
    script = """
import ctypes.util
ctypes.util.find_library = lambda name: None
from streamid.sources.microphone import Microphone, MicrophoneSettings
source = Microphone(MicrophoneSettings(), retry=True)
for _ in range(300): source.read()
"""
    if sys.platform != "linux":
        pytest.skip("elsewhere sounddevice brings its own PortAudio")
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "StreamidError: the microphone needs the PortAudio library" in result.stderr
    assert "apt install libportaudio2" in result.stderr


def test_audio_arrives_exactly(pulse, tmp_path, capsys):
    noise = np.random.default_rng(0).integers(-20000, 20000, 20 * 16000).astype(np.int16)
    soundfile.write(tmp_path / "noise.wav", noise, 16000)
    pulse.start()
    with closing(Microphone(PULSE, retry=False)) as source:
        pulse.play(tmp_path / "noise.wav")
        assert read_until(source, loud)[0].opened == {0: "pulse"}
        batches = [source.read() for _ in range(15)] + [source.close()]
    heard = np.concatenate([batch.samples for batch in batches]) * 32768
    assert len(heard) > 8000 and heard.astype(np.int16).tobytes() in noise.tobytes()
    assert batches[-1].closed == {0: None} and source.finished
    print_devices()
    assert "pulse" in capsys.readouterr().out


def test_a_device_that_offers_only_48_khz_is_resampled(pulse, tone, monkeypatch):
    pulse.start()
    sounddevice = portaudio._sounddevice()
    real = sounddevice.RawInputStream

    def fussy(**options):
        if options["samplerate"] != 48000:
            raise sounddevice.PortAudioError("Invalid sample rate")
        return real(**options)

    monkeypatch.setattr(sounddevice, "RawInputStream", fussy)
    with closing(Microphone(PULSE, retry=False)) as source:
        pulse.play(tone)
        read_until(source, loud)
        heard = np.concatenate([source.read().samples for _ in range(12)])
    assert np.abs(np.fft.rfft(heard)).argmax() * 16000 / len(heard) == pytest.approx(440, abs=3)


def test_a_slow_reader_gets_the_newest_audio_and_a_counted_gap(pulse, monkeypatch):
    monkeypatch.setattr(microphone, "RING_SECONDS", 0.3)
    pulse.start()
    with closing(Microphone(PULSE, retry=False)) as source:
        batches = read_until(source, lambda batch: len(batch.samples))
        ring = source._connection.ring
        enough = ring.written + source._connection.bytes_per_second
        until(lambda: ring.written >= enough)
        batches.append(source.read())
    assert len(batches[-1].samples) == 4800
    assert source.stats().counters["dropped_seconds"] >= gap_seconds(batches) - 0.001 > 0.69


@pytest.mark.parametrize("fault, cure", [("kill", "start"), ("freeze", "thaw")])
def test_a_lost_server_is_a_gap_in_one_stream(pulse, tone, caplog, fault, cure):
    pulse.start()
    with closing(Microphone(PULSE, retry=True)) as source:
        batches = read_until(source, lambda batch: len(batch.samples))
        getattr(pulse, fault)()
        batches += read_until(source, lambda batch: source.stats().counters["dropped_seconds"] > 1)
        assert "retrying" in caplog.text
        getattr(pulse, cure)()
        pulse.play(tone)
        batches += read_until(source, loud)
        assert source.stats().counters["microphone_reconnects"] == 1
    assert gap_seconds(batches) > 1
    assert sum(len(batch.opened) + len(batch.closed) for batch in batches) == 1


def test_a_late_server_is_waited_for(pulse, tone):
    with closing(Microphone(PULSE, retry=True)) as source:
        assert not source.read().opened
        pulse.start()
        pulse.play(tone)
        assert [batch.opened for batch in read_until(source, loud) if batch.opened] == [{0: "pulse"}]


def test_without_retry_a_missing_or_lost_device_is_an_error(pulse):
    with pytest.raises(DeviceError, match="no microphone"):
        Microphone(PULSE, retry=False)
    with pytest.raises(DeviceError, match="no microphone"):
        Microphone(PULSE, retry=True, must_open=True)
    pulse.start()
    with closing(Microphone(PULSE, retry=False)) as source, pytest.raises(DeviceError, match="pulse"):
        read_until(source, lambda batch: len(batch.samples))
        pulse.kill()
        read_until(source, lambda batch: False)


def test_recording_stops_at_enough_speech_and_gives_up_on_silence(pulse, tone, monkeypatch):
    pulse.start()
    with monkeypatch.context() as patch, pytest.raises(StreamidError, match="heard no speech"):
        patch.setattr(recording, "PATIENCE_SECONDS", 0.5)
        recording.record_speech(PULSE, 1, lambda batch: 0.0)
    counts = []

    def loud_seconds(batch):
        counts.append(len(batch.samples) if loud(batch) else 0)
        return sum(counts) / 16000

    pulse.play(tone)
    samples, rate = recording.record_speech(PULSE, 1, loud_seconds)
    assert rate == 16000 and len(samples) >= sum(counts) >= 16000 > sum(counts[:-1])
