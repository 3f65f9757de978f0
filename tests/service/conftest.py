import shutil
from typing import NamedTuple

import pytest
import yaml
from call_rig import Exchange
from rigs import streamid
from service_rig import Call, Listener, free_port, pcmu


class Person(NamedTuple):
    name: str
    enrolment: list
    speech: object


@pytest.fixture(scope="session")
def people(shared):
    """Three real voices under awkward names. `models` holds the first two."""
    speakers = sorted(path.name for path in (shared / "speech/enroll").iterdir())

    def files(part, speaker):
        return sorted((shared / "speech" / part / speaker).iterdir())

    return [
        Person(name, files("enroll", speaker), files("test-same", speaker)[0])
        for name, speaker in zip(("ada", "Zoë [#+] 李", "cy"), speakers, strict=False)
    ]


@pytest.fixture(scope="session")
def enroll():
    def run(person, folder):
        result = streamid("enroll", person.name, *person.enrolment, "--models", folder)
        assert result.returncode == 0, result.stderr

    return run


@pytest.fixture(scope="session")
def _two_voices(people, enroll, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two") / "models"
    for person in people[:2]:
        enroll(person, folder)
    return folder


@pytest.fixture
def models(_two_voices, tmp_path):
    return shutil.copytree(_two_voices, tmp_path / "models")


@pytest.fixture
def configure(tmp_path):
    """Writes the config file that `listen` is started with."""
    path = tmp_path / "config.yaml"
    path.touch()

    def write(**sections):
        path.write_text(yaml.safe_dump(sections))
        return path

    return write


@pytest.fixture
def listen(models, configure, tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Listener("--models", models, "--config", tmp_path / "config.yaml", *arguments, **options))
        started[-1].logs("Listening to")
        return started[-1]

    yield start
    for listener in started:
        listener.process.kill()
        listener.wait()
        assert "Traceback" not in listener.log


@pytest.fixture(scope="session")
def exchange(_two_voices, tmp_path_factory):
    """One listener, with workers, for the tests of calls. They tell their own events by the call's id."""
    folder = tmp_path_factory.mktemp("exchange")
    models = shutil.copytree(_two_voices, folder / "models")
    listener = Exchange(models, folder / "config.yaml", free_port(), "--workers", 2)
    yield listener
    assert listener.stop() == 0
    assert "Traceback" not in listener.log


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def call(port):
    ssrcs = iter(range(0xA0001, 0xB0000))
    return lambda person: Call(port, pcmu(person.speech), next(ssrcs))
