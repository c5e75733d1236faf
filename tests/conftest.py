import asyncio

import pytest
from filelock import FileLock

from chat.agents.actions import save_agent
from chat.models import Agent
from chat.runtime.executors import run_in_database_thread
from chat.runtime.supervisor import cancel_tasks
from chat.services import run_dispatch_services
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import FakeModel
from tests.support.installation import Installation, build_model_entry

pytest_plugins = [
    "tests.support.selection",
    "tests.support.real_pi",
    "tests.support.real_dsh",
    "tests.support.scripted_acp",
]


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Skip dropping the test database: long-lived threads stay connected, and its directory is temporary."""
    return True


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def discord():
    with FakeDiscord() as server:
        yield server


@pytest.fixture
async def agent(transactional_db, model):
    """The default agent, which uses the fake model."""
    agent = Agent(name="scripted", type="model", base_url=model.base_url, model=model.name)
    await run_in_database_thread(save_agent, agent, model.api_key)
    return agent


@pytest.fixture
async def dispatcher(transactional_db):
    """The real dispatch service, on the test's own event loop."""
    task = asyncio.create_task(run_dispatch_services())
    yield task
    if task.done() and not task.cancelled():
        task.result()
    await cancel_tasks([task])


@pytest.fixture
def turn_dispatcher(transactional_db, request, monkeypatch):
    """The dispatcher without background services, whose catalog refresh would start each agent again."""
    monkeypatch.setattr("chat.services.BACKGROUND_SERVICES", ())
    return request.getfixturevalue("dispatcher")


@pytest.fixture(scope="session")
def prepared_home(tmp_path_factory, worker_id):
    """A migrated home directory with an owner and an API token, created once and copied for each test."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory if worker_id == "master" else base_directory.parent) / "prepared"
    with FileLock(f"{directory}.lock"):
        if not directory.exists():
            directory.mkdir()
            (installation := Installation(directory)).add_owner()
            installation.query("DELETE FROM chat_machine")  # Each copy registers as a new machine.
    return directory / "home"


@pytest.fixture
def empty_installation(tmp_path):
    """An installation that has run no command and has no home directory yet."""
    installation = Installation(tmp_path)
    yield installation
    installation.close()


@pytest.fixture
def stopped_installation(tmp_path, prepared_home):
    """A stopped installation with an owner and an API token, but no agent."""
    installation = Installation(tmp_path, copy_of=prepared_home)
    yield installation
    installation.close()


@pytest.fixture
def installation(model, stopped_installation):
    """An installation that runs `serve`, with an agent that uses the fake model."""
    stopped_installation.configure(agents=[build_model_entry(model)])
    return stopped_installation.start()
