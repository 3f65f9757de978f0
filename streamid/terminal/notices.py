"""What has been asked or found of a stream besides its speaker: watch lists, its claim, an enrolment and errors."""

from streamid.events import Claim, ClaimState, Enrolment
from streamid.names import shown
from streamid.terminal.board import Track
from streamid.terminal.ink import ACCENT, ALERT, MUTED, WARNING, Line, label

NAME_WIDTH = 20
_CLAIM_STYLES: dict[ClaimState, str] = {"accepted": ACCENT, "rejected": ALERT, "undecided": MUTED}


def notices(track: Track) -> Line:
    """The most urgent come first, since the line may be cut."""
    line = [(f"⚑ {_name(watch.speaker)} of {_name(watch.group)}", f"bold {ALERT}") for watch in track.watched]
    if track.claim:
        line.append((_claim(track.claim), _CLAIM_STYLES[track.claim.state]))
    if track.enrolment:
        line.append((_progress(track.enrolment), WARNING if track.enrolment.state == "refused" else ACCENT))
    if track.problem:
        line.append((label(track.problem, 200).rstrip(), WARNING))
    return [(f"{text}  ", style) for text, style in line]


def _claim(claim: Claim) -> str:
    return f"claim of {_name(claim.speaker)}: {claim.state}"


def _progress(enrolment: Enrolment) -> str:
    name = _name(enrolment.speaker)
    if enrolment.state == "listening":
        return f"enrolling {name}: {enrolment.seconds:.0f} of {enrolment.wanted_seconds:.0f} s"
    return f"enrolled {name}" if enrolment.state == "stored" else f"could not enrol {name}"


def _name(name: str) -> str:
    return label(shown(name), NAME_WIDTH).rstrip()
