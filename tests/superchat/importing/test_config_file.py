import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from bridges.models import Channel
from chat.models import Agent, Topic, WorkSettings

pytestmark = pytest.mark.django_db

GPT_ENTRY = {"id": "gpt", "type": "model", "baseUrl": "http://127.0.0.1:9/v1/", "apiKey": "k", "model": "m"}
PI_ENTRY = {
    "id": "pi",
    "type": "pi",
    "command": ["pi"],
    "workspace": "project",
    "default": True,
    "env": {"PORT": 3000},
}
DISCORD_ENTRY = {
    "id": "d",
    "name": "设计",
    "type": "discord",
    "enabled": True,
    "channel": 123,
    "botToken": "t",
}
CONFIG = {
    "agents": [GPT_ENTRY, PI_ENTRY],
    "topics": [{"name": "web", "agent": "gpt"}],
    "channels": [DISCORD_ENTRY],
    "theme": "dark",
}


@pytest.fixture
def run_import(tmp_path, workspace):
    def import_file(config):
        path = tmp_path / "config.json"
        path.write_bytes(config if isinstance(config, bytes) else json.dumps(config).encode())
        call_command("import_config", path, stdout=(output := StringIO()))
        return output.getvalue()

    return import_file


def test_import_creates_and_then_updates_by_id(run_import, workspace):
    output = run_import(CONFIG)
    assert Channel.objects.get().pairing_code in output
    assert "Not used: theme." in output
    run_import(
        {
            "agents": [{"id": "gpt", "model": "newer"}, {"id": "pi", "permissions": "full"}],
            "topics": [{"name": "WEB"}],
        }
    )
    pi, gpt = Agent.objects.all()
    assert (gpt.model, gpt.base_url, gpt.saved_api_key.decrypt()) == ("newer", "http://127.0.0.1:9/v1", "k")
    assert (pi.is_default, pi.workspace, pi.saved_env.decrypt()) == (True, str(workspace), {"PORT": "3000"})
    assert (pi.permissions, pi.command, Topic.objects.get().agent) == ("full", ["pi"], gpt)


def test_import_sets_the_orchestrator_and_the_worker_limit(run_import):
    run_import(
        {
            "agents": [GPT_ENTRY, PI_ENTRY],
            "orchestrator": {"agent": "gpt", "model": "m"},
            "workers": {"max": 5},
        }
    )
    settings = WorkSettings.load()
    assert (settings.orchestrator.name, settings.orchestrator_model, settings.max_workers) == ("gpt", "m", 5)
    run_import({"orchestrator": None})
    settings = WorkSettings.load()
    assert (settings.orchestrator, settings.orchestrator_model, settings.max_workers) == (None, "", 5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_trailing_commas_and_common_encodings_are_accepted(run_import, encoding):
    text = (
        json.dumps(CONFIG, ensure_ascii=False, indent=2)
        .replace("\n", " // a note\r\n")
        .replace('"dark"', '"dark",')
    )
    run_import(text.encode(encoding))
    assert (Channel.objects.get().name, Agent.objects.get(name="gpt").base_url) == (
        "设计",
        "http://127.0.0.1:9/v1",
    )


@pytest.mark.parametrize(
    ("config", "expected_error"),
    [
        (CONFIG | {"channels": [DISCORD_ENTRY | {"type": "irc"}]}, r"channels #1 \(d\): .*type"),
        (
            CONFIG | {"topics": [{"name": "web", "agent": "nobody"}]},
            r"topics #1 \(web\): agent: There is no agent",
        ),
        (
            {"agents": [GPT_ENTRY, PI_ENTRY | {"permissions": "some"}]},
            r"#2 \(pi\): permissions: .*read-only, ask",
        ),
        ({"agents": [GPT_ENTRY | {"baseURL": "x"}]}, "Did you mean baseUrl"),
        ({"agents": [GPT_ENTRY | {"default": "false"}]}, "default must be true or false"),
        ({"agents": [GPT_ENTRY, GPT_ENTRY]}, "same id"),
        ({"agents": ["gpt"]}, "must be an object with id"),
        ({"agents": GPT_ENTRY}, "must be a list"),
        ({"agent": [GPT_ENTRY]}, "no agents, topics or channels"),
        ([GPT_ENTRY], "one object"),
        (b" \r\n", "It is empty"),
        (b'{"agents": [\n{"id" "x"}]}', "not valid JSON: line 2"),
        (b'{"agents": [], "agents": []}', "Duplicate key"),
        ('{"topics": [{"name": "设计"}]}'.encode("gbk"), "Save it as UTF-8"),
    ],
)
def test_an_invalid_file_reports_the_error_and_imports_nothing(run_import, config, expected_error):
    with pytest.raises(CommandError, match=expected_error):
        run_import(config)
    assert (Agent.objects.count(), Topic.objects.count(), Channel.objects.count()) == (0, 0, 0)


PI_SETTINGS = """// Saved by hand.
{
  "packages": ["npm:@lalalic/channel"], /* and others */ "defaultModel": "m",
  "channels": [
    {"id": 1, "name": "Main", "type": "discord", "enabled": true, "channel": 1234567890123456789,
     "botToken": "t", "default": true, "x-why": "for the team"},
  ],
}"""


def import_project(project, text=PI_SETTINGS):
    (project / ".pi").mkdir(parents=True, exist_ok=True)
    (project / ".pi" / "settings.json").write_text(text)
    call_command("import_config", project / ".pi" / "settings.json", stdout=(output := StringIO()))
    return output.getvalue()


def test_a_pi_project_creates_one_agent_and_binds_its_channels_to_it(run_import, workspace):
    run_import({"agents": [GPT_ENTRY]})
    import_project(workspace)
    output = import_project(workspace)
    channel = Channel.objects.get(public_id="1")
    assert channel.options["channel"] == "1234567890123456789"
    assert channel.agent == Agent.objects.get(type="pi", workspace=str(workspace), permissions="ask")
    assert channel.pairing_code in output and "@lalalic/channel is still installed" in output
    assert "Not used: x-why." in output
    import_project(
        workspace / "other", PI_SETTINGS.replace('"id": 1', '"id": 2').replace("1234567890123456789", "456")
    )
    assert Channel.objects.get(public_id="2").agent.name == "pi-other"


def test_an_invalid_channel_is_reported_once_and_rolls_back_the_agent(workspace):
    with pytest.raises(CommandError, match=r"json: channels #1 \(1\): type: "):
        import_project(workspace, PI_SETTINGS.replace("discord", "irc"))
    assert not Agent.objects.exists()
