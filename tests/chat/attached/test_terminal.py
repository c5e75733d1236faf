"""The real pi in a terminal, attached to a real `serve`. Startup is slow, so each test covers many steps."""

import json

import psutil
import pytest

from tests.fakes.model import (
    Disconnect,
    FinishReason,
    Pause,
    ScriptedFailure,
    ScriptedToolCall,
    get_last_prompt,
)
from tests.support.installation import read_frames_until
from tests.support.tcp_proxy import TcpProxy
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until

pytestmark = pytest.mark.pi

SEND_FILES_SCRIPT = """
import os, struct, zlib
from chat.utils.storage import store_file
from tests.support.stream import make_place, send_message
def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
noise = zlib.compress(b"".join(b"\\0" + os.urandom(2400) for _ in range(800)))
header = struct.pack(">IIBBBBB", 800, 800, 8, 2, 0, 0, 0)
png = b"\\x89PNG\\r\\n\\x1a\\n" + chunk(b"IHDR", header) + chunk(b"IDAT", noise) + chunk(b"IEND", b"")
files = [store_file("noise.png", png), store_file("data.bin", b"\\0\\1")]
send_message("look " + "宽" * 80, make_place(private=True), files=files, client_id="with-files")
"""


@pytest.fixture
def installation(stopped_installation, pi_env, tmp_path):
    stopped_installation.env |= {**pi_env, "HOME": str(tmp_path)}
    return stopped_installation


@pytest.fixture
def open_pi(installation, workspace):
    terminals = []

    def open_terminal():
        terminals.append(Terminal(installation.env, workspace))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        terminal.close()


def wait_for_message(installation, text):
    return wait_until(
        lambda: [message for message in installation.get_messages() if message["text"] == text]
    )[0]


def request_reply(installation, text):
    return installation.wait_for_reply(installation.send(text))


def test_a_running_pi_attaches_and_answers_both_chat_and_terminal_input(
    installation, open_pi, model, workspace
):
    terminal = open_pi()
    installation.start()
    installation.run("attach_pi", "--url", installation.url)
    waiting_id = installation.send("are you there")
    wait_until(lambda: "not attached" in wait_for_message(installation, "are you there")["turn"]["activity"])
    terminal.expect(model.name)
    terminal.type("/reload")
    assert installation.wait_for_reply(waiting_id)["text"] == "echo: are you there"
    assert get_last_prompt(model.requests[0]).startswith('<channel-ctx type="panel"')

    installation.run("shell", "--command", SEND_FILES_SCRIPT)
    assert "data.bin, saved as" in installation.wait_for_reply("with-files")["text"]
    assert len(model.requests[-1]["messages"][-1]["content"][1]["image_url"]["url"]) > 2**20
    terminal.expect("test/phone")
    assert "channel-ctx" not in terminal.text

    # The reply streams and pi retries, while the user types a follow-up.
    model.on("slowly", ["false start", Disconnect()], ["Part one. ", pause := Pause(), "Part two."])
    with installation.socket() as socket:
        slow_id = installation.send("slowly")
        read_frames_until(socket, lambda frame: frame["type"] == "delta" and "Part one" in frame["text"])
    token = json.loads((installation.directory / "pi-config" / "superchat.json").read_text())["token"]
    terminal.type(f"mine {token}", enter="\x1b\r")
    terminal.expect("Follow-up")
    pause.set()
    assert installation.wait_for_reply(slow_id)["text"] == "Part one. Part two."
    typed_reply = installation.wait_for_reply(wait_for_message(installation, "mine [secret]")["id"])
    assert typed_reply["text"] == "echo: mine [secret]"
    assert [delivery["place"] for delivery in typed_reply["deliveries"]] == ["phone"]

    # A message waits for the terminal's own turn. Cancelling the message does not stop that turn.
    model.on("ponder", [pause := Pause(), "Pondered."])
    terminal.type("ponder")
    terminal_message_id = wait_for_message(installation, "ponder")["id"]
    cancelled_id, queued_id = installation.send("withdrawn"), installation.send("patient")
    wait_until(lambda: wait_for_message(installation, "withdrawn")["turn"]["state"] == "running")
    installation.post("chat/cancel", id=cancelled_id)
    assert installation.wait_for_reply(cancelled_id)["kind"] == "stopped"
    pause.set()
    assert installation.wait_for_reply(terminal_message_id)["text"] == "Pondered."
    assert installation.wait_for_reply(queued_id)["text"] == "echo: patient"
    assert "withdrawn" not in model.prompts

    output_directory = get_last_prompt(model.requests[-1]).split("in the folder ")[1].split()[0]
    model.on(
        "report",
        ScriptedToolCall(
            "bash", command=f"mkdir -p {output_directory} && echo 42 | tee {output_directory}r.txt"
        ),
        "Sent.",
    )
    report = request_reply(installation, "report")
    assert [file["name"] for file in report["files"]] == ["r.txt"]
    [step] = installation.get("chat/steps", id=report["replyTo"])["steps"]
    assert (step["tool"], step["state"], step["output"].strip()) == ("bash", "done", "42")
    usage_query = (
        "SELECT input_tokens, output_tokens, may_have_side_effects FROM chat_turn ORDER BY id DESC LIMIT 1"
    )
    assert installation.query(usage_query) == [(22, 14, 1)]

    model.on("forever", ScriptedToolCall("bash", command="echo $$ > pid; exec sleep 600"))
    endless_id = installation.send("forever")
    pid = int(wait_until(lambda: (workspace / "pid").exists() and (workspace / "pid").read_text()))
    wait_until(lambda: "sleep 600" in wait_for_message(installation, "forever")["turn"]["activity"])
    installation.send("stop")
    assert installation.wait_for_reply(endless_id)["kind"] == "stopped"
    wait_until(lambda: not psutil.pid_exists(pid))

    # Text typed between tool calls steers the turn, whose reply still goes to the originating place.
    model.on("build", ScriptedToolCall("bash", command="until [ -e go ]; do sleep 0.05; done"))
    build_id = installation.send("build")
    wait_until(lambda: "until" in wait_for_message(installation, "build")["turn"]["activity"])
    terminal.type("carefully")
    terminal.expect("Steering")
    (workspace / "go").touch()
    assert installation.wait_for_reply(build_id)["text"] == "echo: carefully"
    assert "turn" not in wait_for_message(installation, "carefully")

    model.on("impossible", ScriptedFailure(400, "no such thing"))
    assert "no such thing" in request_reply(installation, "impossible")["text"]

    model.on("at length", ["They want a list.\n</think>\n\nOne, tw", FinishReason("length")])
    assert (
        request_reply(installation, "at length")["text"] == "One, tw\n\n(The model reached its length limit.)"
    )

    model.failures_by_text["data:image/"] = ScriptedFailure(400, "Could not process image")
    assert "rejected an image" in request_reply(installation, "with an old image")["text"]
    assert request_reply(installation, "without it")["text"] == "echo: without it"

    terminal.type("/new")
    terminal.expect("New session")
    assert request_reply(installation, "afresh")["text"] == "echo: afresh"
    assert "patient" not in json.dumps(model.requests[-1])


def test_a_dropped_connection_or_a_restart_neither_loses_nor_repeats_a_reply(installation, open_pi, model):
    installation.start("--no-dispatch").spawn("run_dispatch")
    with TcpProxy(installation.port) as proxy:
        installation.run("attach_pi", "--url", proxy.url)
        terminal = open_pi()
        model.on("long", ["Before. ", pause := Pause(), "After."])
        long_id = installation.send("long")
        terminal.expect("Before.")
        proxy.stop_listening()
        terminal.expect("cannot reach")
        pause.set()
        terminal.expect("After.")
        terminal.type("offline")
        terminal.expect("echo: offline")
        proxy.start_listening()
        installation.wait_for_reply(wait_for_message(installation, "offline")["id"])
        installation.wait_for_reply(long_id)

        model.on("across", ["One. ", pause := Pause(), "Two."])
        restart_id = installation.send("across")
        terminal.expect("One.")
        installation.kill()
        pause.set()
        installation.start("--no-dispatch")
        wait_for_message(installation, "One. Two.")

    assert "interrupted" in installation.get_replies(restart_id)[0]["text"]
    texts = [message["text"] for message in installation.get_messages() if message.get("kind") != "error"]
    assert sorted(texts) == ["Before. After.", "One. Two.", "across", "echo: offline", "long", "offline"]
    assert model.prompts == ["long", "offline", "across"]


def test_one_of_two_terminals_serves_and_one_that_quits_fails_its_turn(
    installation, open_pi, model, pi_entry
):
    installation.configure(agents=[pi_entry | {"default": False}], topics=[{"name": "rpc", "agent": "pi"}])
    installation.start().run("attach_pi", "--url", installation.url, "--default")
    # This managed pi also loads the extension, but must not attach.
    assert request_reply(installation, "@rpc hi")["sender"] == "pi"
    first_terminal = open_pi()
    first_terminal.expect("Superchat: attached")
    second_terminal = open_pi()
    second_terminal.expect("another terminal serves")
    second_terminal.type("aside")
    second_terminal.expect("echo: aside")

    model.on("endless", ["Started. ", pause := Pause()])
    stopped_id = installation.send("endless")
    first_terminal.expect("Started.")
    first_terminal.press("\x1b")
    assert installation.wait_for_reply(stopped_id)["kind"] == "stopped"

    second_terminal.type("/superchat")
    first_terminal.expect("another terminal serves")
    interrupted_id = installation.send("endless")
    second_terminal.expect("Started.")
    second_terminal.press("\x04")
    assert "pi was closed before it finished" in installation.wait_for_reply(interrupted_id)["text"]
    pause.set()
    assert "aside" not in [message["text"] for message in installation.get_messages()]
    installation.send("anyone")
    wait_until(lambda: "not attached" in wait_for_message(installation, "anyone")["turn"]["activity"])
