"""No attachment or message makes the later turns of its session fail."""

import base64
import json

from chat.utils.storage import store_file
from tests.fakes.model import ScriptedFailure, ScriptedToolCall, list_image_urls
from tests.support.agents import configure_agent
from tests.support.drivers import parametrize_drivers, parametrize_tool_drivers
from tests.support.images import build_image
from tests.support.stream import request_reply

CONTENT_REJECTION = ScriptedFailure(400, "Content Exists Risk")


@parametrize_drivers("pi", "acp", "model")
async def test_an_image_has_the_type_of_its_bytes_and_a_corrupt_one_is_not_sent(configured_entry, model):
    files = [
        store_file("chart.jpg", build_image("PNG")),
        store_file("truncated.jpg", build_image("JPEG")[:-200]),
        store_file("empty.png", b""),
    ]
    assert (await request_reply("look", files=files)).kind == ""
    assert (len(list_image_urls(model.requests[0])), model.rejections) == (1, [])
    assert (await request_reply("hello")).text == "echo: hello"


@parametrize_tool_drivers
async def test_a_rejected_image_is_left_out_and_the_conversation_continues(configured_entry, model):
    await request_reply("remember the walrus")
    model.failures_by_text["data:image/"] = ScriptedFailure(
        400, "Input data may contain inappropriate content."
    )
    model.on("look", "I see no image.")
    reply = await request_reply("look", files=[store_file("photo.png", build_image())])
    assert (reply.kind, "I see no image.\n\n(" in reply.text, "rejected" in reply.text) == ("", True, True)
    rejection_count = len(model.rejections)

    await configure_agent(configured_entry, env=configured_entry["env"] | {"NEW_PROCESS": "1"})
    assert (await request_reply("hello")).text == "echo: hello"
    assert "walrus" in json.dumps(model.requests[-1])
    assert len(model.rejections) == rejection_count


@parametrize_drivers("pi", "acp", "model")
async def test_a_rejected_message_does_not_fail_the_next_turn(configured_entry, model):
    await request_reply("remember the walrus")
    model.failures_by_text["forbidden"] = CONTENT_REJECTION
    assert "Content Exists Risk" in (await request_reply("a forbidden word")).text
    assert (await request_reply("hello")).text.startswith("echo: hello")
    assert "walrus" in json.dumps(model.requests[-1])
    assert (await request_reply("again")).text == "echo: again"


@parametrize_drivers("pi")
async def test_an_attachment_too_large_to_compact_does_not_fail_the_next_turn(configured_entry, model):
    model.failures_by_text["plum " * 1_000] = ScriptedFailure(
        400, "This model's maximum context length is 8192 tokens."
    )
    assert (await request_reply("read it", files=[store_file("log.txt", b"plum " * 19_000)])).kind == "error"
    reply = await request_reply("and this", files=[store_file("other.txt", b"pear " * 19_000)])
    assert (reply.kind, reply.text.endswith("so it was left out.)")) == ("", True)


@parametrize_drivers("model")
async def test_an_endpoint_that_rejects_its_own_earlier_reply_answers_without_it(configured_entry, model):
    model.on("tell", "A forbidden word.")
    await request_reply("tell")
    model.failures_by_text["forbidden"] = CONTENT_REJECTION
    reply = await request_reply("hello")
    assert (reply.text.startswith("echo: hello\n\n("), "rejected" in reply.text) == (True, True)


@parametrize_drivers("pi")
async def test_pi_removes_only_the_new_image_and_also_one_that_a_tool_read(
    configured_entry, model, workspace
):
    await request_reply("first", files=[store_file("accepted.png", build_image())])
    (workspace / "rejected.gif").write_bytes(image_bytes := build_image("GIF"))
    model.failures_by_text[base64.b64encode(image_bytes).decode()] = ScriptedFailure(
        500, "failed to decode the input"
    )
    model.on("open", ScriptedToolCall("read", path="rejected.gif"), "I see no image.")
    assert (await request_reply("open it")).text.startswith("I see no image.\n\n(")
    assert len(list_image_urls(model.requests[-1])) == 1

    model.failures_by_text["data:image/"] = ScriptedFailure(
        404, "No endpoints found that support image input"
    )
    assert (await request_reply("hello")).text.startswith("echo: hello\n\n(")


@parametrize_drivers("pi", "acp")
async def test_a_failure_with_another_cause_removes_nothing_from_the_history(configured_entry, model):
    model.failures_by_text["user"] = ScriptedFailure(400, "Your credit balance is too low")
    assert (await request_reply("the walrus", files=[store_file("photo.png", build_image())])).kind == "error"
    assert (await request_reply("try again")).kind == "error"
    model.failures_by_text.clear()
    assert (await request_reply("and again")).text == "echo: and again"
    assert ("walrus" in json.dumps(model.requests[-1]), len(list_image_urls(model.requests[-1]))) == (True, 1)
