import logging
from dataclasses import replace

import pytest
from django.test import Client

from bridges.delivery import retries
from bridges.platforms.discord import limits
from bridges.registry import SPECS
from tests.support.service_harness import ServiceHarness

SPEEDUP_FACTOR = 100


@pytest.fixture
def harness(transactional_db, settings, model, monkeypatch, caplog):
    """A ServiceHarness with no service started, and with delays divided by `SPEEDUP_FACTOR`."""
    for name in ("INITIAL_RETRY_SECONDS", "MAX_RETRY_SECONDS"):
        monkeypatch.setattr(retries, name, getattr(retries, name) / SPEEDUP_FACTOR)
    monkeypatch.setattr(limits, "MAX_REQUESTS_PER_SECOND", limits.MAX_REQUESTS_PER_SECOND * SPEEDUP_FACTOR)
    for name, spec in SPECS.items():
        monkeypatch.setitem(SPECS, name, replace(spec, pause_seconds=spec.pause_seconds / SPEEDUP_FACTOR))
    with ServiceHarness(settings, model) as harness:
        yield harness
    own_records = [record for record in caplog.get_records("call") if not record.name.startswith("aiohttp")]
    assert [record.getMessage() for record in own_records if record.levelno >= logging.ERROR] == []


@pytest.fixture
def dispatch_harness(harness):
    """`harness`, with the dispatch service running."""
    harness.start("dispatch")
    return harness


@pytest.fixture
def owner_client(transactional_db, django_user_model):
    client = Client(headers={"host": "localhost"})
    client.force_login(django_user_model.objects.create_superuser("ada"))
    return client
