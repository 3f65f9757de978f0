"""Looking after enrolled voices: removing, renaming, merging and grouping them, and removing one recording."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from streamid.errors import AudioError, StreamidError
from streamid.names import clean_name
from streamid.voices.profile import MIN_ENROLLED_SECONDS, Profile, Speaker
from streamid.voices.store import VoiceStore

MAX_ENROLLED_SECONDS = 2 * 3600  # of audio: all of it is held in memory to derive a voice from
MAX_GROUPS = 100  # of one speaker


def check_size(profile: Profile) -> None:
    if (seconds := profile.speech_seconds) < MIN_ENROLLED_SECONDS:
        raise AudioError(
            f"{profile.name}: too short, with {seconds:.1f} s of speech; {MIN_ENROLLED_SECONDS:g} s is the least"
        )
    if sum(recording.seconds for recording in profile.recordings) > MAX_ENROLLED_SECONDS:
        raise too_much_audio(profile.name)


def too_much_audio(name: str) -> AudioError:
    return AudioError(
        f"{name}: over the limit of {MAX_ENROLLED_SECONDS // 3600} hours of audio; a few minutes are plenty"
    )


def clean_groups(groups: Iterable[str]) -> tuple[str, ...]:
    if len(cleaned := tuple(sorted(set(map(clean_name, groups))))) > MAX_GROUPS:
        raise StreamidError(f"a speaker can be in at most {MAX_GROUPS} groups")
    return cleaned


@contextmanager
def _changing(store: VoiceStore, name: str) -> Iterator[Speaker]:
    store.speaker(name)  # before the lock creates anything
    with store.locked():
        yield store.speaker(name)


def remove(store: VoiceStore, name: str) -> None:
    """A damaged speaker, whose name may be lost, goes by their id."""
    if name not in store.listings() and store.roster.has_id(name):
        with store.locked():
            store.delete_speaker(name)
        return
    with _changing(store, name):
        while speaker := store.find(name):  # a copy of their folder would otherwise take its place
            store.delete_speaker(speaker.folder.name)


def rename(store: VoiceStore, old: str, new: str) -> None:
    with _changing(store, old) as speaker:
        if store.find(new := clean_name(new)):
            raise StreamidError(f"{new} is already enrolled; `streamid speakers merge` joins two names")
        store.check_new_name(new, speaker.profile.name)
        store.save_speaker(replace(speaker.profile, name=new), {}, speaker)


def merge(store: VoiceStore, name: str, into: str) -> None:
    """The audio is in its new place before it leaves the old one, so an interruption loses nothing."""
    from streamid.voices.derived import stored_recordings  # with the engine, which the other changes do not wait for

    with _changing(store, name) as source:
        if (target := store.speaker(into)).folder == source.folder:
            raise StreamidError("merging needs two different names")
        held = {recording.file for recording in target.profile.recordings}
        moved = tuple(recording for recording in source.profile.recordings if recording.file not in held)
        groups = clean_groups(target.profile.groups + source.profile.groups)
        check_size(profile := replace(target.profile, recordings=target.profile.recordings + moved, groups=groups))
        stored_recordings(source)  # or their damage would spread to the other speaker
        store.save_speaker(profile, {each.file: (source.folder / each.file).read_bytes() for each in moved}, target)
        store.delete_speaker(source.folder.name)


def remove_recording(store: VoiceStore, name: str, recording_id: str) -> None:
    with _changing(store, name) as speaker:
        dropped = speaker.profile.recording(recording_id)
        kept = tuple(each for each in speaker.profile.recordings if each != dropped)
        if sum(each.speech_seconds for each in kept) < MIN_ENROLLED_SECONDS:
            raise StreamidError(
                f"that would leave too little of {name}'s speech. Enrol more first, or remove the speaker"
            )
        store.save_speaker(replace(speaker.profile, recordings=kept), {}, speaker)


def set_membership(store: VoiceStore, group: str, names: Iterable[str], member: bool) -> None:
    """Put speakers in a group, or take them out. An unknown name changes nobody."""
    group, speakers = clean_name(group), [store.speaker(name).profile.name for name in names]
    for name in speakers:
        with _changing(store, name) as speaker:
            groups = clean_groups({*speaker.profile.groups} - {group} | ({group} if member else set()))
            store.save_speaker(replace(speaker.profile, groups=groups), {}, speaker)
