# ruff: noqa: F811 (fixtures are imported)
"""Exit codes when the standard streams are closed, full or unread."""

import json
import os
import subprocess
import sys

import pytest
from files_rig import models  # noqa: F401
from rigs import STREAMID

from streamid.cli import main
from streamid.cli.demo import AUDIO

JOHN = AUDIO / "voices/John.opus"


def run(models, redirection, *arguments, **options):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *STREAMID, *arguments, "--models", models]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=600, **options)
    assert "Traceback" not in result.stderr and "Exception" not in result.stderr
    return result


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [("verify", "Cori"), ("identify", "--rttm", os.devnull), ("replay", "--fast")])
def test_a_reader_that_has_gone_is_never_success(models, arguments, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        result = run(models, "", *arguments, JOHN, stdout=pipe, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert result.returncode == 141


def test_closed_streams_change_no_verdict(models, tmp_path):
    assert run(models, "<&- >&- 2>&-", "verify", "John", JOHN).returncode == 0
    assert run(models, ">&-", "verify", "Cori", JOHN).returncode == 1
    assert run(models, ">&-", "identify", "--json", JOHN, "--rttm", tmp_path / "out").returncode == 0
    assert {line.split()[0] for line in (tmp_path / "out").read_text().splitlines()} == {"SPEAKER"}


def test_closed_input_is_named(models):
    result = run(models, "<&-", "listen", "--stdin")
    assert (result.returncode, "standard input is closed" in result.stderr) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_reported(models):
    result = run(models, ">/dev/full", "verify", "John", JOHN)
    assert (result.returncode, "No space left" in result.stderr) == (2, True)


def test_windows_is_sent_to_wsl(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert main(["demo"]) == 2
    assert "WSL" in capsys.readouterr().err


def test_a_terminal_too_dumb_for_the_dashboard_gets_error_events_too(cli, models, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = cli("replay", JOHN, "missing.wav", "--fast", "--models", models)
    last = json.loads(result.out.splitlines()[-1])
    assert (result.code, last["event"], last["stream"]) == (1, "error", "missing.wav")
