"""Migration from SQLite to PostgreSQL as in docs/machines.md, and back to SQLite through a backup."""

import json
from contextlib import closing

import pytest

from tests.fakes.model import Pause, ScriptedToolCall
from tests.machines.cluster import is_connected
from tests.support.installation import Installation, build_discord_entry
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.postgresql, pytest.mark.timeout(300)]


def download_file(machine, message):
    return machine.request("GET", "files/" + message["files"][0]["url"].rpartition("/")[2]).content


def test_move_database_preserves_all_data_and_a_backup_restores_to_sqlite(cluster, model, discord, acp_entry):
    a = cluster.add_machine("a", **dict.fromkeys(cluster.env.keys() - {"SUPERCHAT_DISCORD_API_URL"}, ""))
    a.add_owner()
    a.configure(agents=[acp_entry], channels=[build_discord_entry(discord)])
    a.start()
    wait_until(lambda: is_connected(a))
    body = {
        "data": {"json": json.dumps({"text": "@设计 首页 café 🙂"})},
        "files": {"files": ("a.txt", b"kept")},
    }
    first_message = a.request("POST", "chat", **body).json()["message"]
    a.wait_for_reply(first_message["id"])
    model.on("ask", ScriptedToolCall("bash", command="true"), "Ran")
    message_id = a.send("ask")
    a.post(
        "approvals", number=(approval_number := a.wait_for_approval()["approval"]["number"]), answer="allow"
    )
    a.wait_for_reply(message_id)
    assert "Set SUPERCHAT_DATABASE_URL" in a.run("move_database", check=False).stderr
    a.stop()
    a.start("--no-dispatch")
    discord.simulate_message("queued")
    original_messages = wait_until(
        lambda: (messages := a.get_messages())[-1]["text"] == "queued" and messages
    )
    topics = a.get("topics")

    a.env |= cluster.env | {"SUPERCHAT_SECRET_KEY": ""}
    assert "Stop it first" in a.run("move_database", check=False).stderr
    a.stop()
    assert "Run move_database" in a.run("serve", check=False).stderr
    assert "Messages: 6." in a.run("move_database").stdout
    [sqlite_backup] = a.home.glob("backups/moved-*.sqlite3")
    assert "Use an empty one" in a.run("move_database", sqlite_backup, check=False).stderr

    b = cluster.add_machine("b", SUPERCHAT_SECRET_KEY=(a.home / "secret.key").read_text())
    b.start("--no-dispatch")
    assert (b.get_messages(), b.get("topics"), download_file(b, first_message)) == (
        original_messages,
        topics,
        b"kept",
    )
    for query in ("首页", "CAFE", "🙂"):
        assert first_message["id"] in [message["id"] for message in b.get("search", q=query)["messages"]]
    cluster.start_dispatcher(b)
    wait_until(lambda: any("waits for the machine a" in text for text in discord.get_texts()))
    dispatcher_a = cluster.start_dispatcher(a)
    wait_until(lambda: "echo: queued" in discord.get_texts())
    model.on("once more", ScriptedToolCall("bash", command="true"))
    message_id = b.send("once more")
    assert b.wait_for_approval()["approval"]["number"] > approval_number
    b.post("chat/cancel")
    b.wait_for_reply(message_id)
    dispatcher_a.terminate()

    b.run("backup", archive := cluster.directory / "backup.tar.gz")
    (cluster.directory / "single").mkdir()
    with closing(Installation(cluster.directory / "single", own_database=False)) as standalone:
        standalone.run("restore", archive)
        standalone.start("--no-bridges")
        assert [message["id"] for message in standalone.get_messages()] == [
            message["id"] for message in b.get_messages()
        ]
        assert download_file(standalone, first_message) == b"kept"
        assert standalone.get("search", q="首页")["messages"]
        # The backup is from b, and the agent's history is on a.
        reply = standalone.wait_for_reply(standalone.send("the key works"))
        assert reply["text"].endswith("only the latest messages.)\n\necho: the key works")


def test_a_restore_requires_all_machines_stopped_and_backs_up_the_replaced_data(cluster, model, acp_entry):
    a, b = cluster.create_first_machine(agents=[acp_entry]).start(), cluster.add_machine("b")
    b.run("api_token", "known")
    body = {"data": {"json": json.dumps({"text": "early"})}, "files": {"files": ("a.txt", b"kept")}}
    early_message = a.request("POST", "chat", **body).json()["message"]
    a.wait_for_reply(early_message["id"])
    model.on("slow", [pause := Pause(), "done"])
    slow_message_id = a.send("slow")
    a.run("backup", archive := cluster.directory / "backup.tar.gz")
    pause.set()
    late_reply = a.wait_for_reply(a.send("late"))
    assert "Stop it on every machine" in b.run("restore", archive, check=False).stderr
    a.stop()
    wait_until(lambda: not a.query("SELECT 1 FROM pg_stat_activity WHERE application_name ^@ 'superchat'"))
    for path in cluster.storage.iterdir():
        path.unlink()

    assert "Not resumed: 1 turns" in a.run("restore", archive).stdout
    a.start()
    assert late_reply["id"] not in [message["id"] for message in a.get_messages()]
    assert (download_file(a, early_message), "Restored" in a.wait_for_reply(slow_message_id)["text"]) == (
        b"kept",
        True,
    )
    assert a.wait_for_reply(a.send("new"))["seq"] > late_reply["seq"]
    a.stop()

    a.run("restore", next(a.home.glob("backups/replaced-*/superchat.sqlite3")))
    assert late_reply["id"] in [message["id"] for message in a.start().get_messages()]
