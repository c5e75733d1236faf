"""Choosing a coding agent at first run and in the admin."""

import pytest
from django.urls import reverse

from chat.models import Agent, Turn, WorkSettings


@pytest.fixture
def add_to_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda *names: [(tmp_path / name).touch(0o755) for name in names]


def test_first_run_offers_every_preset_on_path_and_describes_what_needs_no_approval(
    admin_client, add_to_path
):
    add_to_path("dsh", "claude-agent-acp", "opencode")
    page = admin_client.get(reverse("setup-agent"))
    assert [choice.name for choice in page.context["form"].installed_agents] == ["dsh", "claude", "opencode"]
    assert "runs commands in its sandbox without asking" in page.text

    assert admin_client.post(reverse("setup-agent"), {"choice": "codex"}).status_code == 200
    assert admin_client.post(reverse("setup-agent"), {"choice": "dsh"}).status_code == 302
    agent = Agent.objects.get()
    assert (agent.type, agent.preset, agent.permissions) == ("acp", "dsh", "workspace")


@pytest.mark.parametrize(
    ("checkbox_fields", "state"), [({"orchestrator": "on"}, "assessing"), ({}, "waiting")]
)
def test_first_run_offers_the_chosen_agent_as_orchestrator(admin_client, checkbox_fields, state):
    admin_client.post(reverse("setup-agent"), {"choice": "llama.cpp", **checkbox_fields})
    assert WorkSettings.load().orchestrator == (Agent.objects.get() if checkbox_fields else None)
    assert Turn.objects.get().state == state


def test_the_admin_warns_about_a_permission_level_that_the_agent_cannot_enforce(admin_client):
    values = {"name": "codex", "type": "acp", "command": "codex-acp", "permissions": "read-only"}
    page = admin_client.post(reverse("admin:chat_agent_add"), values, follow=True)
    assert "Codex cannot keep wholly to “read-only”" in page.text
    assert Agent.objects.get().command == ["codex-acp"]
