import json

from tests.fakes.model import Disconnect, Pause
from tests.support.installation import read_frames_until
from tests.support.waiting import wait_until


def send_text(socket, text, client_id, **fields):
    socket.send(json.dumps({"type": "send", "text": text, "clientId": client_id, **fields}))


def match_reply(message_id):
    return lambda frame: frame.get("message", {}).get("replyTo") == message_id


def match_type(name):
    return lambda frame: frame["type"] == name


def get_streamed_text(frames):
    text = ""
    for frame in filter(match_type("delta"), frames):
        text = "" if frame.get("reset") else text
        assert frame["offset"] == len(text)
        text += frame["text"]
    return text


def test_a_reply_streams_after_its_message_and_is_then_stored(installation, model):
    model.on("greet", ["**Hel", 0.05, "lo** ", 0.05, "世界"])
    with installation.socket() as socket:
        send_text(socket, "@web greet me", "c1", tags=["ui"])
        frames = read_frames_until(socket, match_reply("c1"))

    content_frames = [frame for frame in frames if frame["type"] in ("message", "delta")]
    user_message, reply = content_frames[0]["message"], content_frames[-1]["message"]
    assert (user_message["id"], user_message["text"], len(user_message["tags"])) == ("c1", "greet me", 2)
    assert get_streamed_text(frames) == reply["text"] == "**Hello** 世界"
    assert {(frame["id"], frame["replyTo"]) for frame in filter(match_type("delta"), frames)} == {
        (reply["id"], "c1")
    }
    assert (reply["role"], reply["status"], reply["tags"]) == ("agent", "done", user_message["tags"])
    turns = [frame["message"].get("turn", {}) for frame in content_frames if frame["type"] == "message"]
    assert (reply["id"], "scripted") in [(turn.get("replyId"), turn.get("agent")) for turn in turns]
    assert "<strong>Hello</strong>" in reply["html"]
    assert {"type": "accepted", "id": "c1", "result": "stored"} in frames


def test_a_failed_attempt_is_reset_and_invalid_frames_get_an_error(installation, model):
    model.on("flaky", ["half an answer", Disconnect()], "a whole answer")
    with installation.socket() as socket:
        for invalid_frame in ("not json", "[]", '{"type": "send", "text": 5}', '{"type": "dance"}'):
            socket.send(invalid_frame)
            assert read_frames_until(socket, match_type("error"))[-1]["error"]
        send_text(socket, "😀" * 100_001, "long")
        error_frame = read_frames_until(socket, match_type("error"))[-1]
        send_text(socket, "flaky", "c1")
        frames = read_frames_until(socket, match_reply("c1"))
        send_text(socket, "flaky", "c1")
        duplicate_frame = read_frames_until(socket, match_type("accepted"))[-1]

    assert (error_frame["clientId"], error_frame["error"]) == (
        "long",
        "A message can have at most 100,000 characters.",
    )
    assert any(frame.get("text") == "half an answer" for frame in frames)
    assert get_streamed_text(frames) == "a whole answer"
    assert duplicate_frame["result"] == "duplicate"
    assert len(installation.get_messages()) == 2


def test_a_reconnected_socket_replays_missed_changes_once_and_in_order(installation, model):
    model.on("slow", ["so far", pause := Pause(), ", and the rest"])
    installation.wait_for_reply(first_id := installation.send("before"))
    with installation.socket() as socket:
        change = read_frames_until(socket, match_type("synced"))[-1]["change"]
    installation.wait_for_reply(installation.send("one"))
    installation.post("chat/tags", id=first_id, tags=["late"])
    slow_id = installation.send("slow")
    wait_until(lambda: model.active_stream_count)

    with installation.socket(f"?after={change}&html=1") as socket:
        replayed_frames = read_frames_until(socket, match_type("synced"))
        replayed_frames += read_frames_until(socket, match_type("preview"))
        pause.set()
        live_frames = read_frames_until(socket, match_reply(slow_id))

    texts = [frame["message"]["text"] for frame in filter(match_type("message"), replayed_frames)]
    assert texts == ["before", "one", "echo: one", "slow"]
    assert [frame["topic"]["name"] for frame in filter(match_type("topic"), replayed_frames)] == ["late"]
    assert "so far" in replayed_frames[-1]["tail"]
    assert get_streamed_text(replayed_frames + live_frames) == "so far, and the rest"


def test_dispatch_in_its_own_process_still_streams_to_the_socket(installation, model):
    model.on("slow", ["so far", pause := Pause(), ", and the rest"])
    installation.stop()
    installation.start("--no-dispatch")
    with installation.socket() as socket:
        send_text(socket, "slow", "c1")
        read_frames_until(socket, match_type("accepted"))
        assert model.requests == []
        installation.spawn("run_dispatch")
        assert get_streamed_text(read_frames_until(socket, match_type("delta"))) == "so far"
        pause.set()
        assert read_frames_until(socket, match_reply("c1"))[-1]["message"]["text"] == "so far, and the rest"


def test_a_reply_may_be_larger_than_any_frame_that_a_client_may_send(installation, model):
    model.on("long", text := "很长" * 200_000)
    with installation.socket() as socket:
        send_text(socket, "long", "c1")
        assert read_frames_until(socket, match_reply("c1"))[-1]["message"]["text"] == text
