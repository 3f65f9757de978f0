"""A wheel and a git URL each install into a new environment, and run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from rigs import require

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# Dependencies come from the running environment, which saves downloading them. These stand in for what it has to spare.
EXTRAS = ("matplotlib", "dask", "distributed", "sklearn", "librosa", "psutil")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it stands, committed to a repository of its own."""
    require("git")
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "streamid", folder / "streamid", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "config.yaml", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_plain_install_runs_the_demo_and_uses_the_users_folders(repository, tmp_path, kind):
    venv.create(environment := tmp_path / "venv")
    site = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (site / "no_extras.pth").write_text(f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))")
    source = f"git+{repository.as_uri()}"
    if kind == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, repository)  # by way of an sdist
        (source,) = tmp_path.glob("*.whl")
    options = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(environment / "bin/python", "-m", "pip", "install", *options, source)

    (home := tmp_path / "home").mkdir()
    user = {"env": {"PATH": os.environ["PATH"], "HOME": str(home)}, "cwd": home}
    ask = "import streamid.config as c; print(c.__file__, c.default_config_file(), c.Config().models_folder, sep='\\n')"
    package, config, models = map(Path, run(environment / "bin/python", "-c", ask, **user).splitlines())
    assert package.is_relative_to(site) and config.is_relative_to(home) and models.is_relative_to(home)

    command = environment / "bin/streamid"
    events = [json.loads(line) for line in run(command, "demo", "--json", "--fast", **user).splitlines()]
    assert events[-1]["event"] == "end" and len({event.get("speaker") for event in events} - {None}) == 4
    assert not models.exists()

    voice = site / "streamid/data/demo/voices/Cori.opus"
    run(command, "enroll", "Cori", voice, **user)
    assert list(models.rglob("speaker.json"))
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text("models: elsewhere")
    assert json.loads(run(command, "speakers", "--json", **user)) == []


def test_a_plain_install_depends_on_no_extra():
    dependencies = PROJECT["dependencies"]
    assert not {Requirement(line).name.replace("-", "_") for line in dependencies} & {*EXTRAS, "scikit_learn"}


def test_the_licence_covers_the_shipped_data():
    assert {"MIT", "CC-BY-4.0"} <= set(PROJECT["license"].split(" AND "))
