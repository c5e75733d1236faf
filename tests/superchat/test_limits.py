"""Every input limit at each entry point of a real server whose memory limit is below the input sizes."""

import json
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
import requests

from tests.fakes.model import Pause
from tests.support.installation import build_model_entry, read_frames_until
from tests.support.memory_cap import (
    CAN_LIMIT_MEMORY,
    can_allocate_under_limit,
    limit_memory,
    minimize_reserved_memory,
)
from tests.support.platforms import Bro, DiscordGateway, FileHelper, ILink, connect_platforms
from tests.support.waiting import TIMEOUT_SECONDS, wait_until

MIB = 2**20
MEMORY_MARGIN_BYTES = 150 * MIB  # Decrypting the largest iLink file needs four copies of it.
OVERSIZED_BYTES = 200 * MIB
GUEST_IDS = {"discord": "700000000000000007", "ilink": "guest@im.wechat", "bro": "Alice"}
TEXT_LENGTH_ERROR = "at most 100,000 characters"
NINE_TAGS = " ".join(f"@{letter}" for letter in "abcdefghi")
# Unicode normalization reorders these combining marks in quadratic time.
COMBINING_MARKS_TEXT = "a" + "\u0315" * 150_000 + "\u0316" * 150_000
OVER_LIMIT_TAGS = [
    (list(map(str, range(100_000))), "at most 8 tags"),
    (["x" * 61], "at most 60 characters"),
    ([COMBINING_MARKS_TEXT], "at most 60 characters"),
]
OVER_LIMIT_FIELDS = [
    ({"text": "x" * 100_001}, TEXT_LENGTH_ERROR),
    ({"text": "x" * 2_000_000}, TEXT_LENGTH_ERROR),
    ({"text": NINE_TAGS}, "at most 8 tags"),
    *(({"text": "hi", "tags": tags}, expected_error) for tags, expected_error in OVER_LIMIT_TAGS),
]


class EntryPoints(SimpleNamespace):
    """The server and its platforms."""

    @property
    def platforms(self):
        return self.discord, self.ilink, self.filehelper, self.bro

    def count_messages(self, role):
        return self.server.query(f"SELECT count(*) FROM chat_message WHERE role = '{role}'")[0][0]

    def assert_accepted(self, send):
        previous_count = self.count_messages("user")
        send()
        wait_until(lambda: self.count_messages("user") > previous_count)
        return self.server.get("chat", limit=1)["messages"][0]

    def assert_rejected(self, platform, send, expected_error, get_posts=None):
        """WeChat posts are rate-limited, so `check_rejection_notices` verifies the posts at the end."""

        def count_notices():
            return len(self.server.query(f"SELECT 1 FROM chat_message WHERE text LIKE '%{expected_error}%'"))

        previous_count = count_notices()
        send()
        wait_until(lambda: count_notices() > previous_count)
        self.expected_notices.append((get_posts or (lambda: platform.texts), expected_error, platform.name))


@pytest.fixture
def entry_points(model, stopped_installation):
    server = stopped_installation
    with ExitStack() as stack:
        platform_classes = (DiscordGateway, ILink, FileHelper, Bro)
        discord, ilink, filehelper, bro = (
            platform_class(stack.enter_context(platform_class.fake_class()))
            for platform_class in platform_classes
        )
        stack.callback(server.close)
        ilink.fake.quota = 100
        guest_entries = [
            discord.entry | {"id": discord.name, "private": True, "allowedUserIds": [GUEST_IDS["discord"]]},
            ilink.entry | {"id": ilink.name, "allowedUserIds": [GUEST_IDS["ilink"]]},
            bro.entry | {"id": "guest", "channel": GUEST_IDS["bro"], "allowedUserIds": [GUEST_IDS["bro"]]},
        ]
        connect_platforms(
            server, [discord, ilink, filehelper, bro], *guest_entries, agents=[build_model_entry(model)]
        )
        minimize_reserved_memory(server)
        server.start()
        wait_until(lambda: [channel["ok"] for channel in server.get("channels")["channels"]] == [True] * 5)
        server.wait_for_reply(server.send("Warm **up**."))
        if CAN_LIMIT_MEMORY:
            assert not can_allocate_under_limit(OVERSIZED_BYTES, MEMORY_MARGIN_BYTES)
            limit_memory(server.server, MEMORY_MARGIN_BYTES)
        yield EntryPoints(
            server=server, discord=discord, ilink=ilink, filehelper=filehelper, bro=bro, expected_notices=[]
        )


def generate_padding(size):
    return (b"x" * MIB for _ in range(size // MIB))


def send_by_socket(socket, **fields):
    socket.send(json.dumps({"type": "send", **fields}))
    return receive_acknowledgement(socket)


def receive_acknowledgement(socket):
    return read_frames_until(socket, lambda frame: frame["type"] in ("accepted", "error"))[-1]


def get_rejection_error(response):
    assert response.status_code in (400, 413), response.text
    return response.json()["error"]


def upload_files(installation, *sizes):
    files = [("files", ("data.bin", bytes(size))) for size in sizes]
    return installation.request("POST", "chat", data={"json": '{"text": ""}'}, files=files)


def post_chunked(installation, content_type, chunks):
    headers = {"Authorization": f"Bearer {installation.token}", "Content-Type": content_type}
    url = f"{installation.url}/super-chat/api/chat"
    return requests.post(url, data=chunks, headers=headers, timeout=TIMEOUT_SECONDS)


def generate_oversized_part(disposition):
    yield f"--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode()
    yield from generate_padding(OVERSIZED_BYTES)
    yield b"\r\n--edge--\r\n"


def check_channels(entry_points):
    for platform in entry_points.platforms:
        for send, expected_error in [
            (partial(platform.simulate_message, "x" * 1_000_000), TEXT_LENGTH_ERROR),
            (partial(platform.simulate_message, NINE_TAGS), "at most 8 tags"),
            (partial(platform.simulate_file, "large.jpg", bytes(25 * MIB + 1)), "larger than 25 MiB"),
            (partial(platform.simulate_unsized_file, bytes(OVERSIZED_BYTES)), "larger than 25 MiB"),
        ]:
            entry_points.assert_rejected(platform, send, expected_error)
    # On File Transfer Helper and wechat-bro, each file is a separate message.
    discord, ilink = entry_points.discord, entry_points.ilink
    files = {f"{index}.txt": b"a" for index in range(11)}
    entry_points.assert_rejected(
        discord, partial(discord.simulate_message, "", files=files), "at most 10 files"
    )
    image_item = {"type": 2, "image_item": {"media": ilink.store_blob(b"a")}}
    entry_points.assert_rejected(
        ilink, partial(ilink.simulate_item, image_item, item_list=[image_item] * 11), "at most 10 files"
    )


def check_socket(server):
    with server.socket() as socket:
        for fields, expected_error in OVER_LIMIT_FIELDS:
            assert expected_error in send_by_socket(socket, **fields)["error"]
        for frame in (json.dumps({"type": "send", "text": "x" * 3 * MIB}), generate_padding(OVERSIZED_BYTES)):
            socket.send(frame)
            assert (
                f"at most 2 MiB. A message can have {TEXT_LENGTH_ERROR}"
                in receive_acknowledgement(socket)["error"]
            )


def check_http(server):
    for fields, expected_error in OVER_LIMIT_FIELDS:
        assert expected_error in get_rejection_error(server.request("POST", "chat", json=fields))
    assert TEXT_LENGTH_ERROR in get_rejection_error(
        server.request("POST", "chat/parse", json={"text": "x" * 100_001})
    )
    assert TEXT_LENGTH_ERROR in get_rejection_error(
        post_chunked(server, "application/json", generate_padding(OVERSIZED_BYTES))
    )
    multipart = "multipart/form-data; boundary=edge"
    assert TEXT_LENGTH_ERROR in get_rejection_error(
        post_chunked(server, multipart, generate_oversized_part('name="json"'))
    )
    assert "at most 25 MiB" in get_rejection_error(
        post_chunked(server, multipart, generate_oversized_part('name="files"; filename="a"'))
    )
    assert "at most 25 MiB" in get_rejection_error(upload_files(server, 25 * MIB + 1))
    for count in (11, 1_000):
        assert "at most 10 files" in get_rejection_error(upload_files(server, *[1] * count))

    message_id, topic_id = server.get_messages()[0]["id"], server.post("topics", name="short")["topic"]["id"]
    for tags, expected_error in OVER_LIMIT_TAGS:
        assert expected_error in get_rejection_error(
            server.request("POST", "chat/tags", json={"id": message_id, "tags": tags})
        )
    for api_path in ("topics", "topics/rename"):
        body = {"id": topic_id, "name": "x" * 61}
        assert "at most 60 characters" in get_rejection_error(server.request("POST", api_path, json=body))


def check_boundary_values(entry_points):
    server, text, tags = entry_points.server, "😀" * 100_000, [letter * 60 for letter in "abcdefgh"]
    with server.socket() as socket:
        message = entry_points.assert_accepted(partial(send_by_socket, socket, text=text, tags=tags))
    assert (message["text"], len(message["tags"])) == (text, 8)
    sizes = [25 * MIB, *[1] * 9]
    assert [
        file["size"] for file in entry_points.assert_accepted(partial(upload_files, server, *sizes))["files"]
    ] == sizes
    for platform in entry_points.platforms:
        message = entry_points.assert_accepted(partial(platform.simulate_file, "full.jpg", bytes(25 * MIB)))
        assert [file["size"] for file in message["files"]] == [25 * MIB]
        # In message text, an @word that exceeds the topic name limit is not a tag.
        message = entry_points.assert_accepted(partial(platform.simulate_message, f"@{'a' * 60} @{'b' * 61}"))
        assert (message["text"], len(message["tags"])) == (f"@{'b' * 61}", 1)


def check_guests(entry_points):
    """File Transfer Helper, the socket and the API have no guests."""
    discord, ilink, bro = entry_points.discord, entry_points.ilink, entry_points.bro
    dm_channel_id = discord.open_dm(GUEST_IDS["discord"])
    for platform, sender, get_posts in [
        (
            discord,
            {"user_id": GUEST_IDS["discord"], "channel_id": dm_channel_id},
            partial(discord.get_texts, dm_channel_id),
        ),
        (ilink, {"from_user_id": GUEST_IDS["ilink"]}, None),
        (bro, {"chat": GUEST_IDS["bro"]}, None),
    ]:
        previous_count, send = (
            entry_points.count_messages("user"),
            partial(platform.simulate_message, "hold", **sender),
        )
        for _ in range(60):
            send()
        entry_points.assert_rejected(platform, send, "at most 60 messages a minute", get_posts)
        assert entry_points.count_messages("user") == previous_count + 60


def check_queue(entry_points, queued_count):
    server, expected_error = entry_points.server, "1,000 messages are already waiting"
    with server.socket() as socket:
        acknowledgements = [send_by_socket(socket, text="wait") for _ in range(1_001 - queued_count)]
    assert [frame["type"] for frame in acknowledgements] == ["accepted"] * (1_000 - queued_count) + ["error"]
    assert expected_error in acknowledgements[-1]["error"]
    assert expected_error in get_rejection_error(server.request("POST", "chat", json={"text": "wait"}))
    for platform in entry_points.platforms:
        entry_points.assert_rejected(platform, partial(platform.simulate_message, "wait"), expected_error)


def check_rejection_notices(expected_notices):
    for get_posts, error, name in expected_notices:
        count = sum(notice[1:] == (error, name) for notice in expected_notices)
        wait_until(
            lambda get_posts=get_posts, error=error, count=count: "".join(get_posts()).count(error) == count
        )


@pytest.mark.timeout(300)
def test_each_limit_is_reported_at_each_entry_point_under_a_memory_limit(entry_points, model):
    check_channels(entry_points)
    check_socket(entry_points.server)
    check_http(entry_points.server)
    assert (entry_points.count_messages("user"), len(model.requests)) == (1, 1)  # Only the warm-up message.

    model.on("hold", [Pause()])
    entry_points.server.send("hold the owner's session")
    wait_until(lambda: model.active_stream_count)
    check_boundary_values(entry_points)
    queued_count = entry_points.count_messages("user") - 2
    check_guests(entry_points)
    check_queue(entry_points, queued_count)
    check_rejection_notices(entry_points.expected_notices)
