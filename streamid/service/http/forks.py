"""The first message of jambonz's `listen` verb and of FreeSWITCH's mod_audio_fork: JSON that describes the call."""

from typing import Annotated, Any, Literal

import msgspec

from streamid.audio import MAX_RATE, MIN_RATE
from streamid.errors import StreamidError, decoding_problem

PROTOCOLS = ("audio.jambonz.org", "audio.drachtio.org", "audiostream.drachtio.org")
MAX_BYTES = 1 << 16
LEGS = {"mono": ("inbound",), "stereo": ("inbound", "outbound"), "mixed": ()}  # FreeSWITCH puts the caller first

_CALL_IDS = ("call_id", "callSid", "callId", "uuid")  # the first that is given
# What jambonz says about itself would otherwise be repeated on every event.
_NOT_TAGS = frozenset(
    "token sampleRate mixType claim group callSid sipStatus sipReason callStatus accountSid applicationSid traceId "  # noqa: SIM905
    "fsSipAddress fsPublicIp originatingSipIp originatingSipTrunkName localSipAddress publicIp sbcCallid".split()
)


class Preamble(msgspec.Struct, rename="camel"):
    sample_rate: Annotated[int, msgspec.Meta(ge=MIN_RATE, le=MAX_RATE)] | None = None
    mix_type: Literal["mono", "stereo", "mixed"] | None = None
    claim: str | None = None
    group: str | None = None


def read_preamble(text: str) -> tuple[Preamble, dict[str, str]]:
    """Its other texts and numbers are the tags, whether at the top or under `metadata`."""
    if len(text) > MAX_BYTES:
        raise StreamidError(f"the first message is longer than {MAX_BYTES >> 10} KB")
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
        fields |= fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
        preamble = msgspec.convert(fields, Preamble, strict=False)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise StreamidError(f"the first message: {decoding_problem(error)}") from None
    texts = {key: str(value) for key, value in fields.items() if type(value) in (str, int, float)}
    call_id = [("call_id", texts[key]) for key in _CALL_IDS if key in texts][:1]
    return preamble, {key: text for key, text in texts.items() if key not in _NOT_TAGS} | dict(call_id)
