"""No message is lost or duplicated when a process, a machine or a database server fails."""

import json
import signal

import psutil
import psycopg
import pytest

from tests.fakes.model import Pause, ScriptedToolCall
from tests.machines.cluster import WEB_ONLY_FLAGS, is_connected
from tests.support.installation import build_discord_entry, build_model_entry, read_frames_until
from tests.support.tcp_proxy import TcpProxy
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.postgresql, pytest.mark.timeout(300)]


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_a_running_turn_and_an_open_socket_survive_a_postgresql_restart(cluster, model, discord, stop_signal):
    a = cluster.create_first_machine(
        agents=[build_model_entry(model)], channels=[build_discord_entry(discord)]
    ).start()
    wait_until(lambda: is_connected(a))
    model.on("slow", ["begun ", pause := Pause(), "and ended"])
    with a.socket() as socket:
        message_id = a.send("slow")
        read_frames_until(socket, lambda frame: frame["type"] == "delta")
        cluster.postgresql.stop(stop_signal)
        pause.set()
        discord.simulate_message("meanwhile")
        response = a.request("POST", "chat", json={"text": "refused"})
        assert (response.status_code, "error" in response.json()) == (503, True)
        wait_until(lambda: "Cannot read the database" in a.log)
        cluster.postgresql.start()
        reply = read_frames_until(
            socket, lambda frame: frame.get("message", {}).get("replyTo") == message_id
        )[-1]["message"]
    assert (reply["text"], reply.get("kind")) == ("begun and ended", None)
    assert wait_until(discord.get_texts) == ["echo: meanwhile"]
    assert sorted(model.prompts) == ["meanwhile", "slow"]
    assert a.wait_for_reply(a.send("after"))["text"] == "echo: after"


class CommitDisconnectProxy(TcpProxy):
    """Drops the connection at each action's COMMIT: every third before the server gets it, the rest after."""

    def __init__(self, port):
        super().__init__(port)
        self.is_enabled, self.disconnect_count = False, 0
        self._relays_in_action, self._committing_relays = set(), set()

    def should_forward(self, relay, data):
        if self.is_enabled and b"INSERT INTO chat_commitrecord" in data:
            self._relays_in_action.add(relay)
        elif relay in self._committing_relays:
            raise ConnectionError
        elif relay in self._relays_in_action and b"COMMIT" in data:
            self.disconnect_count += 1
            if self.disconnect_count % 3 == 0:
                raise ConnectionError
            self._committing_relays.add(relay)
        return True


def test_an_action_is_applied_exactly_once_when_its_commit_response_is_lost(
    cluster, model, discord, acp_entry
):
    a = cluster.create_first_machine(agents=[acp_entry], channels=[build_discord_entry(discord)])
    model.on("count", ScriptedToolCall("bash", command="echo x >> runs"), "Counted")
    with CommitDisconnectProxy(port := cluster.postgresql.port) as proxy:
        url = a.env["SUPERCHAT_DATABASE_URL"]
        a.start(*WEB_ONLY_FLAGS)
        proxied_machine = cluster.add_machine(
            "b", SUPERCHAT_DATABASE_URL=url.replace(f":{port}/", f":{proxy.port}/")
        )
        proxied_machine.start()
        wait_until(lambda: is_connected(a))
        proxy.is_enabled = True
        discord.simulate_message("count")
        discord.simulate_message(f"allow {a.wait_for_approval()['approval']['number']}")
        wait_until(lambda: discord.get_texts()[-1:] == ["Counted"])
        wait_until(lambda: not a.query("SELECT 1 FROM chat_delivery WHERE state = 'pending'"))
        proxied_machine.close()
    assert proxy.disconnect_count > 10
    assert discord.get_texts().count("Counted") == 1
    assert a.query("SELECT state, epoch, step_count FROM chat_turn") == [("done", 1, 1)]
    assert a.query("SELECT count(*) FROM chat_message WHERE role = 'user'") == [(2,)]
    assert (cluster.directory / "project/runs").read_text() == "x\n"


def test_failover_from_a_suspended_machine_causes_no_duplicates_when_it_resumes(cluster, model, discord):
    a = cluster.create_first_machine(
        agents=[build_model_entry(model)], channels=[build_discord_entry(discord)]
    ).start()
    wait_until(lambda: is_connected(a))
    model.on("slow", [pause := Pause(), "at last"])
    discord.simulate_message("slow")
    wait_until(lambda: model.active_stream_count)
    b = cluster.add_machine("b").start()
    a.server.send_signal(signal.SIGSTOP)
    try:
        discord.simulate_message("next")
        pause.set()
        wait_until(lambda: discord.get_texts()[-1:] == ["echo: next"], 90)
    finally:
        a.server.send_signal(signal.SIGCONT)
    wait_until(
        lambda: a.log.count("heartbeat expired") == 2
    )  # The dispatcher's lease and the channels' lease.
    b.stop()
    discord.simulate_message("last")
    wait_until(lambda: discord.get_texts()[-1:] == ["echo: last"])
    replies = [message["text"] for message in a.get_messages() if message["role"] == "agent"]
    assert replies == ["at last", "echo: next", "echo: last"]
    assert [text.rpartition("\n")[2] for text in discord.get_texts()] == replies


def test_a_crashed_machines_turn_is_reported_and_its_orphan_process_is_killed_at_restart(
    cluster, model, acp_entry
):
    a, b = (
        cluster.create_first_machine(agents=[acp_entry | {"permissions": "full"}]).start(*WEB_ONLY_FLAGS),
        cluster.add_machine("b"),
    )
    dispatcher_b = cluster.start_dispatcher(b)
    model.on("deploy", ScriptedToolCall("bash", command="echo $$ >> runs; exec sleep 300"))
    message_id, pid_file = a.send("deploy"), cluster.directory / "project/runs"
    shell_process = psutil.Process(int(wait_until(lambda: pid_file.exists() and pid_file.read_text())))
    cluster.start_dispatcher(a)
    dispatcher_b.kill()
    assert "interrupted" in wait_until(lambda: a.get_replies(message_id), 60)[0]["text"]
    assert shell_process.is_running()

    cluster.start_dispatcher(b)
    wait_until(lambda: not shell_process.is_running() or shell_process.status() == psutil.STATUS_ZOMBIE)
    assert a.wait_for_reply(a.send("hello"))["text"] == "echo: hello"
    assert len(pid_file.read_text().split()) == 1


def test_shutdown_does_not_wait_for_postgresql_and_the_next_start_recovers(cluster, model, acp_entry):
    a = cluster.create_first_machine(agents=[acp_entry | {"permissions": "full"}]).start()
    model.on("deploy", ScriptedToolCall("bash", command="echo $$ >> runs; exec sleep 300"))
    message_id, pid_file = a.send("deploy"), cluster.directory / "project/runs"
    shell_process = psutil.Process(int(wait_until(lambda: pid_file.exists() and pid_file.read_text())))
    cluster.postgresql.stop()
    a.stop()
    assert "Exiting without a clean shutdown" in a.log
    cluster.postgresql.start()
    assert "interrupted" in a.start().wait_for_reply(message_id)["text"]
    wait_until(lambda: not shell_process.is_running() or shell_process.status() == psutil.STATUS_ZOMBIE)


def test_an_external_table_lock_is_reported_and_loses_no_message(cluster, model, discord):
    a = cluster.create_first_machine(
        agents=[build_model_entry(model)], channels=[build_discord_entry(discord)]
    ).start()
    wait_until(lambda: is_connected(a))
    model.on("slow", [pause := Pause(), "at last"])
    message_id = a.send("slow")
    wait_until(lambda: model.active_stream_count)
    with a.socket() as socket, psycopg.connect(a.env["SUPERCHAT_DATABASE_URL"]) as locking_connection:
        locking_connection.execute("LOCK TABLE chat_counter IN EXCLUSIVE MODE")
        pause.set()
        discord.simulate_message("meanwhile")
        wait_until(lambda: "will try again" in a.log, 120)
        for _ in range(10):  # The test would time out if each send waited for the full lock timeout.
            socket.send(json.dumps({"type": "send", "text": "refused"}))
            error_frame = read_frames_until(socket, lambda frame: frame["type"] in ("accepted", "error"))[-1]
            assert ("is locked" in error_frame["error"], error_frame["retry"]) == (True, True)
        assert len(a.get_messages()) == 1  # Reading still works.
    assert a.wait_for_reply(message_id)["text"] == "at last"
    assert wait_until(discord.get_texts) == ["echo: meanwhile"]
    assert sorted(model.prompts) == ["meanwhile", "slow"]
