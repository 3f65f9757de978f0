# ruff: noqa: F811 (fixtures are imported)
"""What --rttm and --output may replace, and when an earlier result still stands."""

import os
import shutil

import pytest
from capture_rig import write
from files_rig import events, models  # noqa: F401
from rtp_rig import encoded, stream
from voice_rig import unheard, wav

from streamid.batch import rttm
from streamid.batch.rttm import read_rttm
from streamid.cli import main
from streamid.errors import StreamidError

LINE = "SPEAKER call 1 1.50 2.25 <NA> <NA> Zoë <NA> <NA>\n"


@pytest.fixture
def identify(models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wav(tmp_path / "john.wav", unheard("John"))

    def run(*arguments):
        code = main(["identify", "--json", "--models", str(models), *arguments])
        printed = capsys.readouterr()
        return code, events(printed.out), printed.err

    return run


@pytest.mark.parametrize("flag", ["--rttm", "--output"])
@pytest.mark.parametrize(
    "content",
    [
        b"RIFF\0\0\0\0AVI ",
        b"\xff" * 800,
        bytes(800),
        b"\n" * 800,
        b"{",
        b"# Notes\n",
        b'{"event":"end","stream":"a"}\n',
    ],
    ids=lambda content: ascii(content[:8]),
)
def test_an_output_replaces_nothing_of_another_kind(identify, tmp_path, flag, content):
    (tmp_path / "precious").write_bytes(content)
    code, _, errors = identify(flag, "precious", "john.wav")
    assert (code, "would overwrite" in errors, (tmp_path / "precious").read_bytes()) == (2, True, content)


def test_each_output_replaces_only_its_own_kind(identify, tmp_path):
    (tmp_path / "turns.wav").touch()
    for _ in range(2):
        assert identify("john.wav", "--rttm", "turns.wav", "--output", "results")[0] == 0
    assert identify("john.wav", "--rttm", "results")[0] == identify("john.wav", "--output", "turns.wav")[0] == 2
    assert {(turn.recording, turn.label) for turn in read_rttm("turns.wav")} == {("john", "John")}
    assert events((tmp_path / "results").read_text())[0]["best"] == "John"


def test_a_file_that_has_changed_is_read_again(identify, tmp_path):
    shutil.copy("john.wav", "x.wav")
    arguments, before = ("x.wav", "john.wav", "--output", "out"), (tmp_path / "x.wav").stat()
    assert identify(*arguments)[1][0]["best"] == "John"
    wav(tmp_path / "x.wav", unheard("Cori"))
    os.utime("x.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    for done in ("1 of 2", "2 of 2"):
        _, ends, errors = identify(*arguments)
        assert [end["best"] for end in ends] == ["Cori", "John"] and done in errors
        kept = events((tmp_path / "out").read_text())
        assert [(line["file"], line["best"]) for line in kept] == [("john.wav", "John"), ("x.wav", "Cori")]
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_an_edited_sdp_file_is_other_options(identify, tmp_path):
    write(tmp_path / "call.pcap", stream(encoded("l16"), 96, 320))
    codes = []
    for rate in (8000, 8000, 16000):
        (tmp_path / "call.sdp").write_text(f"m=audio 5004 RTP/AVP 96\na=rtpmap:96 L16/{rate}\n")
        codes.append(identify("call.pcap", "--sdp", "call.sdp", "--output", "out")[0])
    assert codes == [0, 0, 2]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LINE.replace("\n", "\r\n"),
        LINE.replace(" ", "\t").strip(),
        LINE.replace(" <NA> <NA>\n", " 0.9"),
        ";; made by hand\n\nSPKR-INFO call 1 <NA> <NA> <NA> unknown Zoë <NA> <NA>\n" + LINE,
    ],
)
def test_rttm_as_other_programs_write_it(tmp_path, text):
    (tmp_path / "a.rttm").write_bytes(text.encode())
    assert read_rttm(tmp_path / "a.rttm") == [("call", 1.5, 3.75, "Zoë")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((LINE.replace("1.50", start), "line 2: the start") for start in ("1,50", "-1", "nan", "1e99", "0:01")),
        (LINE.replace("2.25", "<NA>"), "line 2: the duration"),
        (LINE.replace("Zoë", "<NA>"), "line 2: .*speaker"),
        (LINE.replace("Zoë <NA>", "Zoë Smith"), "line 2: .*space"),
        (LINE.replace("call", "my call"), "line 2: .*no spaces"),
        ("1.5 3.75 Zoë\n", "line 2: expected"),
        ("x" * 10_000, "line 2: longer than"),
        (LINE * 3, "at most 3 turns"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_bad_rttm_names_the_line_and_the_cause(tmp_path, monkeypatch, line, cause):
    monkeypatch.setattr(rttm, "MAX_TURNS", 3)
    (tmp_path / "a.rttm").write_bytes((LINE + line).encode())
    with pytest.raises(StreamidError, match=f"a.rttm.*{cause}"):
        read_rttm(tmp_path / "a.rttm")


def test_a_watched_voice_is_reported_with_its_own_file_and_again_on_resuming(identify, models, tmp_path, capsys):
    watched = str(shutil.copytree(models, tmp_path / "watched"))
    assert main(["speakers", "group", "fraud", "John", "--models", watched]) == 0
    wav(tmp_path / "cori.wav", unheard("Cori"))
    arguments = "cori.wav", "john.wav", "--models", watched, "--watch", "fraud", "--claim", "Cori", "--output", "kept"
    capsys.readouterr()
    for _ in range(2):
        printed = [(event["event"], event["stream"], event["speaker"]) for event in identify(*arguments)[1]]
        assert printed == [("end", "cori.wav", "Cori"), ("watch", "john.wav", "John"), ("end", "john.wav", "John")]
    main(["identify", *arguments[1:-2]])
    assert "⚑ John, of fraud, is heard" in capsys.readouterr().out
    assert identify("john.wav", "--watch", "fraud")[0] == 2  # nobody is in it there
