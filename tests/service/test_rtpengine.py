"""A call through real rtpengine, forked by the documented script."""

import os
import runpy
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from call_rig import TOKEN, new_id, pieces
from rigs import require
from rtp_rig import free_ports, rtp
from service_rig import free_port, pcmu, until

SCRIPT = Path(__file__).parents[2] / "scripts/rtpengine_fork.py"
ng = runpy.run_path(str(SCRIPT))["ng"]


@pytest.fixture
def rtpengine(tmp_path):
    require("rtpengine")
    control, first = ("127.0.0.1", free_port()), free_ports(40)
    options = f"--table=-1 --interface=127.0.0.1 --listen-ng=127.0.0.1:{control[1]} --num-threads=2"
    command = f"rtpengine --config-file=none --foreground --log-stderr {options} -m {first} -M {first + 39}"
    log = tmp_path / "rtpengine.log"
    with log.open("w") as output, subprocess.Popen(command.split(), stdout=output, stderr=output) as process:
        try:
            until(lambda: "Startup complete" in log.read_text(), log.read_text, 60)
            yield control
        finally:
            process.kill()


def description(phone):
    lines = ["v=0", "o=- 1 1 IN IP4 127.0.0.1", "s=-", "c=IN IP4 127.0.0.1", "t=0 0"]
    media = [f"m=audio {phone.getsockname()[1]} RTP/AVP 0 101", "a=rtpmap:101 telephone-event/8000", "a=sendrecv", ""]
    return "\r\n".join(lines + media)


def test_each_leg_answers_its_own_claim(exchange, people, rtpengine):
    call_id = f"{new_id()}@pbx.example"
    with socket.socket(type=socket.SOCK_DGRAM) as caller, socket.socket(type=socket.SOCK_DGRAM) as agent:
        for phone in caller, agent:
            phone.bind(("127.0.0.1", 0))
            phone.settimeout(30)
        call = {"call-id": call_id, "from-tag": "a1"}
        offer = ng(rtpengine, "offer", call | {"sdp": description(caller)})
        answer = ng(rtpengine, "answer", call | {"to-tag": "b2", "sdp": description(agent)})
        for phone, told in (caller, answer), (agent, offer):
            phone.connect(("127.0.0.1", int(told["sdp"].partition("m=audio ")[2].split()[0])))

        legs = "--leg caller a1 --leg agent b2 --claim caller ada --claim agent ada"
        where = f"--rtpengine 127.0.0.1:{rtpengine[1]} --rtp 127.0.0.1:{exchange.rtp_port} --http {exchange.url}"
        command = [sys.executable, SCRIPT, call_id, *legs.split(), *where.split()]
        forked = subprocess.run(command, env=os.environ | {"STREAMID_TOKEN": TOKEN}, capture_output=True, text=True)
        assert forked.returncode == 0, forked.stderr

        speech = [pieces(pcmu(person.speech), 160)[:700] for person in people[:2]]
        for index, payloads in enumerate(zip(*speech, strict=True)):
            for ssrc, phone, payload in zip((0xE1, 0xE2), (caller, agent), payloads, strict=True):
                phone.send(rtp(index, 160 * index, payload, ssrc=ssrc))
            assert (agent.recv(999)[12:], caller.recv(999)[12:]) == payloads, "the call itself goes on"
            time.sleep(0.002)
        for leg in "caller", "agent":
            exchange.awaited(call_id, "decision", leg, time=14)
        ng(rtpengine, "delete", call)

    assert exchange.ask("DELETE", f"/calls/{call_id}")[0] == 204
    for leg, person, state in ("caller", people[0], "accepted"), ("agent", people[1], "rejected"):
        end = exchange.awaited(call_id, "end", leg)
        assert (end["speaker"], end["claim"]["state"], end["packets"]["received"]) == (person.name, state, 700)
        assert exchange.heard(call_id, "claim", leg)[-1]["claim"] == {"speaker": "ada", "state": state}
    assert not any(each["claim"]["state"] == "accepted" for each in exchange.heard(call_id, "claim", "agent"))
