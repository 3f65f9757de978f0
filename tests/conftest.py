import pytest
from rigs import SHARED, streamid, unavailable


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """A daemon makes its token here, rather than in the home of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "speech").is_dir():
        unavailable("needs the real speech in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def models48(shared, tmp_path_factory):
    """A models folder with the 48 voices of speech/enroll. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("voices") / "models"
    result = streamid("enroll", "--from-dir", shared / "speech/enroll", "--models", folder)
    assert result.returncode == 0, result.stderr
    return folder
