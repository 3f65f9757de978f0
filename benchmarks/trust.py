"""Whether a name, a claim and an enrolment can be trusted: python -m benchmarks.trust CORPUS

Figures are percentages, unless they are counts or have a unit. `benchmarks.conditions` has the rates of right and
wrong names.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from benchmarks import trials
from benchmarks.channels import CHANNELS, Clips, clips, rate_of, recordings
from benchmarks.folders import ENROLMENT_SECONDS, Folders, open_folders, parser_for
from benchmarks.trials import Rows, live, percent
from streamid import AudioError, Identifier
from streamid.audio import WIDE_RATE, Block, Samples
from streamid.verification.verifier import Method, Verification, Verifier, stored_audio
from streamid.voices.enrolment import Enroller, OtherPerson
from streamid.voices.loading import Loader, load_gallery
from streamid.voices.recording import Recording
from streamid.voices.store import VoiceStore

POPULATIONS = ("speech", "voices/children", "voices/languages", "voices/studio")
HOUSEHOLDS = 6


def _count(hits: Iterable[object]) -> str:
    outcomes = list(map(bool, hits))
    return f"{sum(outcomes)} of {len(outcomes)}"


def _joined(first: Samples, second: Samples) -> Samples:
    return np.concatenate([first, second * (first.std() / second.std())])


def _flat(pool: Clips, each: int | None = None) -> list[tuple[str, Samples]]:
    return [(name, clip) for name, cuts in pool.items() for clip in cuts[:each]]


def steadiness(folders: Folders) -> Rows:
    for channel, part in itertools.product(("clean", "phone"), ("test", "strangers")):
        everyone, calls = folders.everyone(channel=channel), recordings(folders.corpus, f"speech/{part}", channel)
        decisions = [live(everyone, samples, rate_of(channel)) for samples in calls.values()]
        for waits, label in ((True, "changes of state in a call"), (False, "the same without waits after pauses")):
            changes = [trials.state_changes(call, waits) for call in decisions]
            figures = f"{np.median(changes):g} / {max(changes)} / {_count(each > 2 for each in changes)}"
            yield f"{channel}, {part}: {label}, median / most / calls with over 2", figures


def one_second(folders: Folders) -> Rows:
    everyone, heard = folders.everyone(), _flat(clips(folders.corpus, "speech/test", seconds=1))
    for label, answer in (("whole", everyone.identify), ("live", lambda clip: live(everyone, clip)[-1])):
        leaders = [(name, answer(clip).leaders) for name, clip in heard]
        errors = (percent(getattr(each, rule) != name for name, each in leaders) for rule in ("fused", "product"))
        yield f"1 s, {label}: error, fused / product", "{:.1f} / {:.1f}".format(*errors)


def delay(folders: Folders) -> Rows:
    calls, times = clips(folders.corpus, "speech/test", "phone", 20), []
    for household in folders.households(folders.everyone(channel="phone"), 4):
        for name, call in _flat({name: calls[name] for name in household.speakers}):
            named = (each.time for each in live(household, call, rate_of("phone")) if each.speaker == name)
            times.append(next(named, math.inf))
    figures = f"{np.median(times):.2f} s / {percent(time <= 2.5 for time in times):.1f}"
    yield "calls, households of 4: median time to the name / named within 2.5 s", figures


def two_people(folders: Folders) -> Rows:
    everyone = folders.everyone()
    for seconds in (3, 5, 10):
        own, strangers = (clips(folders.corpus, f"speech/{part}", seconds=seconds) for part in ("test", "strangers"))
        pairs = list(itertools.pairwise(own))
        ends = [everyone.identify(_joined(own[first][0], own[second][0])) for first, second in pairs]
        listed = (set(pair) == {each.speaker for each in end.heard} for pair, end in zip(pairs, ends, strict=True))
        label = f"{seconds} s + {seconds} s"
        yield f"{label}, two members: named / both listed", f"{_count(end.speaker for end in ends)} / {_count(listed)}"
        claims = [
            everyone.verify(name, _joined(own[name][0], other[0]))
            for name, other in zip(own, itertools.cycle(strangers.values()))
        ]
        several = _count(claim.reason == "several speakers" for claim in claims)
        yield f"{label}, member and stranger: accepted / several speakers", f"{_count(claims)} / {several}"
    for seconds in (10, 60):
        calls = recordings(folders.corpus, "speech/test", seconds=seconds)
        reasons = Counter(everyone.verify(name, samples).reason for name, samples in calls.items())
        yield f"{seconds} s of the member alone", ", ".join(f"{count} {each}" for each, count in reasons.most_common())


def _refuses(identifier: Identifier, name: str, audio: Samples | str, rate: int = WIDE_RATE) -> bool:
    try:
        identifier.enroll(name, audio, rate=rate)
    except AudioError:
        return True
    return False


def bad_enrolments(folders: Folders) -> Rows:
    everyone, later = folders.everyone(), recordings(folders.corpus, "speech/test", seconds=15)
    talks, pairs = trials.conversations(folders.corpus), list(itertools.pairwise(later))
    yield "conversations refused", _count(_refuses(folders.nobody(), "new", path) for path, _ in talks)
    halves = (_joined(later[first], later[second]) for first, second in pairs)
    yield "15 s + 15 s of two people refused", _count(_refuses(folders.nobody(), "new", each) for each in halves)
    added = (_refuses(folders.household(everyone, [name]), name, later[other]) for name, other in pairs)
    yield "15 s of someone else, added to a name, refused", _count(added)


def first_enrolments(folders: Folders) -> Rows:
    for people, channel in (*((each, "clean") for each in POPULATIONS), *(("speech", each) for each in CHANNELS[1:])):
        offered = recordings(folders.corpus, f"{people}/enroll", channel, ENROLMENT_SECONDS)
        refused = (_refuses(folders.nobody(), name, samples, rate_of(channel)) for name, samples in offered.items())
        yield f"{people}, {channel}: first recordings refused", _count(refused)


def second_enrolments(folders: Folders) -> Rows:
    for people, channel in (*((each, "clean") for each in POPULATIONS), ("speech", "office"), ("speech", "phone")):
        everyone = folders.everyone(people)
        refused = (
            _refuses(folders.household(everyone, [name]), name, samples, rate_of(channel))
            for name, samples in recordings(folders.corpus, f"{people}/test", channel, 30).items()
        )
        yield f"{people}, {channel}: second recordings refused", _count(refused)


def short_enrolments(folders: Folders) -> Rows:
    """Clips of 2, 4 and 6 s from another recording, added to a name. Those without speech are left out."""
    for people in POPULATIONS:
        everyone, later = folders.everyone(people), recordings(folders.corpus, f"{people}/test", seconds=12)
        enroller, own, others = Enroller(Loader(everyone.config)), list[bool](), list[bool]()
        for name, other in itertools.pairwise(name for name in everyone.speakers if name in later):
            for samples in np.split(later[name], [2 * WIDE_RATE, 6 * WIDE_RATE]):
                clip = Recording(samples, WIDE_RATE, "a clip")
                with suppress(AudioError):
                    own.append(_is_doubted(enroller, name, clip))
                    others.append(_is_doubted(enroller, other, clip))
        yield f"{people}: short clips refused, own / someone else's", f"{_count(own)} / {_count(others)}"


def _is_doubted(enroller: Enroller, name: str, clip: Recording) -> bool:
    try:
        enroller.refuse_others(name, [clip])
    except OtherPerson:
        return True
    return False


def second_names(folders: Folders) -> Rows:
    everyone = folders.everyone()
    copy = folders.household(everyone, everyone.speakers)

    def merge_offered(samples: Samples) -> str:
        warnings = copy.enroll("new", samples, force=True).warnings
        copy.remove("new")
        return next((each.split()[-1] for each in warnings if "speakers merge" in each), "")

    again, strangers = (recordings(folders.corpus, f"speech/{part}", seconds=30) for part in ("test", "strangers"))
    yield "the same person under a second name: warned", _count(merge_offered(again[name]) == name for name in again)
    yield "a new person: warned", _count(map(merge_offered, strangers.values()))


def _claims(
    households: Sequence[Identifier], heard: list[tuple[str | None, Samples]], rate: int, method: Method = "background"
) -> Iterator[tuple[bool, Verification]]:
    """Whether each claim is true, and its result. A member claims their own name, and a stranger every name."""
    blocks, summaries = [Block(0, rate, 0, clip) for _, clip in heard], None
    for household in households:
        config, names = household.config, household.speakers
        verifier = Verifier(config, load_gallery(config), stored_audio(VoiceStore(config.models_folder)))
        summaries = summaries or verifier.hear(blocks)
        for (talker, _), block, summary in zip(heard, blocks, summaries, strict=True):
            for name in [talker] if talker in names else names if talker is None else ():
                yield name == talker, verifier.judge(name, block, summary, method)


def _acceptance(
    folders: Folders, households: Sequence[Identifier], people: str, channel: str, method: Method = "background"
) -> str:
    seconds = 5 if people == "speech" else 3
    own, strangers = (clips(folders.corpus, f"{people}/{part}", channel, seconds) for part in ("test", "strangers"))
    heard = _flat(own, 4) + [(None, clip) for _, clip in _flat(strangers, 2)]
    claims = list(_claims(households, heard, rate_of(channel), method))
    return " / ".join(f"{percent(bool(claim) for true, claim in claims if true is kind):.1f}" for kind in (True, False))


def anti_speaker(folders: Folders) -> Rows:
    for people in POPULATIONS[:2]:
        pairs = list(folders.households(folders.everyone(people), 2, HOUSEHOLDS))
        figures = _acceptance(folders, pairs, people, "clean", "anti-speaker")
        yield f"{people}, anti-speaker with two enrolled: true / false claims accepted", figures


def false_claims(folders: Folders) -> Rows:
    conditions = [(people, "clean", "clean") for people in POPULATIONS]
    conditions += [("speech", enrolled, heard) for heard in CHANNELS[1:] for enrolled in ("clean", heard)]
    for people, enrolled, heard in conditions:
        everyone = folders.everyone(people, enrolled)
        for label, households in (("1", list(folders.households(everyone, 1, 24))), ("all", [everyone])):
            figures = _acceptance(folders, households, people, heard)
            yield f"{people}, {enrolled} to {heard}, {label} enrolled: true / false claims accepted", figures


def paper(folders: Folders) -> Rows:
    everyone = folders.everyone(preset="paper")
    own, strangers = (_flat(clips(folders.corpus, f"speech/{part}"), 2) for part in ("test", "strangers"))
    for size in (1, 4, len(everyone.speakers)):
        right, named = [], []
        for household in folders.households(everyone, size, HOUSEHOLDS):
            members = household.speakers
            right += [household.identify(clip).speaker == name for name, clip in own if name in members]
            named += [household.identify(clip).speaker is not None for _, clip in strangers]
        yield f"paper preset, {size} enrolled: right / strangers named", f"{percent(right):.1f} / {percent(named):.1f}"


MEASURES = {
    "steady": steadiness,
    "1s": one_second,
    "delay": delay,
    "halves": two_people,
    "refusals": bad_enrolments,
    "short-clips": short_enrolments,
    "first": first_enrolments,
    "second": second_enrolments,
    "twins": second_names,
    "anti-speaker": anti_speaker,
    "claims": false_claims,
    "paper": paper,
}


def main() -> None:
    args = parser_for(__doc__, MEASURES).parse_args()
    with open_folders(args) as folders:
        trials.print_table(MEASURES[name](folders) for name in args.only)


if __name__ == "__main__":
    main()
