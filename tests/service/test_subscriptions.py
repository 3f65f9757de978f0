import asyncio
import json

import aiohttp
from service_rig import ONLY_HTTP, pcm

from streamid.events import Claim, ClaimChange, Failure, Start
from streamid.service.filters import EventFilter, EventIndex

QUERIES = {
    "": lambda event: True,
    "kind=turn,end": lambda event: event["event"] in ("turn", "end"),
    "kind=start&kind=end&batch=true": lambda event: event["event"] in ("start", "end"),
    "tag.call_id=a%261": lambda event: event["tags"]["call_id"] == "a&1",
    "tag.call_id=a%261&tag.leg=in&kind=end": lambda event: (
        event["event"] == "end" and event["tags"] == {"call_id": "a&1", "leg": "in"}
    ),
}


def test_subscribers_get_just_what_they_ask_for(listen, people):
    listener, audio = listen(*ONLY_HTTP), pcm(people[0].speech)[:96000]

    async def talk():
        async with aiohttp.ClientSession(listener.url) as session:
            for query, cause in ("kind=claims", "the kinds are"), ("tag.leg=in&tag.leg=out", "one value"):
                async with session.get(f"/events?{query}") as answer:
                    assert answer.status == 400 and cause in (await answer.json())["message"]
            subscribers = [await session.ws_connect(f"/events?{query}") for query in [*QUERIES, "tag.leg=none"]]
            await (await session.ws_connect("/events?kind=turn,end")).close()  # its twin stays subscribed
            for call_id, leg in ("a&1", "in"), ("a&1", "out"), ("b", "in"):
                async with session.ws_connect("/audio", params={"tag.call_id": call_id, "tag.leg": leg}) as socket:
                    await socket.send_bytes(audio)
                    await socket.send_str("end")
                    async for _ in socket:
                        pass
            listener.process.terminate()
            return [[message.data async for message in subscriber] for subscriber in subscribers]

    *received, nothing = asyncio.run(talk())
    assert listener.wait() == 0
    assert nothing == []
    for messages, wanted in zip(received, QUERIES.values(), strict=True):
        events = [json.loads(line) for message in messages for line in message.splitlines()]
        assert events == [*filter(wanted, listener.events)] != []


def test_events_without_tags_pass_only_filters_without_them():
    claim = ClaimChange("b", 1, Claim("ada", "accepted"), tags={"leg": "in"})
    index = EventIndex([Start("a", 0), failure := Failure("a", "cut off"), claim])
    assert index.select(EventFilter.of(["error", "claim"])) == [failure, claim]
    assert index.select(EventFilter.of(tags={"leg": "in"})) == [claim]
    assert index.select(EventFilter.of(tags={"leg": "in", "call_id": ""})) == []
