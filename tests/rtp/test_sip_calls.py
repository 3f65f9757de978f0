"""Calls between real SIP programs on loopback, captured by tcpdump. Counts must agree with tshark's."""

import contextlib
import re
import signal
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import soundfile
from rigs import require, unavailable
from rtp_rig import drain, free_ports, tones
from service_rig import until

from streamid.config.rtp import RtpSettings
from streamid.sources.capture import CaptureSource

PORTS = 16  # SIP takes the first eight, and media the rest


@contextlib.contextmanager
def running(command, log):
    with log.open("w") as output:
        process = subprocess.Popen(command.split(), stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


@contextlib.contextmanager
def capturing(path, port):
    require("tcpdump", "tshark", "editcap")
    command = f"tcpdump -i lo -U --immediate-mode -B 16384 -Z root -w {path} udp portrange {port}-{port + PORTS - 1}"
    with running(command, log := path.with_suffix(".log")) as tcpdump:
        until(lambda: "listening" in log.read_text() or tcpdump.poll() is not None)
        if tcpdump.poll() is not None:
            unavailable(f"tcpdump cannot capture here: {log.read_text()}")
        yield


def tshark(path, port, *options):
    ports = "-d", f"udp.port=={port}-{port + 7},sip", "-d", f"udp.port=={port + 8}-{port + PORTS - 1},rtp"
    command = ["tshark", "-r", path, *ports, *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def compare_with_tshark(path, port):
    """Also with some packets cut out. Returns the whole capture's streams."""
    frames = tshark(path, port, "-Y", "rtp.p_type in {0, 8}", "-T", "fields", "-e", "frame.number").split()
    subprocess.run(["editcap", path, lossy := path.with_name("lossy.pcapng"), *frames[20:25], *frames[40:90:7]])
    for capture in (lossy, path):
        expected = {}
        for line in tshark(capture, port, "-q", "-z", "rtp,streams").splitlines():
            if row := re.search(r"(\d+) +[\d.]+ +(\d+) +0x(\w{8}) .*? (\d+) +(-?\d+) \(", line):
                expected[f"{row[3].lower()}@127.0.0.1:{row[1]}>{row[2]}"] = int(row[4]), int(row[5])
        streams = drain(CaptureSource(capture, RtpSettings()))
        counts = {stream.name.split("#")[1]: stream.counts for stream in streams}
        assert {name: (c.received, c.lost - c.duplicate) for name, c in counts.items()} == expected
        assert sum(c.lost for c in counts.values()) == (13 if capture == lossy else 0)
    return streams


def test_a_sipp_call_with_dtmf_under_a_second_ssrc(tmp_path, caplog):
    require("sipp")
    if not Path("/usr/share/sip-tester/g711a.pcap").exists():
        unavailable("sipp's sample captures are not installed")
    (tmp_path / "pcap").symlink_to("/usr/share/sip-tester")
    port = free_ports(PORTS)
    common = "-i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -m 1 -nostdin -timeout 60s"
    callee = f"sipp -sn uas {common} -p {port} -mp {port + 8}"
    caller = f"sipp -sn uac_pcap {common} -p {port + 2} -mp {port + 12} 127.0.0.1:{port}"
    with capturing(tmp_path / "call.pcap", port), running(callee, tmp_path / "callee.log"):
        subprocess.run(caller.split(), cwd=tmp_path, check=True, capture_output=True)
    speech, dtmf = compare_with_tshark(tmp_path / "call.pcap", port)
    assert speech.spans == [(0, 30 * speech.counts.received)]
    assert (dtmf.runs, dtmf.counts.duplicate) == ([], 2) and not caplog.text
    (call_id,) = set(tshark(tmp_path / "call.pcap", port, "-Y", "sip", "-T", "fields", "-e", "sip.Call-ID").split())
    parties = {"from": f"sip:sipp@127.0.0.1:{port + 2}", "to": f"sip:service@127.0.0.1:{port}"}
    assert speech.tags == dtmf.tags == {"call_id": call_id, "leg": "caller", **parties}


def baresip(folder, sip_port, media_port, control_port):
    folder.mkdir()
    soundfile.write(folder / "speech.wav", tones(120, 8000), 8000)
    (folder / "accounts").write_text("<sip:phone@127.0.0.1>;regint=0;answermode=auto\n")
    settings = [
        "module_path /usr/lib/baresip/modules",
        "net_interface 127.0.0.1",
        f"sip_listen 127.0.0.1:{sip_port}",
        f"rtp_ports {media_port}-{media_port + 3}",
        f"cons_listen 127.0.0.1:{control_port}",
        f"audio_source aufile,{folder}/speech.wav",
        "audio_player aubridge,nowhere",
        "audio_alert aubridge,alert",
        *(f"module {name}.so" for name in ("g711", "aufile", "aubridge", "cons")),
        *(f"module_app {name}.so" for name in ("account", "menu")),
    ]
    (folder / "config").write_text("\n".join(settings) + "\n")
    return running(f"baresip -4 -f {folder}", folder / "log")


def test_a_baresip_call_with_dtmf_hold_and_mute(tmp_path, caplog):
    require("baresip")
    port, control = free_ports(PORTS), free_ports()

    def logged(text, *names):
        logs = [tmp_path / name / "log" for name in names]
        until(lambda: all(text in log.read_text() for log in logs), lambda: "".join(map(Path.read_text, logs)), 60)

    with (
        capturing(tmp_path / "call.pcap", port),
        baresip(tmp_path / "callee", port, port + 8, control + 1),
        baresip(tmp_path / "caller", port + 4, port + 12, control),
        socket.socket(type=socket.SOCK_DGRAM) as console,
    ):
        logged("ready", "caller", "callee")
        console.sendto(f"/dial sip:phone@127.0.0.1:{port}\n".encode(), ("127.0.0.1", control))
        logged("established", "caller", "callee")
        for command in ("/sndcode 12", "/hold", "/resume", "/mute", "/hangup"):
            time.sleep(1)
            console.sendto(f"{command}\n".encode(), ("127.0.0.1", control))
        logged("terminated", "callee")
    streams = compare_with_tshark(tmp_path / "call.pcap", port)
    types = Counter(tshark(tmp_path / "call.pcap", port, "-Y", "rtp", "-T", "fields", "-e", "rtp.p_type").split())
    assert len(streams) == 2 and types["101"] and not caplog.text
    legs = {stream.tags["leg"]: int(stream.name.rpartition(">")[2]) - port for stream in streams}
    assert legs["caller"] < 12 <= legs["callee"] and len({stream.tags["call_id"] for stream in streams}) == 1
    assert sum(len(stream.samples) for stream in streams) == 160 * types["0"]
    assert max(len(stream.runs) for stream in streams) > 1, "hold leaves a gap"
