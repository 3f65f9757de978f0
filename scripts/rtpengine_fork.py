"""Has rtpengine copy each leg of an answered call to streamid, and tells streamid whose they are.

    STREAMID_TOKEN=... python3 rtpengine_fork.py CALL_ID --leg caller FROM_TAG --leg agent TO_TAG --claim caller ada

It needs only Python, and an rtpengine that has `subscribe request`. Addresses are IPv4.
"""

import argparse
import json
import os
import re
import secrets
import socket
import sys
import urllib.error
import urllib.request
from typing import Any


def address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    return socket.gethostbyname(host), int(port)


def ng(rtpengine: tuple[str, int], command: str, fields: dict[str, Any]) -> dict[str, Any]:
    """One request of rtpengine's control protocol: a cookie, a space and a dictionary, in one datagram."""
    with socket.socket(type=socket.SOCK_DGRAM) as control:
        control.settimeout(5)
        control.connect(rtpengine)
        control.send(f"{secrets.token_hex(8)} {json.dumps({'command': command, **fields})}".encode())
        reply = json.loads(control.recv(65536).partition(b" ")[2])
    if reply["result"] == "error":
        sys.exit(f"rtpengine refused `{command}`: {reply['error-reason']}")
    return reply


def register(url: str, registration: dict[str, Any]) -> None:
    headers = {"Authorization": f"Bearer {os.environ.get('STREAMID_TOKEN', '')}", "Content-Type": "application/json"}
    try:
        urllib.request.urlopen(
            urllib.request.Request(f"{url}/rtp", json.dumps(registration).encode(), headers), timeout=10
        )
    except urllib.error.HTTPError as error:
        sys.exit(f"streamid refused the leg: {error.read().decode()}")


def fork(args: argparse.Namespace, leg: str, tag: str) -> None:
    call = {"call-id": args.call_id}
    plain = {"transport-protocol": "RTP/AVP", "ICE": "remove"}  # whatever the call itself uses
    offer = ng(args.rtpengine, "subscribe request", {**call, "from-tag": tag, **plain})
    sdp = offer["sdp"]
    sender, port = re.findall(r"c=IN IP4 (\S+)", sdp)[-1], re.findall(r"m=audio (\d+)", sdp)[0]
    types = re.findall(r"a=rtpmap:(\d+) ((?i:PCMU|PCMA|L16|G722|G729|opus|telephone-event|CN)/\S+)", sdp)
    registration = {
        "source": f"{sender}:{port}",
        "tags": {"call_id": args.call_id, "leg": leg},
        "claim": dict(args.claim).get(leg),
        "payload_types": dict(types),
    }
    register(args.http, registration)
    answer = re.sub(r"c=IN IP4 \S+", f"c=IN IP4 {args.rtp[0]}", sdp).replace("a=sendonly", "a=recvonly")
    answer = re.sub(r"a=rtcp:.*\n", "", re.sub(r"m=audio \d+", f"m=audio {args.rtp[1]}", answer))
    ng(args.rtpengine, "subscribe answer", {**call, "from-tag": tag, "to-tag": offer["to-tag"], "sdp": answer})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("call_id", help="the SIP Call-ID")
    add(
        "--leg", nargs=2, action="append", required=True, metavar=("LEG", "TAG"), help="a name, and its party's SIP tag"
    )
    add("--claim", nargs=2, action="append", default=[], metavar=("LEG", "NAME"), help="who that leg is said to be")
    add("--rtpengine", type=address, default="127.0.0.1:2223", metavar="HOST:PORT", help="its --listen-ng: %(default)s")
    add("--rtp", type=address, default="127.0.0.1:5004", metavar="HOST:PORT", help="streamid's --rtp: %(default)s")
    add("--http", default="http://127.0.0.1:8750", metavar="URL", help="streamid's --http: %(default)s")
    args = parser.parse_args()
    if unknown := dict(args.claim).keys() - dict(args.leg).keys():
        parser.error(f"--claim names a leg that no --leg gives: {', '.join(unknown)}")
    try:
        for leg, tag in args.leg:
            fork(args, leg, tag)
    except OSError as error:
        sys.exit(f"cannot reach rtpengine or streamid: {error}")


if __name__ == "__main__":
    main()
