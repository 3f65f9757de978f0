import shutil

import pytest
from voice_rig import enrol

from streamid import Identifier
from streamid.config import Config


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return enrol(tmp_path_factory.mktemp("template"), ("Cori", "John"), seconds=8).config.models_folder


@pytest.fixture
def folder(template, tmp_path):
    return shutil.copytree(template, tmp_path / "models")


@pytest.fixture
def identifier(folder):
    return Identifier(folder, Config())
