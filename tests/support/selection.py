"""Deselects the tests that need more than PyPI packages, unless `--all` is passed, and reports that."""

import os

import pytest

from tests.support.real_backends import POSTGRESQL_URL_VARIABLE

OPTIONAL_MARKERS = {
    "pi": "the real pi",
    "dsh": "the real DSH",
    "browser": "Chromium",
    "nginx": "nginx",
    "gettext": "GNU gettext",
}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Also run the tests that need more than PyPI.")
    parser.addoption("--postgresql", action="store_true", help="For scripts/test, which starts the servers.")


def pytest_configure(config):
    if config.getoption("--postgresql") and POSTGRESQL_URL_VARIABLE not in os.environ:
        raise pytest.UsageError("Pass --postgresql to scripts/test, which starts the servers.")


def pytest_collection_modifyitems(config, items):
    excluded_markers = ["sqlite" if POSTGRESQL_URL_VARIABLE in os.environ else "postgresql"]
    if not config.getoption("--all"):
        excluded_markers += OPTIONAL_MARKERS
    deselected_items = [item for item in items if any(map(item.get_closest_marker, excluded_markers))]
    config.hook.pytest_deselected(items=deselected_items)
    items[:] = [item for item in items if item not in deselected_items]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--all"):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped under --all: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--all"):
        requirements = " or ".join(OPTIONAL_MARKERS.values())
        terminalreporter.write_line(
            f"Left out: the tests that need {requirements}. `scripts/test --all` runs them."
        )
    if POSTGRESQL_URL_VARIABLE not in os.environ:
        terminalreporter.write_line(
            "This ran on SQLite. `scripts/test --postgresql` runs on PostgreSQL and Redis."
        )
