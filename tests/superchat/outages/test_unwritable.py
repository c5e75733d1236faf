"""The real server handles a full disk or a locked database, and recovers afterwards."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from tests.fakes.model import Pause
from tests.support.installation import build_model_entry
from tests.support.platforms import DiscordGateway, connect_platforms
from tests.support.waiting import wait_until

pytestmark = pytest.mark.sqlite

MIB = 2**20
# A write waits 20 seconds for a lock, and an upload may first wait behind another write.
RESPONSE_TIMEOUT_SECONDS = 120


@pytest.fixture
def discord(stopped_installation):
    with DiscordGateway.fake_class() as fake:
        yield DiscordGateway(fake)
        stopped_installation.close()


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def start_server(installation, model, discord):
    connect_platforms(installation, [discord], agents=[build_model_entry(model)])
    installation.start()
    wait_until(lambda: installation.get("channels")["channels"][0]["ok"])


def send_by_socket(socket, client_id):
    socket.send(json.dumps({"type": "send", "text": client_id, "clientId": client_id}))


def receive_acknowledgement(socket):
    while (frame := json.loads(socket.recv(RESPONSE_TIMEOUT_SECONDS)))["type"] not in ("accepted", "error"):
        pass
    return frame


def send_by_http(installation, client_id, *sizes):
    form = {"json": (None, json.dumps({"text": client_id, "clientId": client_id}))}
    files = [*form.items(), *(("files", ("data.bin", b"x" * size)) for size in sizes)]
    url, headers = (
        f"{installation.url}/super-chat/api/chat",
        {"Authorization": f"Bearer {installation.token}"},
    )
    return requests.post(url, headers=headers, files=files, timeout=RESPONSE_TIMEOUT_SECONDS)


def get_stored_sizes(installation):
    return sorted(path.stat().st_size for path in (installation.home / "files").glob("*"))


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("outage", "expected_error"),
    [("full_disk", "disk is full"), ("size_limit", "disk is full"), ("locked_database", "is locked")],
)
def test_acknowledged_messages_survive_an_outage_and_new_ones_are_rejected_or_deferred(
    stopped_installation, model, discord, request, cleanup, outage, expected_error
):
    installation, simulate_outage = stopped_installation, request.getfixturevalue(outage)
    start_server(installation, model, discord)
    model.on("early", [pause := Pause(), "the early answer"])
    early_ids = [installation.send("early"), installation.send("queued")]
    discord_message_id = discord.simulate_message("early on Discord")
    wait_until(lambda: model.active_stream_count == 2 and discord.get_reactions(discord_message_id))
    file_sizes_by_id = {"http": (), "upload": (10, 20), "large-upload": (3 * MIB,)}
    socket = cleanup.enter_context(installation.socket())

    with simulate_outage(), ThreadPoolExecutor() as pool:
        futures = [
            pool.submit(send_by_http, installation, client_id, *sizes)
            for client_id, sizes in file_sizes_by_id.items()
        ]
        # A large body is authenticated on the database thread, where it would queue behind the socket's send.
        wait_until(
            lambda: futures[-1].done() or 3 * MIB in get_stored_sizes(installation), RESPONSE_TIMEOUT_SECONDS
        )
        send_by_socket(socket, "socket")
        deferred_ids = [
            discord.simulate_message("a file", files={"dump.bin": bytes(30_000)}),
            discord.simulate_message("meanwhile"),
        ]
        pause.set()
        wait_until(lambda: not model.active_stream_count)
        for response in (future.result() for future in futures):
            assert response.status_code == 503
            assert expected_error in response.json()["error"]
        frame = receive_acknowledgement(socket)
        assert (frame["type"], frame["clientId"], frame["retry"]) == ("error", "socket", True)
        assert expected_error in frame["error"]
        wait_until(lambda: "will try again" in installation.log, RESPONSE_TIMEOUT_SECONDS)
        assert len(installation.get_messages()) == 3  # Reading still works.
        assert (discord.texts, list(map(discord.get_reactions, deferred_ids))) == ([], [[], []])

    send_by_socket(socket, "socket")
    assert receive_acknowledgement(socket)["result"] == "stored"
    for client_id, sizes in file_sizes_by_id.items():
        assert send_by_http(installation, client_id, *sizes).json()["result"] == "stored"
    installation.wait_for_reply("large-upload")
    wait_until(lambda: len(discord.texts) == 3)
    for message_id in (*early_ids, "socket", *file_sizes_by_id):
        assert [reply["status"] for reply in installation.get_replies(message_id)] == ["done"]
    assert installation.wait_for_reply(early_ids[0])["text"] == discord.texts[0] == "the early answer"
    assert [text.split("\n")[0] for text in discord.texts[1:]] == ["echo: a file", "echo: meanwhile"]
    assert len([prompt for prompt in model.prompts if "early" in prompt]) == 2
    assert get_stored_sizes(installation) == [10, 20, 30_000, 3 * MIB]
    assert "unexpected" not in installation.log


def test_an_upload_that_exceeds_the_free_space_leaves_no_files(stopped_installation, model, full_disk):
    installation = stopped_installation
    installation.configure(agents=[build_model_entry(model)])
    installation.start()
    with full_disk(free_bytes=4 * MIB):
        # A body is copied three times before it is stored, and each size fails at a different copy.
        responses = {
            size: send_by_http(installation, f"f{size}", 10, size)
            for size in (5 * MIB, 3 * MIB, 9 * MIB // 4)
        }
        assert installation.wait_for_reply(installation.send("still there?"))["status"] == "done"
    failures = [response for response in responses.values() if not response.ok]
    assert {(failure.status_code, "disk is full" in failure.json()["error"]) for failure in failures} == {
        (503, True)
    }
    expected_sizes = [
        file_size for size, response in responses.items() if response.ok for file_size in (10, size)
    ]
    assert get_stored_sizes(installation) == sorted(expected_sizes)


def test_a_discord_file_that_exceeds_the_free_space_is_reported_and_does_not_block_the_reply(
    stopped_installation, model, discord, full_disk
):
    start_server(stopped_installation, model, discord)
    with full_disk(free_bytes=4 * MIB):
        discord.simulate_message("look", files={"big.bin": b"x" * 5 * MIB})
        wait_until(lambda: len(discord.texts) == 2)
    notice, reply = discord.texts
    assert "`big.bin` did not reach the agent. Superchat's disk is full" in notice
    assert (reply, get_stored_sizes(stopped_installation)) == ("echo: look", [])


def test_sigterm_on_a_full_disk_exits_cleanly(stopped_installation, model, discord, full_disk):
    installation = stopped_installation
    start_server(installation, model, discord)
    model.on("slow", [Pause()], "done at last")
    message_id = installation.send("slow")
    wait_until(lambda: model.active_stream_count)

    with full_disk():
        assert installation.stop() == 0

    assert installation.start().wait_for_reply(message_id)["text"] == "done at last"
