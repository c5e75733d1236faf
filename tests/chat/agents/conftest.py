import pytest

from tests.support.agents import configure_agent
from tests.support.installation import build_model_entry


@pytest.fixture
def driver_entry(request, driver, model):
    return build_model_entry(model) if driver == "model" else request.getfixturevalue(f"{driver}_entry")


@pytest.fixture
async def configured_entry(turn_dispatcher, driver_entry, monkeypatch):
    """Configure the driver's agent as the default, with the dispatch service running."""
    monkeypatch.setattr("chat.agents.model.driver.RETRY_DELAYS_SECONDS", (0, 0, 0))
    await configure_agent(driver_entry)
    return driver_entry
