import sys
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from chat.models import Attachment, Secret
from superchat.importing.config_file import import_config
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import ScriptedFailure
from tests.fakes.wechat_bro import FakeWeChatBro
from tests.support.agents import find_processes
from tests.support.installation import build_discord_entry, build_model_entry
from tests.support.stream import send_message


@pytest.fixture
def run_doctor(transactional_db):
    """A function that runs `doctor`, and returns its FAULT lines and its full output."""

    def run_command(*flags, **config):
        if config:
            import_config(config, Path())
        output, has_failed = StringIO(), False
        try:
            call_command("doctor", *flags, stdout=output)
        except CommandError:
            has_failed = True
        errors = [line for line in output.getvalue().splitlines() if line.startswith("FAULT")]
        assert has_failed == bool(errors)
        return "\n".join(errors), output.getvalue()

    return run_command


@pytest.fixture
def discord(settings):
    with FakeDiscord() as fake:
        settings.DISCORD_API_URL = fake.api_url
        yield fake


def build_bro_entry(daemon):
    return {
        "id": "w",
        "type": "wechat",
        "channel": "filehelper",
        "wechatDaemon": daemon.settings["wechat_daemon"],
    }


def test_a_valid_configuration_passes_without_a_model_request(
    run_doctor, model, discord, acp_entry, get_acp_calls
):
    with FakeWeChatBro(uses_newer_protocol=False) as daemon:
        errors, output = run_doctor(
            agents=[build_model_entry(model), acp_entry],
            channels=[build_discord_entry(discord), build_bro_entry(daemon)],
        )
    assert not errors and not model.requests and not discord.get_posts()
    assert get_acp_calls("session/new")
    for line in ("acp: It starts", "lists scripted", "Main: It connects as", "w: It connects as"):
        assert line in output


def test_each_error_suggests_a_fix_and_leaks_no_secret(run_doctor, model, discord, workspace):
    model.model_list_response = ScriptedFailure(401, f"{model.api_key} is revoked")
    agents = [build_model_entry(model), {"id": "pi", "type": "pi", "command": ["no-such-program"]}]
    with FakeWeChatBro() as daemon:
        daemon.is_logged_in = False
        channels = [
            build_discord_entry(discord, botToken="wrong-token-1234"),
            build_bro_entry(daemon),
            {"id": "i", "type": "wechat", "transport": "ilink"},
        ]
        topics = [{"name": "web", "workspace": str(workspace)}]
        import_config({"agents": agents, "channels": channels, "topics": topics}, Path())
        workspace.rmdir()
        Secret.objects.create(ciphertext="from another key")
        Attachment.objects.create(message=send_message("look"), name="a.png", size=1, key="gone")
        errors, output = run_doctor()
    expected_fixes = ["Check the API key", "Check the agent's command", "Channel Main:", "Scan its QR code"]
    expected_fixes += ["run_wechat", "Make that directory", "Put back the key", "Copy them back"]
    assert [fix for fix in expected_fixes if fix not in errors] == []
    assert model.api_key not in output and "wrong-token" not in output


def test_an_unlisted_model_is_checked_with_a_prompt(run_doctor, model):
    model.model_list_response = ScriptedFailure(404)
    assert "answered a one-word question" in run_doctor(agents=[build_model_entry(model)])[1]
    model.on("one word", ScriptedFailure(404, "no such model"))
    assert "Check the base URL and model" in run_doctor()[0]


def test_an_agent_that_hangs_is_reported_and_killed(run_doctor, tmp_path):
    command = [sys.executable, "-S", "-c", f"import os, time; os.chdir({str(tmp_path)!r}); time.sleep(600)"]
    errors, _output = run_doctor("--timeout=0.5", agents=[{"id": "slow", "type": "pi", "command": command}])
    assert "did not answer within 0.5 seconds" in errors and not find_processes(tmp_path)


@pytest.mark.pi
def test_the_real_pi_is_started_and_its_model_checked(run_doctor, model, pi_entry):
    errors, output = run_doctor(agents=[pi_entry, pi_entry | {"id": "typo", "model": "nonesuch"}])
    assert "Agent pi: It starts." in output and not model.requests
    assert "Agent typo: It starts, but offers no model nonesuch" in errors


@pytest.mark.sqlite
def test_a_corrupt_database_is_reported_even_on_an_ascii_terminal(empty_installation):
    home = empty_installation.directory / "家"
    home.mkdir()
    (home / "superchat.sqlite3").write_bytes(b"damaged" * 1000)
    empty_installation.env |= {"SUPERCHAT_HOME": str(home), "PYTHONIOENCODING": "ascii"}
    result = empty_installation.run("doctor", check=False)
    assert result.returncode == 1 and "run restore" in result.stdout and "Traceback" not in result.stderr
