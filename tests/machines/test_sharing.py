"""Two machines, each with a web and a dispatch process."""

import json

import pytest
import requests
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.fakes.model import Pause, ScriptedToolCall
from tests.machines.cluster import WEB_ONLY_FLAGS
from tests.superchat.access.test_access import sign_in, submit_form
from tests.support.installation import build_model_entry, read_frames_until
from tests.support.real_backends import PASSWORD
from tests.support.repository import commit_files, make_repository
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.postgresql, pytest.mark.timeout(300)]


def test_two_web_and_two_dispatch_processes_share_the_work(cluster, model):
    topics = [{"name": f"t{index}", "agent": "scripted"} for index in range(200)]
    a, b = (
        cluster.create_first_machine(agents=[build_model_entry(model)], topics=topics),
        cluster.add_machine("b"),
    )
    for machine in (a, b):
        cluster.start_dispatcher(machine.start(*WEB_ONLY_FLAGS))
    for index, topic in enumerate(topics):
        sender, reader = (a, b) if index % 2 else (b, a)
        with reader.socket() as socket:
            message_id = sender.send(f"@{topic['name']} hello {index}")
            frames = read_frames_until(
                socket,
                lambda frame, message_id=message_id: frame.get("message", {}).get("replyTo") == message_id,
            )
        assert frames[-1]["message"]["text"].endswith(f"hello {index}")
        if index >= 5 and len(holders := a.query("SELECT DISTINCT holder FROM chat_session")) == 2:
            break
    assert len(holders) == 2
    assert len(model.prompts) == index + 1


def test_a_reply_streams_to_another_machine_with_and_without_redis(cluster, model):
    a, b = (
        cluster.create_first_machine(agents=[build_model_entry(model)]).start(),
        cluster.add_machine("b").start(*WEB_ONLY_FLAGS),
    )
    wait_until(lambda: all("Connected to Redis" in machine.log for machine in (a, b)))

    def is_streamed_before_saved(word, chunk_count):
        """Stream a reply in lockstep, and return whether any chunk arrived before the draft stored it."""
        pauses, is_ahead = [Pause() for _ in range(chunk_count)], False
        model.on(word, [step for index in range(chunk_count) for step in (f"{word}{index} ", pauses[index])])
        with b.socket() as socket:
            frames = read_frames_until(socket, lambda frame: frame["type"] == "synced")
            message_id = b.send(word)
            for pause in pauses:
                frames += read_frames_until(socket, lambda frame: frame["type"] == "delta")
                [(draft,)] = a.query("SELECT draft FROM chat_turn WHERE state = 'running'")
                is_ahead |= frames[-1]["text"] not in draft
                pause.set()
            frames += read_frames_until(
                socket, lambda frame: frame.get("message", {}).get("replyTo") == message_id
            )
        deltas = [frame for frame in frames if frame["type"] == "delta"]
        assert [delta["text"] for delta in deltas] == [f"{word}{index} " for index in range(chunk_count)]
        message_ids = [frame.get("message", {}).get("id") for frame in frames]
        assert frames.index(deltas[0]) > message_ids.index(message_id)
        return is_ahead

    assert is_streamed_before_saved("first", 20)
    cluster.redis.stop()
    assert not is_streamed_before_saved("second", 2)
    wait_until(lambda: all("Cannot reach Redis" in machine.log for machine in (a, b)))
    cluster.redis.start()
    wait_until(lambda: all(machine.log.count("Connected to Redis") >= 2 for machine in (a, b)))
    assert is_streamed_before_saved("third", 20)
    assert PASSWORD not in a.log + b.log


def test_a_file_from_one_machine_reaches_an_agent_on_another(cluster, model, acp_entry):
    a = cluster.create_first_machine(agents=[acp_entry]).start(*WEB_ONLY_FLAGS)
    b = cluster.add_machine("b").start()
    model.on("notes", f"The password is {PASSWORD}.")
    body = {"data": {"json": json.dumps({"text": "notes"})}, "files": {"files": ("a.txt", b"remember")}}
    message = a.request("POST", "chat", **body).json()["message"]
    assert a.wait_for_reply(message["id"])["text"] == "The password is [secret]."
    assert [path.read_bytes() for path in b.home.glob("inbox/*/*/a.txt")] == [b"remember"]
    headers = {"Authorization": f"Bearer {a.token}"}
    assert requests.get(b.url + message["files"][0]["url"], headers=headers).content == b"remember"
    assert not [*a.home.glob("files/*"), *b.home.glob("files/*"), *b.home.glob("secret.key")]


def test_a_session_runs_on_the_machine_with_its_directory_and_waits_while_it_is_offline(
    cluster, model, acp_entry
):
    a, b = cluster.create_first_machine(agents=[build_model_entry(model)]).start(), cluster.add_machine("b")
    (b.directory / "project").mkdir()
    dispatcher_b = cluster.start_dispatcher(b)
    a.configure(agents=[acp_entry | {"workspace": "~/project", "permissions": "full"}])
    for index in range(1, 5):
        model.on(f"note {index}", ScriptedToolCall("bash", command=f"echo {index} >> notes"), "Noted")
    assert a.wait_for_reply(a.send("note 1"))["text"] == "Noted"

    # Now both machines have the directory, but only b has the session's history.
    (a.directory / "project").mkdir()
    dispatcher_b.terminate()
    dispatcher_b.wait()
    queued_ids = [a.send("note 2"), a.send("note 3")]

    def get_wait_reasons():
        return [message["turn"]["activity"] for message in a.get_messages() if message["id"] in queued_ids]

    wait_until(lambda: all("waits for the machine b" in reason for reason in get_wait_reasons()))
    assert "“b” is not dispatching now. Sessions that wait for it: 1." in a.run("doctor", check=False).stdout
    dispatcher_b = cluster.start_dispatcher(b)
    assert [a.wait_for_reply(message_id)["text"] for message_id in queued_ids] == ["Noted"] * 2
    assert (b.directory / "project/notes").read_text() == "1\n2\n3\n"
    assert not (a.directory / "project/notes").exists()

    assert "is running" in a.run("forget_machine", "b", check=False).stderr
    assert "Known: a, b" in a.run("forget_machine", "c", check=False).stderr
    dispatcher_b.terminate()
    dispatcher_b.wait()
    last_message_id = a.send("note 4")
    a.run("forget_machine", "b")
    assert a.wait_for_reply(last_message_id)["text"].endswith("only the latest messages.)\n\nNoted")
    assert (a.directory / "project/notes").read_text() == "4\n"


def test_a_directory_missing_on_every_machine_fails_the_turn_with_its_path(cluster, model, acp_entry):
    a = cluster.create_first_machine(agents=[build_model_entry(model)]).start()
    cluster.start_dispatcher(cluster.add_machine("b"))
    a.configure(agents=[acp_entry | {"workspace": "~/nowhere"}])
    reply = a.wait_for_reply(message_id := a.send("hello"))
    assert (reply["status"], "~/nowhere does not exist" in reply["text"]) == ("failed", True)

    (a.directory / "nowhere").mkdir()
    a.post("chat/retry", id=message_id)
    assert wait_until(lambda: a.get_replies(message_id)[1:])[0]["text"] == "echo: hello"


def test_a_ticket_can_be_diffed_and_merged_from_a_machine_without_its_repository(cluster, model, acp_entry):
    a, b = cluster.create_first_machine(agents=[build_model_entry(model)]).start(), cluster.add_machine("b")
    (b.directory / "project").mkdir()
    repository = make_repository(b.directory / "project")
    dispatcher_b = cluster.start_dispatcher(b)
    a.configure(agents=[acp_entry | {"workspace": "~/project", "permissions": "full"}])
    model.on("fix", ScriptedToolCall("bash", command="echo Hello > header"), "Fixed")
    number = a.wait_for_reply(a.send("start a new worker to fix the header"))["ticket"]["number"]
    assert "-Helo\n+Hello" in a.get("tickets/diff", number=number)["patch"]

    dispatcher_b.terminate()
    dispatcher_b.wait()
    b.env["SUPERCHAT_MACHINE"] = "renamed"
    cluster.start_dispatcher(b)
    a.run("forget_machine", "b")
    wait_until(lambda: "+Hello" in a.request("GET", "tickets/diff", params={"number": number}).text)

    commit_files(repository, footer="Goodbye\n")
    a.post("tickets/merge", number=number)
    wait_until(lambda: a.get("tickets/detail", number=number)["ticket"]["state"] == "merged")
    assert (repository / "header").read_text() == "Hello\n"
    assert [file["path"] for file in a.get("tickets/diff", number=number)["files"]] == ["header"]


def test_a_sign_in_is_valid_on_every_machine_and_a_sign_out_closes_its_sockets_there(cluster, model):
    a = cluster.create_first_machine(agents=[build_model_entry(model)]).start(*WEB_ONLY_FLAGS)
    b = cluster.add_machine("b").start(*WEB_ONLY_FLAGS)
    browser, cookie = sign_in(a)
    with connect(f"ws://127.0.0.1:{b.port}/super-chat/ws", origin=b.url, additional_headers=cookie) as panel:
        read_frames_until(panel, lambda frame: frame["type"] == "synced")
        submit_form(browser, f"{a.url}/sign-out/")
        with pytest.raises(ConnectionClosed):
            read_frames_until(panel, lambda frame: False)
