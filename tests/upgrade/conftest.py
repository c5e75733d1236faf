"""Builds each release's data once for a test run, and gives each test a fresh copy of it."""

import json
import os
import shutil
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.installation import Installation
from tests.support.real_backends import POSTGRESQL_URL_VARIABLE
from tests.upgrade.scenario import REPOSITORY_NAME, build_data
from tests.upgrade.services import Services

pytest.register_assert_rewrite("tests.upgrade.checks")

RELEASE_LINES = Path(__file__).with_name("releases.txt").read_text().splitlines()
VERSIONS = [line.split()[0] for line in RELEASE_LINES if line[:1].isdigit()]


def pytest_collection_modifyitems(items):
    """Run these tests first, so that xdist assigns them to one worker and none waits for their lock."""
    items.sort(key=lambda item: not item.path.is_relative_to(Path(__file__).parent))


@dataclass
class Release:
    """The data of a released version. `installation` runs the current code on it, and is not started yet."""

    installation: Installation
    services: Services
    expected: dict

    @property
    def repository(self):
        return self.installation.directory / REPOSITORY_NAME


@pytest.fixture(params=VERSIONS)
def load_release(request, tmp_path_factory, worker_id):
    """A home stores absolute paths and ports, so each copy is at the original path, under a lock."""
    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory if worker_id == "master" else base_directory.parent

    def load(use_postgresql=POSTGRESQL_URL_VARIABLE in os.environ):
        root = shared_directory / f"release-{request.param}-{'postgresql' if use_postgresql else 'sqlite'}"
        directory, snapshot, record_path = root / "live", root / "snapshot", root / "record.json"
        cleanup.enter_context(FileLock(f"{root}.lock"))
        if not record_path.exists():
            assert not root.exists(), (
                f"Superchat {request.param} failed to build its data in an earlier test."
            )
            record = _build_snapshot(request.param, directory, snapshot, use_postgresql)
            record_path.write_text(json.dumps(record))
        record = json.loads(record_path.read_text())
        shutil.rmtree(directory)
        services = cleanup.enter_context(Services(record["services"]))
        installation = cleanup.enter_context(closing(_copy_installation(snapshot, directory, use_postgresql)))
        installation.token = record["expected"]["token"]
        services.connect(installation)
        return Release(installation, services, record["expected"])

    with ExitStack() as cleanup:
        yield load


def _build_snapshot(version, directory, snapshot, use_postgresql):
    directory.mkdir(parents=True)
    with (
        Services() as services,
        closing(Installation(directory, own_database=use_postgresql)) as installation,
    ):
        expected = build_data(installation, services, version)
        _copy_installation(directory, snapshot, use_postgresql)
        return {"expected": expected, "services": services.get_state()}


def _copy_installation(source, target, use_postgresql):
    shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("home", "log"))
    return Installation(target, copy_of=source / "home", own_database=use_postgresql)
