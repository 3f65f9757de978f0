"""What an administrator does with the system service. test_systemd.py runs this as root under real systemd."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from service_rig import Call, get, pcmu, until

URL = "http://127.0.0.1:8750"
MODELS = Path("/var/lib/streamid")
CONFIG = Path("/etc/streamid/config.yaml")


def run(*command):
    print("$", *command, flush=True)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def streamid(*arguments):
    run(sys.executable, "-m", "streamid", *arguments)


def unit(key):
    return run("systemctl", "show", "streamid", "--value", "-p", key)


def journal(*options):
    run("journalctl", "--sync")
    return run("journalctl", "-u", "streamid", "-o", "cat", *options)


def hears(call, **expected):
    def heard():
        call.speak(0.5)
        streams = json.loads(get(f"{URL}/streams")[1])
        return any(call.label in event["stream"].lower() and expected.items() <= event.items() for event in streams)

    until(heard)


def main(folder):
    streamid("service", "install")
    assert json.loads(get(f"{URL}/healthz")[1])["voices"] == 0  # ready as soon as systemd says so
    first_process = unit("MainPID")
    assert "Seccomp:\t2" in Path(f"/proc/{first_process}/status").read_text()
    assert Path(f"/proc/{first_process}").owner() == "streamid"
    run("cp", "-r", "/var/cache/streamid", "/root/numba")  # saves compiling everything again for `enroll`

    call = Call(5004, pcmu(folder / "speech"), 0xCA11)
    hears(call, speaker=None)
    streamid("enroll", "--models", MODELS, "Zoë Secret", *folder.glob("enrolment*"))
    hears(call, speaker="Zoë Secret")
    for path in (MODELS, *MODELS.rglob("*")):
        assert (path.owner(), path.stat().st_mode & 0o077) == ("streamid", 0), path

    # The voice API's worker runs inside the sandbox, below the daemon's priority.
    token = Path("/var/lib/streamid-state/streamid/token").read_text().strip()
    upload = urllib.request.Request(f"{URL}/speakers/Zo%C3%AB%20Secret", (folder / "speech").read_bytes())
    upload.add_header("Authorization", f"Bearer {token}")
    assert json.load(urllib.request.urlopen(upload))["added"] == 1
    processes = [path.name for path in Path("/proc").glob("[0-9]*") if path.stat().st_uid == MODELS.stat().st_uid]
    niceness = {pid: os.getpriority(os.PRIO_PROCESS, int(pid)) for pid in processes}
    assert max(niceness.values()) > niceness[first_process]

    settings = CONFIG.read_text()
    CONFIG.write_text(settings + "nonsense: 1\n")
    run("systemctl", "reload", "streamid")
    until(lambda: "nonsense" in journal("-p", "err"))
    CONFIG.write_text(settings + "decision: {rule: vote}\n")
    run("systemctl", "reload", "streamid")
    until(lambda: "Reloaded the settings" in journal())
    hears(call, speaker="Zoë Secret")
    assert (unit("MainPID"), unit("NRestarts")) == (first_process, "0")

    overrides = Path("/etc/systemd/system/streamid.service.d")
    overrides.mkdir()
    (overrides / "quick.conf").write_text("[Service]\nWatchdogSec=8\nEnvironment=STREAMID_OPTIONS=--workers=2\n")
    streamid("service", "install")  # again, as after an upgrade
    assert "vote" in CONFIG.read_text()
    assert "with 2 workers" in unit("StatusText")
    fed = unit("WatchdogTimestampMonotonic")
    until(lambda: unit("WatchdogTimestampMonotonic") != fed)
    run("systemctl", "kill", "--kill-who=main", "--signal=STOP", "streamid")
    until(lambda: time.sleep(0.5) or (unit("NRestarts"), unit("ActiveState")) == ("1", "active"))
    assert "Watchdog timeout" in journal()
    hears(call, speaker="Zoë Secret")

    run("systemctl", "stop", "streamid")
    assert (unit("Result"), unit("ExecMainStatus")) == ("success", "0")
    log = journal()
    assert not any(word in log for word in ("Secret", '"decision"', "Traceback", token)), log


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
        print("EVERY STEP PASSED")
    finally:
        print(journal())
