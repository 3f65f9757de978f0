"""Events on their way to one webhook's URL, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hmac
import logging
import random
import secrets
import time
from collections import Counter, deque
from http import HTTPStatus
from typing import NamedTuple

import aiohttp

from streamid.config.webhooks import WebhookSettings
from streamid.events import Event, to_json

MAX_WAITING_BYTES = 8 << 20  # about 30,000 events
MAX_REQUESTS = 32  # at once
ANSWER_SECONDS = 15.0
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 120.0
REPORT_SECONDS = 60.0  # between warnings of one sort, since a receiver that fails does so for every event

log = logging.getLogger(__name__)


class _Delivery(NamedTuple):
    body: bytes
    made_at: float


class _Refusal(NamedTuple):
    reason: str
    wait_seconds: float = 0.0  # that the receiver asks for


def signed_headers(key: bytes, message_id: str, body: bytes) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


class Endpoint:
    """Used only on the network thread. Each stream's events go in order; one that is stuck holds no other up."""

    def __init__(self, settings: WebhookSettings, counts: Counter[str]) -> None:
        self.settings, self._counts = settings, counts
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", "User-Agent": "streamid"},
            timeout=aiohttp.ClientTimeout(total=ANSWER_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._requests = asyncio.Semaphore(MAX_REQUESTS)
        self._waiting: dict[str, deque[_Delivery]] = {}  # by stream
        self._waiting_bytes = 0
        self._senders: set[asyncio.Task] = set()
        self._quiet_until: dict[str, float] = {}

    def put(self, event: Event) -> None:
        if self._waiting_bytes >= MAX_WAITING_BYTES:
            self._count("dropped", f"is {MAX_WAITING_BYTES >> 20} MB behind, so new events are dropped")
            return
        if event.stream not in self._waiting:
            self._waiting[event.stream] = deque()
            self._senders.add(sender := asyncio.create_task(self._send_stream(event.stream)))
            sender.add_done_callback(self._senders.discard)
        self._waiting[event.stream].append(_Delivery(body := to_json(event), time.monotonic()))
        self._waiting_bytes += len(body)

    async def close(self, patience_seconds: float) -> None:
        if self._senders:
            await asyncio.wait(self._senders, timeout=patience_seconds)
        for sender in self._senders:
            sender.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)
        await self._session.close()
        if unsent := sum(map(len, self._waiting.values())):
            self._counts["dropped"] += unsent
            log.warning("The webhook at %s is closed with events undelivered: %d", self.settings.origin, unsent)

    async def _send_stream(self, stream: str) -> None:
        waiting = self._waiting[stream]
        while waiting:
            await self._deliver(waiting[0])
            self._waiting_bytes -= len(waiting.popleft().body)
        del self._waiting[stream]

    async def _deliver(self, delivery: _Delivery) -> None:
        message_id, pause = f"msg_{secrets.token_hex(12)}", FIRST_PAUSE_SECONDS  # the id is the same on every attempt
        while refusal := await self._post(message_id, delivery.body):
            # With jitter, streams that failed together do not come back together.
            wait = max(pause * random.uniform(0.75, 1.25), refusal.wait_seconds)
            if time.monotonic() + wait > delivery.made_at + self.settings.retry_seconds:
                self._count("failed", f"{refusal.reason}; giving an event up")
                return
            self._count("retries", f"{refusal.reason}; retrying")
            await asyncio.sleep(wait)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        self._counts["delivered"] += 1

    async def _post(self, message_id: str, body: bytes) -> _Refusal | None:
        async with self._requests:
            url, headers = self.settings.url, signed_headers(self.settings.key, message_id, body)
            try:
                # A redirect would take who is speaking to an address that the settings do not name.
                async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                    status, retry_after = response.status, response.headers.get("Retry-After", "")
            except TimeoutError:
                return _Refusal(f"gave no answer in {ANSWER_SECONDS:.0f} s")
            except OSError as error:
                return _Refusal(f"cannot be reached: {error.strerror or type(error).__name__}")
            except (aiohttp.ClientError, ValueError) as error:  # whose text may hold the whole URL
                return _Refusal(f"failed: {type(error).__name__}")
        if 200 <= status < 300:
            return None
        asked = "inf" if status == HTTPStatus.GONE else retry_after if retry_after.isdecimal() else "0"
        return _Refusal(f"answered {status}", float(asked))

    def _count(self, outcome: str, problem: str) -> None:
        self._counts[outcome] += 1
        if (now := time.monotonic()) >= self._quiet_until.get(outcome, 0):
            self._quiet_until[outcome] = now + REPORT_SECONDS
            log.warning("The webhook at %s %s", self.settings.origin, problem)
