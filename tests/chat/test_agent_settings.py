"""Deleting or changing an agent never passes its messages to another agent, or its key to another URL."""

from pathlib import Path

import pytest
from django.urls import reverse

from bridges.models import Channel
from chat.agents.config import build_driver_config
from chat.agents.driver import AgentError
from chat.agents.oneshot import request_completion
from chat.dispatch.actions import claim_turns
from chat.models import Agent, Turn
from chat.runtime.executors import run_in_database_thread
from chat.turns.actions import retry_turn, stop_turn
from superchat.importing.config_file import import_config
from tests.support.stream import get_notices, get_replies, get_turn_state, make_place, send_message

ROOT_AGENT = {"id": "root", "type": "pi", "permissions": "full", "default": True}
READER_AGENT = {"id": "reader", "type": "pi", "permissions": "read-only"}
ENDPOINT = {
    "id": "model",
    "type": "model",
    "model": "m",
    "baseUrl": "http://127.0.0.1:9/v1",
    "apiKey": "old-key",
}
CHANNEL = {"id": "d", "name": "Team room", "type": "discord", "channel": "1" * 18, "botToken": "t" * 60}

pytestmark = pytest.mark.django_db


def import_sections(**sections):
    return " ".join(import_config(sections, Path()))


def get_delete_url(name):
    return reverse("admin:chat_agent_delete", args=[Agent.objects.get(name=name).pk])


def get_api_key():
    return build_driver_config(Agent.objects.get(), "context", "holder").api_key


@pytest.mark.parametrize(
    ("sections", "expected_name"),
    [
        ({"topics": [{"name": "audit", "agent": "reader"}]}, "audit"),
        ({"channels": [CHANNEL | {"agent": "reader"}]}, "Team room"),
        ({"workers": {"agent": "reader"}}, "Work settings"),
        ({"agents": [READER_AGENT | {"default": True}]}, "default agent"),
    ],
)
def test_an_agent_in_use_is_not_deleted_and_the_page_lists_its_references(
    admin_client, sections, expected_name
):
    import_sections(agents=[ROOT_AGENT, READER_AGENT])
    import_sections(**sections)
    assert expected_name in admin_client.get(get_delete_url("reader")).context["protected"][0]
    admin_client.post(get_delete_url("reader"), {"post": "yes"})
    selection = {"action": "delete_selected", "_selected_action": Agent.objects.get(name="reader").pk}
    admin_client.post(reverse("admin:chat_agent_changelist"), selection | {"post": "yes"})
    assert Agent.objects.count() == 2
    assert not Channel.objects.filter(agent=None).exists()


def test_an_open_tickets_agent_is_not_deleted(admin_client):
    import_sections(agents=[ROOT_AGENT, READER_AGENT], workers={"agent": "reader"})
    send_message("start a new worker to audit the code")
    import_sections(workers={"agent": ""})
    assert "audit the code" in admin_client.get(get_delete_url("reader")).context["protected"][0]


def test_all_agents_can_be_deleted_together(admin_client):
    import_sections(agents=[ROOT_AGENT, READER_AGENT])
    selection = {"action": "delete_selected", "_selected_action": [agent.pk for agent in Agent.objects.all()]}
    admin_client.post(reverse("admin:chat_agent_changelist"), selection | {"post": "yes"})
    assert not Agent.objects.exists()


def test_a_deleted_agents_waiting_and_retried_messages_run_on_no_other_agent(admin_client):
    import_sections(agents=[ROOT_AGENT, READER_AGENT], topics=[{"name": "audit", "agent": "reader"}])
    stopped_message, waiting_message = (
        send_message("@audit remove the logs"),
        send_message("@audit remove the data"),
    )
    stop_turn(stopped_message.turns.get().pk)
    import_sections(topics=[{"name": "audit", "agent": ""}])
    admin_client.post(get_delete_url("reader"), {"post": "yes"})
    retry_turn(stopped_message.turns.get().pk)
    assert claim_turns("holder", ()) + claim_turns("holder", ()) == []
    for message in (stopped_message, waiting_message):
        assert "the agent reader, which has been deleted" in get_replies(message)[-1].text


def test_a_disabled_agents_messages_wait_until_it_is_enabled():
    topics = [{"name": "audit", "agent": "reader"}]
    import_sections(agents=[ROOT_AGENT, READER_AGENT | {"enabled": False}], topics=topics)
    phone_place = make_place(private=True)
    message = send_message("@audit look", phone_place)
    assert (claim_turns("holder", ()), get_turn_state(message)) == ([], Turn.State.NO_AGENT)
    assert ["reader is disabled" in notice for notice in get_notices()] == [True]
    import_sections(agents=[{"id": "reader", "enabled": True}])
    assert [job.agent.name for job in claim_turns("holder", ())] == ["reader"]


@pytest.mark.django_db(transaction=True)
async def test_a_disabled_agent_rejects_one_shot_calls(agent, model):
    await run_in_database_thread(import_sections, agents=[{"id": agent.name, "enabled": False}])
    with pytest.raises(AgentError, match="disabled"):
        await request_completion(await Agent.objects.with_secrets().aget(), "holder", "", "hello")
    assert model.requests == []


def test_first_run_sends_a_saved_key_to_no_other_url(admin_client):
    import_sections(agents=[ENDPOINT])
    values = {"choice": "model", "base_url": "http://127.0.0.2:9/v1", "model": "m"}
    assert admin_client.post(reverse("setup-agent"), values).status_code == 302
    assert get_api_key() == ""


def test_an_import_keeps_a_key_bound_to_its_base_url():
    import_sections(agents=[ENDPOINT])
    report = import_sections(agents=[{"id": "model", "baseUrl": "http://127.0.0.1:9/other"}])
    assert (get_api_key(), "was saved for http://127.0.0.1:9/v1" in report) == ("", True)
    import_sections(agents=[{"id": "model", "baseUrl": ENDPOINT["baseUrl"]}])
    assert get_api_key() == "old-key"
    import_sections(agents=[{"id": "model", "baseUrl": "http://127.0.0.1:9/other", "apiKey": "new-key"}])
    assert get_api_key() == "new-key"


def test_redoing_first_run_does_not_raise_an_agents_permissions(admin_client, tmp_path, monkeypatch):
    (tmp_path / "pi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    import_sections(agents=[READER_AGENT | {"id": "pi"}])
    assert admin_client.post(reverse("setup-agent"), {"choice": "pi"}).status_code == 302
    assert Agent.objects.get().permissions == "read-only"
