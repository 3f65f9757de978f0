"""A large folder's index is only a shortcut: whatever becomes of it, the answers are the folder's."""

import multiprocessing
import shutil
import sqlite3
from contextlib import closing

import pytest
from folder_rig import add
from voice_rig import enrol, speech, unheard

from streamid import Identifier
from streamid.config import Config
from streamid.voices import loading, upkeep
from streamid.voices.loading import load_gallery
from streamid.voices.profile import Speaker
from streamid.voices.store import VoiceStore

EVERYONE = ("Cori", "John", "Kristin")


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr("streamid.voices.roster.MIN_SPEAKERS", 2)
    for module in ("voices.loading", "engine.gallery"):
        monkeypatch.setattr(f"streamid.{module}.MAX_BANK_VOICES", 1)


@pytest.fixture
def index(folder):
    gallery(enrol(folder, ["Kristin"], 6).config.models_folder)
    return folder / "index.sqlite"


def gallery(folder):
    return load_gallery(Config().with_models(folder))


def embeddings(folder, name):
    voices = gallery(folder)
    return voices.entries[voices.rows[name]].sketches


def test_it_is_private_and_spares_reading_anyone(folder, index, monkeypatch):
    assert index.stat().st_mode & 0o777 == 0o600
    with monkeypatch.context() as patch:
        patch.delattr(Speaker, "read")
        patch.delattr(loading, "read_voice")
        assert gallery(folder).names == EVERYONE
    with_index = Identifier(folder, Config()).identify(unheard("John"))
    index.unlink()
    assert with_index == Identifier(folder, Config()).identify(unheard("John")) and with_index.best == "John"


def test_a_stale_one_is_corrected(folder, index):
    """As when an older release has changed the folder, or a backup is restored in part."""
    stale, identifier = index.read_bytes(), Identifier(folder, Config())
    identifier.remove("Cori")
    identifier.rename("Kristin", "Kris")
    identifier.enroll("John", speech("John", 8, 6))
    expected = gallery(folder).entries
    index.write_bytes(stale)
    assert VoiceStore(folder).find("Kris") and not VoiceStore(folder).find("Cori")
    index.write_bytes(stale)
    assert gallery(folder).entries == expected and len(expected) == 2


@pytest.mark.parametrize("damage", ["junk", "truncated", "empty", "other tables"])
def test_a_damaged_one_is_built_again(folder, index, damage):
    expected, content = gallery(folder).entries, index.read_bytes()
    index.write_bytes({"junk": b"x" * 9000, "truncated": content[:5000]}.get(damage, b""))
    if damage == "other tables":
        with closing(sqlite3.connect(index)) as database:
            database.executescript("create table speakers (id); insert into speakers values ('x')")
    assert gallery(folder).entries == gallery(folder).entries == expected
    assert len(VoiceStore(folder).index.read("select * from embeddings")) == 3


def test_one_that_is_emptied_under_a_writer_hides_nobody(folder, index):
    store = VoiceStore(folder)
    add(store, "a")
    index.write_bytes(b"")
    add(store, "b")
    assert VoiceStore(folder).find("John")


def test_one_that_cannot_be_written_is_still_corrected(folder, index, monkeypatch):
    monkeypatch.setattr("streamid.voices.index.Index.write", lambda *_: None)
    shutil.rmtree(VoiceStore(folder).speaker("Cori").folder)
    assert gallery(folder).names == ("John", "Kristin")


@pytest.mark.parametrize("change", ["remove", "merge", "recording", "by hand"])
def test_an_embedding_goes_with_its_audio(folder, index, change):
    identifier = Identifier(folder, Config())
    identifier.enroll("John", speech("John", 8, 6))
    traces = [each[at : at + 32] for each in embeddings(folder, "John") for at in (0, len(each) - 32)]
    assert all(trace in index.read_bytes() for trace in traces)
    {
        "remove": lambda: identifier.remove("John"),
        "merge": lambda: identifier.merge("John", "Cori"),
        "recording": lambda: identifier.remove_recording("John", identifier.recordings("John")[0].id),
        "by hand": lambda: shutil.rmtree(VoiceStore(folder).speaker("John").folder) or identifier.speakers,
    }[change]()
    left = index.read_bytes()
    assert not any(trace in left for trace in traces) and (b"John" in left) == (change == "recording")
    assert list(folder.glob("index*")) == [index]


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_rival_writers_and_readers_keep_it_true(folder, index):
    def write(rival):
        store = VoiceStore(folder)
        for number in range(8):
            assert not add(store, f"{rival} {number}")
            add(store, "shared")
            upkeep.rename(store, f"{rival} {number}", f"{rival}-{number}")
            if number % 2:
                upkeep.remove(store, f"{rival}-{number}")

    rivals = [multiprocessing.get_context("fork").Process(target=write, args=[rival]) for rival in range(3)]
    for process in rivals:
        process.start()
    while any(process.is_alive() for process in rivals):
        assert set(EVERYONE) <= VoiceStore(folder).listings().keys()
    assert [process.exitcode for process in rivals] == [0, 0, 0]
    expected = {*EVERYONE, "shared", *(f"{rival}-{number}" for rival in range(3) for number in range(0, 8, 2))}
    assert VoiceStore(folder).listings(thorough=False).keys() == expected
    assert len(list((folder / "speakers").iterdir())) == len(expected)


def test_a_voice_that_could_not_be_read_is_tried_again(folder, index, tmp_path):
    voices, away = gallery(folder), folder.rename(tmp_path / "away")
    assert voices.record(0, 0) is None and not folder.exists()
    away.rename(folder)
    assert voices.record(0, 0) is not None
