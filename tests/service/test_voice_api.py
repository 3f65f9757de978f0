import asyncio
import io
import json
import os
import pty
import shutil
import socket
import ssl
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import pytest
import soundfile
from api_rig import Api
from folder_rig import files_in
from openapi_spec_validator import validate
from rigs import STREAMID, convert, require, streamid
from service_rig import ONLY_HTTP, Listener, get, pcm, pcmu, until

from streamid.service.http.bodies import MAX_AUDIO_BYTES, MAX_HELD_BYTES, MAX_JSON_BYTES
from streamid.service.http.tokens import TICKET_SECONDS, Tickets, make_ticket

AWKWARD = "../<script>{Zoë}%2F?#"


@pytest.fixture(scope="module")
def home(_two_voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    shutil.copytree(_two_voices, folder / "models")
    (folder / "tmp").mkdir()
    (folder / "config.yaml").touch()
    return folder


@pytest.fixture(scope="module")
def daemon(home):
    """With no token set. Each test leaves it with the two voices that it began with."""
    environment = {"XDG_STATE_HOME": str(home / "state"), "TMPDIR": str(home / "tmp")}
    listener = Listener(*ONLY_HTTP, "--models", home / "models", "--config", home / "config.yaml", env=environment)
    listener.logs("Listening to")
    yield listener
    children = psutil.Process(listener.process.pid).children()
    assert listener.stop() == 0
    until(lambda: not any(map(_is_alive, children)))
    assert "Traceback" not in listener.log


def _is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def api(daemon, home):
    return Api(daemon.url, (home / "state/streamid/token").read_text().strip())


@pytest.fixture
def unchanged(home, api):
    before = files_in(home)
    yield
    api.names()  # the worker has finished whatever it was given
    assert files_in(home) == before


def audio_of(person):
    return person.enrolment[0].read_bytes()


def stream(daemon, audio, query=""):
    async def send():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{daemon.url}/audio?{query}") as ws:
            await ws.send_bytes(audio)
            await ws.send_str("end")
            return [message.json() async for message in ws]

    return asyncio.run(send())


def connect(api, head):
    host, port = api.address.split(":")
    client = socket.create_connection((host, int(port)), timeout=60)
    client.sendall(f"{head}\r\nHost: localhost\r\nAuthorization: Bearer {api.token}\r\n\r\n".encode())
    return client


def test_a_voice_from_enrolment_to_removal(api, daemon, home, people):
    cy, before, speech = people[2], files_in(home / "models"), pcm(people[2].speech)
    status, enrolled = api("POST /speakers/{name}", AWKWARD, body=audio_of(cy), group="family")
    assert (status, enrolled["name"], enrolled["added"]) == (200, AWKWARD, 1)
    assert stream(daemon, speech)[-1]["speaker"] == AWKWARD  # at once
    assert all(path.parent.parent == home / "models/speakers" for path in files_in(home / "models").keys() - before)
    assert api("GET /speakers").body == json.loads(streamid("speakers", "--json", "--models", home / "models").stdout)

    assert api("PATCH /speakers/{name}", AWKWARD, body={"name": "cy"}).body["groups"] == ["family"]
    assert api("PUT /speakers/{name}/groups/{group}", "cy", "a/b").status == 204
    assert stream(daemon, speech, "group=a/b")[-1]["speaker"] == "cy"
    assert api("DELETE /speakers/{name}/groups/{group}", "cy", "family").status == 204
    assert api("GET /speakers/{name}", "cy").body["groups"] == ["a/b"]

    twin = api("POST /speakers/{name}", "twin", body=cy.speech.read_bytes()).body
    assert any("sounds very like cy" in warning for warning in twin["warnings"])
    assert api("POST /speakers/{name}/merge", "twin", body={"into": "cy"}).body["recordings"] == 2
    _, second = api("GET /speakers/{name}/recordings", "cy").body
    played = api("GET /speakers/{name}/recordings/{recording}", "cy", second["id"]).body
    assert np.allclose(soundfile.read(io.BytesIO(played))[0], soundfile.read(cy.speech)[0], atol=1e-4)
    assert api("DELETE /speakers/{name}/recordings/{recording}", "cy", second["id"]).status == 204
    assert api("GET /speakers/{name}/recordings/{recording}", "cy", second["id"]).status == 404
    assert "Building the voice" not in daemon.log  # the worker did, so live audio never shared the GIL with that

    assert api("DELETE /speakers/{name}", "cy").status == 204
    assert "cy" not in {event.get("best") for event in stream(daemon, speech)}
    assert files_in(home / "models") == before
    assert not files_in(home / "tmp")


def test_identify_and_verify_answer_as_the_commands_do(api, home, people, unchanged):
    file, models = people[0].speech, ("--models", home / "models", "--json")
    expected = json.loads(streamid("identify", file, *models).stdout)
    assert expected["speaker"] == "ada"
    assert api("POST /identify", body=file.read_bytes(), filename=str(file)[-200:]).body == expected
    verified = api("POST /verify/{name}", "ada", body=file.read_bytes()).body
    assert verified["accepted"]
    assert verified == json.loads(streamid("verify", "ada", file, *models).stdout)
    rejected = api("POST /verify/{name}", people[1].name, body=file.read_bytes(), method="anti-speaker")
    assert (rejected.status, rejected.body["accepted"], rejected.body["method"]) == (200, False, "anti-speaker")


def test_any_format_that_identify_reads_is_taken(api, people, tmp_path):
    source = Path(shutil.copy(people[0].speech, tmp_path))
    for name in ("a.m4a", "a.webm", "a.mp3", "a.wav"):
        assert api("POST /identify", body=convert(source, name).read_bytes()).body["speaker"] == "ada"
    assert api("POST /identify", body=pcmu(source), filename="call.ulaw").body["speaker"] == "ada"


def test_another_person_is_stored_only_by_force(api, home, people):
    before = files_in(home)
    status, refusal = api("POST /speakers/{name}", "ada", body=audio_of(people[1]), filename="b.flac")
    assert status == 409
    assert "b.flac sounds like a different person" in refusal["message"] and "?force=true" in refusal["message"]
    assert files_in(home) == before
    assert api("POST /speakers/{name}", "ada", body=audio_of(people[1]), force="true").body["added"] == 1
    added = api("GET /speakers/{name}/recordings", "ada").body[-1]
    assert api("DELETE /speakers/{name}/recordings/{recording}", "ada", added["id"]).status == 204


def test_every_voice_route_refuses_a_missing_or_wrong_token_and_another_origin(api, daemon, unchanged):
    guarded = [
        f"{method.upper()} {path}"
        for path, operations in api.document["paths"].items()
        for method, operation in operations.items()
        if operation["security"] and {} not in operation["security"]
    ]
    assert {"GET /speakers", "POST /identify", "DELETE /speakers/{name}", "GET /recent/{turn}"} <= set(guarded)
    for request in guarded:
        for headers, status, word in (
            ({"Authorization": ""}, 401, "missing"),
            ({"Authorization": f"Bearer {api.token}x"}, 401, "wrong"),
            ({"Origin": "https://other.example"}, 403, "Origin"),
        ):
            answer = api(request, "ada", "ada", body=b"{}", headers=headers)
            assert (answer.status, word in answer.body["message"]) == (status, True), request
    assert [get(daemon.url + path)[0] for path in ("/healthz", "/streams", "/metrics", "/")] == [200] * 4


def test_bad_requests_are_told_why_and_change_nothing(api, people, unchanged):
    speech, silence = people[0].speech.read_bytes(), io.BytesIO()
    soundfile.write(silence, np.zeros(80_000), 16000, format="WAV")
    for request, name, options, status, words in (
        ("POST /speakers/{name}", "new", {"body": b"<html>" * 999}, 422, "the audio: not audio"),
        ("POST /speakers/{name}", "new", {"body": silence.getvalue()}, 422, "silent"),
        ("POST /speakers/{name}", "new", {"body": b"#EXTM3U\n#EXT-X-TARGETDURATION:1\na.ts\n"}, 422, "playlist"),
        ("POST /speakers/{name}", "new", {"body": b""}, 400, "empty"),
        ("POST /speakers/{name}", "new", {"body": speech, "forse": 1}, 400, "forse"),
        ("POST /speakers/{name}", "new", {"body": speech, "filename": "a.\0"}, 400, "filename"),
        ("POST /speakers/{name}", "Speaker 2", {"body": speech}, 400, "cannot be a name"),
        ("POST /speakers/{name}", "a\nb", {"body": speech}, 400, "control character"),
        ("POST /speakers/{name}", "x" * 101, {"body": speech}, 400, "100 characters"),
        ("POST /identify", "", {"body": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 415, "whole body"),
        ("POST /identify", "", {"body": b"\1" * 999, "filename": "../../a.txt"}, 422, "../../a.txt: not audio"),
        ("POST /verify/{name}", "nobody", {"body": speech}, 404, "not enrolled"),
        ("DELETE /speakers/{name}", "../speakers", {}, 404, "not enrolled"),
        ("PATCH /speakers/{name}", "ada", {"body": {"name": people[1].name}}, 400, "already enrolled"),
        ("PATCH /speakers/{name}", "ada", {"body": {"name": 1}}, 400, "`name`"),
        ("PATCH /speakers/{name}", "ada", {"body": b"[" * 100_000}, 400, "the body"),
        ("PATCH /speakers/{name}", "ada", {"body": b" " * (MAX_JSON_BYTES + 1)}, 413, "limit of 1 MB"),
        ("POST /speakers/{name}/merge", "ada", {"body": {"into": "ada"}}, 400, "two different"),
        ("PUT /model", "", {"body": {"model": "/some/file.onnx"}}, 400, "`model`"),
    ):
        answer = api(request, name, **options)
        assert (answer.status, words in answer.body["message"]) == (status, True), answer


def test_an_oversized_body_is_refused_whether_or_not_it_says_its_size(api, unchanged):
    with connect(api, f"POST /speakers/new HTTP/1.1\r\nContent-Length: {MAX_AUDIO_BYTES + 1}") as client:
        assert b" 413 " in client.recv(999)
    pieces = (bytes(1 << 20) for _ in range((MAX_AUDIO_BYTES >> 20) + 1))
    assert api("POST /speakers/{name}", "new", body=pieces) == (413, {"message": "the body is over the limit of 64 MB"})


def test_uploads_that_are_cut_off_store_nothing_and_free_their_room(api, people, unchanged):
    audio = audio_of(people[2])
    heads = [f"Content-Length: {MAX_AUDIO_BYTES}", "Transfer-Encoding: chunked"]
    count = MAX_HELD_BYTES // MAX_AUDIO_BYTES
    clients = [connect(api, f"POST /speakers/cy HTTP/1.1\r\n{heads[number % 2]}") for number in range(count)]
    for number, client in enumerate(clients):
        client.sendall(b"%x\r\n%b\r\n" % (len(audio), audio) if number % 2 else audio)
    until(lambda: api("POST /identify", body=b"x").status == 429)
    for client in clients:
        client.close()
    until(lambda: api("POST /identify", body=b"x").status == 422)
    assert "cy" not in api.names()


def _workers(daemon):
    parent = psutil.Process(daemon.process.pid)
    return [child for child in parent.children() if _is_alive(child) and child.nice() > parent.nice()]


def _kill(workers):
    for worker in workers:
        worker.kill()
    until(lambda: not any(map(_is_alive, workers)))


def test_the_workers_yield_to_live_audio_and_are_replaced_if_they_die(api, daemon):
    names = api.names()
    assert _workers(daemon)
    _kill(_workers(daemon))
    assert api.names() == names


def test_a_listing_does_not_wait_for_slow_work(api, daemon, people):
    _kill(_workers(daemon))
    names, reading = api.names(), _workers(daemon)
    assert api("POST /identify", body=audio_of(people[0])).status == 200
    (working,) = set(_workers(daemon)) - set(reading)
    working.suspend()
    with ThreadPoolExecutor() as threads:
        try:
            slow = threads.submit(api, "POST /identify", body=audio_of(people[0]))
            assert [api.names() for _ in range(5)] == [names] * 5 and not slow.done()
        finally:
            working.resume()
    assert slow.result().status == 200


def test_recent_turns_are_kept_only_on_request_and_short_ones_add_up(api, daemon, home, people):
    speech, before = pcm(people[2].speech), files_in(home)
    stream(daemon, speech)
    assert api("GET /recent").body["turns"] == []
    assert api("PUT /recent", body={"keeping": True}).body["keeping"]
    pieces = [speech[start : start + 64_000] for start in range(32_000, 350_000, 64_000)]  # 2 s each
    for piece in pieces:
        stream(daemon, piece)
    kept = api("GET /recent").body["turns"][::-1]
    heard, rate = soundfile.read(io.BytesIO(api("GET /recent/{turn}", kept[0]["id"]).body), dtype="int16")
    start, end = (2 * round(kept[0]["turn"][key] * rate) for key in ("start", "time"))
    assert heard.tobytes() == pieces[0][start:end]

    first = api("POST /recent/{turn}", kept[0]["id"], body={"speaker": "cy"}).body
    assert first["enrolment"] is None and 0 < first["speech_seconds"] < first["wanted_seconds"]
    assert files_in(home) == before
    assert any(api("POST /recent/{turn}", each["id"], body={"speaker": "cy"}).body["enrolment"] for each in kept[1:-1])
    assert api("GET /speakers/{name}", "cy").body["recordings"] == 1
    assert api("POST /recent/{turn}", kept[0]["id"], body={"speaker": "ada"}).status == 409

    api("DELETE /speakers/{name}", "cy")
    assert api("GET /recent/{turn}", kept[0]["id"]).status == 404
    stream(daemon, speech)
    assert api("DELETE /recent/{turn}", kept[-1]["id"]).status == 204
    assert api("PUT /recent", body={"keeping": False}).body["turns"] == []
    assert files_in(home) == before


def test_the_model_is_switched_in_the_background(api):
    assert api("PUT /model", body={"model": "built-in"}).status == 202
    status = until(lambda: not (body := api("GET /model").body)["switching"] and body)
    assert (status["model"], status["problem"]) == ("built-in", None)


def test_the_document_is_valid_and_describes_what_streams_answer(api, daemon, people):
    validate(api.document)

    async def look():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{daemon.url}/audio?tag.a=b") as ws:
            await ws.send_bytes(pcm(people[0].speech))
            while (await ws.receive_json()).get("speaker") != "ada":
                pass
            return api("GET /streams").body, api("GET /overview", limit=1).body, api("GET /healthz").body

    streams, overview, health = asyncio.run(look())
    assert [each["tags"] for each in (*streams, overview["streams"][0]["latest"])] == [{"a": "b"}] * 2
    assert health == {"status": "ok", "voices": 2, "streams": 1}


def test_the_made_token_is_private_lasts_and_is_shown_only_on_a_terminal(api, daemon, home):
    assert (home / "state/streamid/token").stat().st_mode & 0o777 == 0o600
    assert api.token not in daemon.log and str(home / "state/streamid/token") in daemon.log
    ours, theirs = pty.openpty()
    command = [*STREAMID, "listen", *ONLY_HTTP, "--models", home / "models", "--config", home / "config.yaml"]
    environment = os.environ | {"XDG_STATE_HOME": str(home / "state")}
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment) as process:
        os.close(theirs)
        with os.fdopen(ours, "rb") as terminal:
            link = next(line for line in terminal if b"http://" in line)
            process.terminate()
            process.wait()
    assert link.decode().strip().endswith(f"/#token={api.token}")


def test_rtp_workers_follow_changes_and_never_name_someone_removed(listen, configure, people, port, call):
    configure(http={"token": "secret"})
    listener = listen("--rtp", port, "--workers", 2, "--http", 0)
    api, calls = Api(listener.url, "secret"), [call(people[2]) for _ in range(4)]
    assert api("POST /speakers/{name}", "cy", body=audio_of(people[2])).status == 200
    for each in calls:
        listener.hears(each, speaker="cy")
    assert api("DELETE /speakers/{name}", "cy").status == 204
    assert listener.stop() == 0
    assert {listener.of(each, "end")[0]["best"] for each in calls} <= {person.name for person in people[:2]}


def test_a_ticket_is_good_once_and_not_for_long(monkeypatch):
    tickets, first, second = Tickets(), make_ticket("secret"), make_ticket("secret")
    assert not any(tickets.redeem(each, "secret") for each in ("", "é", make_ticket("other"), f"9{first}"))
    assert [tickets.redeem(first, "secret") for _ in range(2)] == [True, False]
    monkeypatch.setattr("time.time", lambda: int(second.partition(".")[0]) + TICKET_SECONDS + 1)
    assert not tickets.redeem(second, "secret")


def test_https_with_a_certificate_that_a_reload_renews(listen, configure, models, tmp_path):
    require("openssl")

    def certify():
        options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        command = ["openssl", *options.split(), "-keyout", "key.pem", "-out", "cert.pem"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=tmp_path / "cert.pem"))
        return urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)

    client = certify()
    config = configure(http={"cert_file": "cert.pem"})
    keyless = streamid("listen", *ONLY_HTTP, "--models", models, "--config", config)
    assert keyless.returncode == 2 and "certificate and its key" in keyless.stderr
    configure(http={"cert_file": "cert.pem", "key_file": "key.pem"})
    listener = listen(*ONLY_HTTP)
    assert listener.url.startswith("https://") and client.open(f"{listener.url}/healthz").status == 200
    client = certify()
    listener.reload()
    assert client.open(f"{listener.url}/healthz").status == 200
