import asyncio
import base64
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from call_rig import Exchange
from rigs import streamid
from service_rig import metrics, until
from standardwebhooks import Webhook, WebhookVerificationError

from streamid.config import load_config
from streamid.config.webhooks import WebhookSettings
from streamid.errors import StreamidError
from streamid.events import Claim, ClaimChange
from streamid.service import deliveries
from streamid.service.deliveries import Endpoint
from streamid.service.webhooks import Webhooks

SECRET, OTHER_SECRET = (f"whsec_{base64.b64encode(bytes([byte]) * 32).decode()}" for byte in (1, 2))


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = SimpleNamespace(path=self.path, headers=dict(self.headers), body=body, at=time.monotonic())
        request.event = json.loads(body)
        self.server.requests.append(request)
        request.status, headers = self.server.answer(request)
        self.send_response(request.status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.requests, server.answer, server.handle_error = [], lambda request: (204, {}), lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def stalled(receiver):
    released = threading.Event()
    receiver.answer = lambda request: (released.wait() and 204, {})
    try:
        yield
    finally:
        released.set()


def verifies(request, secret):
    try:
        return Webhook(secret).verify(request.body, request.headers) == request.event
    except WebhookVerificationError:
        return False


def change(stream, time=0):
    return ClaimChange(stream, time, Claim("Zoë", "accepted"))


@pytest.fixture
def deliver(receiver, monkeypatch):
    """Sends events to the receiver, and returns the counts."""
    monkeypatch.setattr(deliveries, "FIRST_PAUSE_SECONDS", 0.02)

    async def run(events, patience_seconds=60, **settings):
        endpoint = Endpoint(WebhookSettings(**{"url": receiver.url, "secret": SECRET} | settings), counts := Counter())
        for event in events:
            endpoint.put(event)
        await endpoint.close(patience_seconds)
        return dict(counts)

    return lambda *arguments, **settings: asyncio.run(run(*arguments, **settings))


def test_claims_and_watch_alerts_from_workers_reach_webhooks_and_filters(
    receiver, models, people, port, call, tmp_path
):
    assert streamid("speakers", "group", "fraud", people[1].name, "--models", models).returncode == 0
    hook = {"url": receiver.url, "secret": SECRET, "events": ["watch"]}
    exchange = Exchange(models, tmp_path / "config.yaml", port, "--workers", 2, "--watch", "fraud", webhooks=[hook])
    calls = {"honest": call(people[0]), "listed": call(people[1])}

    async def client(session):
        ws = await session.ws_connect("/events?kind=claim,end&tag.call_id=honest")
        for call_id, each in calls.items():
            await session.post("/rtp", json={"source": each.source, "tags": {"call_id": call_id}, "claim": "ada"})
            await asyncio.to_thread(each.speak, 15)
        await asyncio.to_thread(exchange.until, lambda: receiver.requests)
        exchange.process.terminate()
        return [message.json() async for message in ws]

    try:
        followed = exchange.run(client)
    finally:
        exchange.stop()
    assert followed == [event for event in exchange.heard("honest") if event["event"] in ("claim", "end")]
    assert [event["claim"]["state"] for event in followed[-2:]] == ["accepted", "accepted"]
    (alert,) = receiver.requests
    assert verifies(alert, SECRET) and (alert.event["speaker"], alert.event["tags"]) == (
        people[1].name,
        {"call_id": "listed"},
    )


def test_a_daemon_posts_what_is_chosen_and_follows_a_reload(receiver, listen, configure, people, port, call):
    turns = {"url": f"{receiver.url}/turns", "secret": SECRET, "events": ["turn", "end"], "tags": {"site": "a"}}
    elsewhere = turns | {"url": f"{receiver.url}/never", "events": "turn", "tags": {"site": "b"}}
    configure(webhooks=[turns, elsewhere])
    listener = listen("--rtp", port, "--http", "127.0.0.1:0", "--tag", "site=a")
    ada = call(people[0])
    with stalled(receiver):  # which holds up no audio
        listener.hears(ada, speaker="ada")
        ada.pause(2)
        listener.until(lambda: receiver.requests)
        listener.hears(ada, speaker="ada")
    assert verifies(receiver.requests[0], SECRET)
    until(lambda: metrics(listener.url)["streamid_webhook_delivered_total"])

    receiver.answer = lambda request: (204 if verifies(request, OTHER_SECRET) else 401, {})
    ada.pause(2)
    listener.logs("answered 401; retrying")
    configure(webhooks=[turns | {"secret": "too short"}])
    listener.reload("Keeping the running settings")
    configure(webhooks=[turns | {"secret": OTHER_SECRET}])
    listener.reload()
    until(lambda: getattr(receiver.requests[-1], "status", None) == 204)
    assert listener.stop() == 0

    taken = [request.event for request in receiver.requests if request.status == 204]
    assert taken == [event for event in listener.events if event["event"] in ("turn", "end")]
    assert {request.path for request in receiver.requests} == {"/turns"}


def test_retries_back_off_under_one_id_and_keep_a_streams_order(receiver, deliver):
    statuses = iter([500, 404, 503, 429])
    receiver.answer = lambda request: (next(statuses, 200) if request.event["stream"] == "stuck" else 200, {})
    assert deliver([change("stuck", 1), change("stuck", 2), change("free")]) == {"retries": 4, "delivered": 3}
    *attempts, second = (request for request in receiver.requests if request.event["stream"] == "stuck")
    assert [request.event["time"] for request in (*attempts, second)] == [1, 1, 1, 1, 1, 2]
    assert len({request.headers["webhook-id"] for request in attempts}) == 1
    assert second.headers["webhook-id"] != attempts[0].headers["webhook-id"]
    assert attempts[4].at - attempts[3].at >= 0.75 * 0.02 * 2**3  # a pause is never cut short, however busy the machine
    assert all(verifies(request, SECRET) and not verifies(request, OTHER_SECRET) for request in receiver.requests)


@pytest.mark.parametrize("answer", [(410, {}), (429, {"Retry-After": "3600"})])
def test_a_receiver_can_ask_not_to_be_tried_again(receiver, deliver, answer):
    receiver.answer = lambda request: answer
    assert deliver([change("a")]) == {"failed": 1}


def test_a_redirect_is_a_failure(receiver, deliver):
    receiver.answer = lambda request: (307, {"Location": f"{receiver.url}/elsewhere"})
    assert deliver([change("a")], retry_seconds=0.2)["failed"] == 1
    assert {request.path for request in receiver.requests} == {"/"}


def test_failures_are_logged_once_and_without_the_urls_secrets(receiver, deliver, monkeypatch, caplog):
    monkeypatch.setattr(deliveries, "ANSWER_SECONDS", 0.05)
    url = receiver.url.replace("//", "//user:hunter2@") + "/hunter2"
    with stalled(receiver):
        assert deliver(map(change, "abc"), url=url, retry_seconds=0) == {"failed": 3}
    receiver.socket.shutdown(2)  # the port stays ours, and refuses connections
    assert deliver([change("a")], url=url, retry_seconds=0) == {"failed": 1}
    assert [record.message.split()[4] for record in caplog.records] == ["gave", "cannot"]
    assert "hunter2" not in caplog.text


def test_what_waits_is_bounded_and_every_event_is_counted(receiver, deliver, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_WAITING_BYTES", 1000)
    counts = deliver(change("a", time) for time in range(100))
    assert 5 < counts["delivered"] < 20 and counts["dropped"] == 100 - counts["delivered"]
    with stalled(receiver):
        assert deliver(map(change, "abc"), patience_seconds=0.05) == {"dropped": 3}


def test_one_webhook_may_be_written_without_a_list(configure):
    (hook,) = load_config(
        configure(webhooks={"url": "https://a.example", "secret": SECRET, "events": "watch"})
    ).webhooks
    assert (hook.events, hook.key) == (("watch",), bytes([1]) * 32)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "crm.example/hook"}, "`url` must be"),
        ({"url": "ftp://crm.example"}, "`url` must be"),
        ({"secret": None}, "openssl rand"),
        ({"secret": "correct horse battery staple, and more besides"}, "base64"),
        ({"events": ["claims"]}, "'claims'; the kinds are .*claim"),
        ({"event": "claim"}, "unknown key `webhooks.event`"),
    ],
)
def test_bad_settings_are_explained(configure, settings, message):
    with pytest.raises(StreamidError, match=message):
        Webhooks(load_config(configure(webhooks=[{"url": "https://a.example", "secret": SECRET} | settings])))
