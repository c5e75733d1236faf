"""The real server loses no accepted message when it is killed or overloaded."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import requests

from tests.fakes.discord import FakeDiscord
from tests.fakes.model import Pause, ScriptedToolCall
from tests.support.installation import build_discord_entry, build_model_entry
from tests.support.waiting import TIMEOUT_SECONDS, wait_until


@pytest.fixture
def discord(stopped_installation):
    with FakeDiscord() as server:
        stopped_installation.env["SUPERCHAT_DISCORD_API_URL"] = server.api_url
        yield server
        stopped_installation.close()


def get_agent_messages(installation):
    return [message for message in installation.get_messages() if message["role"] == "agent"]


def get_turn_messages(installation):
    return [message for message in installation.get_messages() if "turn" in message]


def filter_running(processes):
    return [
        process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    ]


def is_connected(installation):
    return [channel["ok"] for channel in installation.get("channels")["channels"]] == [True]


def test_twenty_messages_each_get_one_reply_after_a_kill(stopped_installation, model, discord):
    installation = stopped_installation
    installation.configure(agents=[build_model_entry(model)], channels=[build_discord_entry(discord)])
    installation.start()
    wait_until(lambda: is_connected(installation))
    model.on(" 0", ["started ", pause := Pause(), "and finished"])
    for index in range(10):
        installation.send(f"panel {index}")
        discord.simulate_message(f"discord {index}")
    wait_until(lambda: len(get_turn_messages(installation)) == 20 and model.active_stream_count == 2)

    installation.kill()
    pause.set()
    installation.start()

    wait_until(lambda: len(discord.get_texts()) >= 10 and len(get_agent_messages(installation)) >= 20)
    replies = get_agent_messages(installation)
    assert Counter(reply["replyTo"] for reply in replies) == {
        message["id"]: 1 for message in get_turn_messages(installation)
    }
    for via in ("panel", "discord"):
        assert [(reply["text"], reply.get("kind")) for reply in replies if reply["via"] == via] == [
            ("started and finished", "retry"),
            *((f"echo: {via} {index}", None) for index in range(1, 10)),
        ]
    assert discord.get_texts()[0].endswith("started and finished")
    assert discord.get_texts()[1:] == [f"echo: discord {index}" for index in range(1, 10)]


@pytest.mark.pi
def test_a_pi_turn_with_possible_side_effects_is_not_retried(
    stopped_installation, model, pi_entry, workspace
):
    installation = stopped_installation
    installation.configure(agents=[pi_entry | {"permissions": "full"}])
    installation.start()
    model.on("deploy", ScriptedToolCall("bash", command="echo $$ >> runs; sleep 300"))
    deploy_id, *queued_ids = [
        installation.send(text) for text in ("deploy", *(f"then {index}" for index in range(19)))
    ]
    pid_file = workspace / "runs"
    shell = psutil.Process(int(wait_until(lambda: pid_file.exists() and pid_file.read_text())))

    installation.kill()
    installation.start()

    installation.wait_for_reply(queued_ids[-1])
    notice, *replies = get_agent_messages(installation)
    assert (notice["replyTo"], notice["status"]) == (deploy_id, "failed")
    assert "may already have acted" in notice["text"]
    assert [(reply["replyTo"], reply["status"]) for reply in replies] == [
        (message_id, "done") for message_id in queued_ids
    ]
    assert len(pid_file.read_text().split()) == 1
    assert not shell.is_running() or shell.status() == psutil.STATUS_ZOMBIE
    assert "sleep 300" in str(model.requests[-1]["messages"])  # The later turns resume the same pi session.


@pytest.mark.pi
def test_an_approval_expires_at_a_restart_and_is_requested_again(
    stopped_installation, model, pi_entry, workspace
):
    installation = stopped_installation
    installation.configure(agents=[pi_entry])
    installation.start()
    (workspace / "build").mkdir()
    model.on("clean", *[ScriptedToolCall("bash", command="rm -r build")] * 2, "Removed.")
    message_id = installation.send("clean up")
    expired_number = installation.wait_for_approval()["approval"]["number"]

    installation.kill()
    installation.start()

    wait_until(lambda: installation.wait_for_approval()["approval"]["number"] != expired_number)
    response = installation.request("POST", "approvals", json={"number": expired_number, "answer": "allow"})
    assert "expired" in response.json()["error"]
    assert (workspace / "build").exists()
    installation.send(f"allow {installation.wait_for_approval()['approval']['number']}")
    assert installation.wait_for_reply(message_id)["text"] == "Removed."
    assert not (workspace / "build").exists()


@pytest.mark.pi
def test_sigterm_terminates_all_child_processes(stopped_installation, model, pi_entry, workspace):
    installation = stopped_installation
    installation.configure(agents=[pi_entry | {"permissions": "full"}])
    installation.start()
    model.on("wait", ScriptedToolCall("bash", command="touch started; sleep 300"))
    message_id = installation.send("wait")
    wait_until((workspace / "started").exists)
    children = psutil.Process(installation.server.pid).children(recursive=True)

    assert installation.stop() == 0

    assert len(children) >= 2
    assert filter_running(children) == []
    assert "interrupted" in installation.start().wait_for_reply(message_id)["text"]


def test_sigterm_to_a_dispatcher_terminates_agent_commands_and_prepare_commands(
    stopped_installation, model, acp_entry, workspace
):
    installation, marker_file = stopped_installation, stopped_installation.directory / "started"
    installation.configure(agents=[acp_entry | {"permissions": "full"}])
    # One child leaves its process group, and one ignores the signal.
    command = f"set -m; sleep 300 & trap '' TERM; echo >> {marker_file}; sleep 300"
    update_statement = f"chat.tickets.settings.update_work_settings(prepare_command={command!r})"
    installation.run("shell", "--command", f"import chat.tickets.settings; {update_statement}")
    installation.start("--no-dispatch")
    dispatcher = installation.spawn("run_dispatch")
    model.on("wait", ScriptedToolCall("bash", command=command))
    installation.send("wait")
    installation.send("start a new worker to look")
    wait_until(lambda: marker_file.exists() and marker_file.read_text() == "\n\n")
    children = psutil.Process(dispatcher.pid).children(recursive=True)

    dispatcher.terminate()

    assert dispatcher.wait(TIMEOUT_SECONDS) == 0
    assert len(children) >= 5
    assert filter_running(children) == []


SEND_MESSAGES_SCRIPT = """
from chat.inbound.actions import IncomingMessage, receive_message
from chat.stream.authors import Author
phone = Place.objects.create(key="test", type="test", name="phone", private=True)
for number in range(50):
    author = Author("ada", owner=True)
    receive_message(IncomingMessage(phone, author, f"@shared {number}", external_id=f"w{number}"))
"""


def test_three_processes_write_concurrently_while_a_reply_streams(stopped_installation, model, discord):
    installation = stopped_installation
    installation.configure(
        agents=[build_model_entry(model)], channels=[build_discord_entry(discord, private=True)]
    )
    installation.start("--no-bridges")
    installation.spawn("run_discord")
    wait_until(lambda: is_connected(installation))
    model.on("stream", ["word ", 0.02] * 5000)
    installation.send("stream")

    with ThreadPoolExecutor(10) as pool:
        futures = [pool.submit(installation.run, "shell", "--command", SEND_MESSAGES_SCRIPT)]
        wait_until(lambda: installation.get("health")["messages"] > 1)
        for index in range(50):
            futures += [
                pool.submit(installation.send, f"@shared {index}"),
                pool.submit(discord.simulate_message, f"@shared {index}"),
            ]
        for future in futures:
            future.result()

    wait_until(lambda: len(get_turn_messages(installation)) == 151)
    assert Counter(message["via"] for message in get_turn_messages(installation)) == {
        "panel": 51,
        "discord": 50,
        "test": 50,
    }
    assert [topic["messageCount"] for topic in installation.get("topics")["topics"]] == [150]
    assert "locked" not in installation.log


def test_sigterm_stops_a_server_that_is_still_receiving_requests(installation, model):
    def send_requests_until_exit():
        with requests.Session() as browser:
            while installation.server.poll() is None:
                with suppress(requests.RequestException):
                    browser.get(f"{installation.url}/sign-in/", timeout=1)

    model.on("hang", [Pause()])
    installation.send("hang")
    wait_until(lambda: model.active_stream_count)
    with ThreadPoolExecutor(6) as pool:
        for _ in range(6):
            pool.submit(send_requests_until_exit)
        try:
            assert installation.stop() == 0
        finally:
            installation.kill()
