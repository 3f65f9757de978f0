"""What Home Assistant is told of the entities, and the message that the turn entity takes."""

import json

import msgspec

from streamid.events import Turn
from streamid.service.mqtt.sensor import STRANGER, UNDECIDED, sensor_value

EXPIRE_SECONDS = 60


def discovery(name: str, node: str, topic: str) -> dict[str, str]:
    """Messages by their topics under the discovery prefix. `topic` is the one above the listener's own."""
    identifier = f"streamid_{node}"
    entities: dict[tuple[str, str], dict[str, object]] = {
        ("sensor", "speaker"): {"name": "Speaker", "icon": "mdi:account-voice", "expire_after": EXPIRE_SECONDS},
        # The value and the attributes share a message, so that no automation sees one without the other.
        ("sensor", "last_speaker"): {
            "name": "Last speaker",
            "icon": "mdi:account-clock",
            "value_template": "{{ value_json.speaker }}",
            "json_attributes_topic": f"{topic}/last_speaker",
        },
        ("event", "turn"): {
            "name": "Turn",
            "icon": "mdi:message-processing",
            "event_types": ["speaker", STRANGER, UNDECIDED],
        },
    }
    common = {
        "availability_topic": f"{topic}/availability",
        "device": {"identifiers": [identifier], "name": f"streamid {name}", "model": "streamid"},
    }
    return {
        f"{platform}/{node}/{leaf}/config": json.dumps(
            own | {"unique_id": f"{identifier}_{leaf}", "state_topic": f"{topic}/{leaf}"} | common
        )
        for (platform, leaf), own in entities.items()
    }


def turn_message(turn: Turn) -> bytes:
    value = sensor_value(turn)
    return msgspec.json.encode(
        {
            "event_type": "speaker" if turn.speaker else value,
            "speaker": value,
            "label": turn.label,
            "confidence": turn.confidence if turn.speaker else None,
            "stream": turn.stream,
            "time": turn.at,
            "seconds": round(turn.end - turn.start, 2),
            "tags": turn.tags or {},
        }
    )
