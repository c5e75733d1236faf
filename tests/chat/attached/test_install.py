"""The `attach_pi` command, and authentication on the terminal socket."""

import json
import stat

import pytest
from django.core.management import CommandError, call_command
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from chat.agents.actions import save_agent
from chat.forms.agents import AgentForm
from chat.models import Agent
from chat.runtime.masking import get_masker
from superchat.models import ApiToken
from tests.support.installation import read_frames_until
from tests.support.waiting import TIMEOUT_SECONDS


@pytest.fixture
def pi_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "pi"))
    return tmp_path / "pi"


def test_installing_is_idempotent_keeps_the_token_private_and_can_be_undone(db, pi_directory, capsys):
    save_agent(Agent(name="first", type="pi"))
    call_command("attach_pi", url="https://chat.example.org/")
    settings = json.loads((pi_directory / "superchat.json").read_text())
    assert settings["url"] == "wss://chat.example.org/super-chat/attached"
    assert stat.S_IMODE((pi_directory / "superchat.json").stat().st_mode) == 0o600
    assert (pi_directory / "extensions" / "superchat.ts").exists()
    assert get_masker().mask(settings["token"]) == "[secret]"
    output = capsys.readouterr().out
    assert "keeps its own permissions" in output
    assert settings["token"] not in output
    assert Agent.objects.get(is_default=True).name == "first"

    call_command("attach_pi", default=True)
    assert json.loads((pi_directory / "superchat.json").read_text()) == settings
    assert ApiToken.objects.get() == ApiToken.find(settings["token"])
    assert Agent.objects.get(type="attached").is_default

    for _ in range(2):
        call_command("attach_pi", uninstall=True)
    assert [path for path in pi_directory.rglob("*") if path.is_file()] == []
    assert not ApiToken.objects.exists()
    assert Agent.objects.get().name == "first"


def test_the_form_warns_that_an_attached_agent_keeps_its_own_permissions(db):
    form = AgentForm.bind_partial(None, {"name": "desk", "type": "attached", "permissions": "read-only"})
    assert form.is_valid(), form.errors
    assert "keeps its own permissions" in form.get_warnings()[0]


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://ada:secret@127.0.0.1", "http://127.0.0.1:port"])
def test_a_bad_url_is_refused_before_anything_changes(db, pi_directory, url):
    with pytest.raises(CommandError, match="Give a URL"):
        call_command("attach_pi", url=url)
    assert not (pi_directory.exists() or Agent.objects.exists())


def test_only_a_valid_token_connects_and_uninstalling_closes_the_connection(
    pi_directory, stopped_installation
):
    installation = stopped_installation.start()
    installation.run("attach_pi", "--url", installation.url)
    settings = json.loads((pi_directory / "superchat.json").read_text())
    hello = json.dumps({"type": "hello", "agent": settings["agent"], "client": "c", "cwd": str(pi_directory)})
    installation.send("private words")

    def wait_for_close_code(socket):
        with pytest.raises(ConnectionClosed) as close_error:
            socket.recv(TIMEOUT_SECONDS)
        return close_error.value.rcvd.code

    for headers in ({}, {"Authorization": "Bearer wrong"}):
        with connect(settings["url"], additional_headers=headers) as unauthorized_socket:
            assert wait_for_close_code(unauthorized_socket) == 4401

    with connect(settings["url"], additional_headers={"Authorization": f"Bearer {settings['token']}"}) as pi:
        pi.send(hello)
        assert read_frames_until(pi, lambda frame: frame["type"] == "prompt")[-1]["body"] == "private words"
        installation.run("attach_pi", "--uninstall")
        assert wait_for_close_code(pi) == 4401
