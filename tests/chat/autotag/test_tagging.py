import asyncio
import json

import pytest

from chat.api import autotag as endpoints
from chat.autotag import batches
from chat.autotag.actions import cancel_tagging, get_active_runs, start_tagging
from chat.autotag.service import run_autotagger
from chat.models import Agent, Message, TaggingRun, Topic, Turn
from chat.runtime import counters
from chat.runtime.executors import run_in_database_thread
from chat.runtime.leases import create_holder
from chat.runtime.supervisor import cancel_tasks
from chat.stream.messages import post_notice, set_tags
from chat.stream.topics import find_or_create_topics
from tests.fakes.model import Pause, ScriptedFailure
from tests.support.installation import read_frames_until
from tests.support.stream import async_send_message, wait_for_reply
from tests.support.waiting import async_wait_until, wait_until

PROMPT_TRIGGER = '{"topics"'


def build_assignments(**topics):
    return json.dumps({"assignments": [{"id": id_, "topics": names} for id_, names in topics.items()]})


@pytest.fixture
async def topics(agent):
    await run_in_database_thread(find_or_create_topics, ["web", "设计"])


@pytest.fixture
async def tagger(topics):
    """Run only the auto-tagging service, so that no other service calls the model."""
    with create_holder() as holder:
        task = asyncio.create_task(run_autotagger(holder))
        yield
        await cancel_tasks([task])


async def wait_for_tagging_run():
    return await async_wait_until(lambda: not get_active_runs().exists() and TaggingRun.objects.last())


async def run_tagging():
    await run_in_database_thread(start_tagging)
    return await wait_for_tagging_run()


async def get_tag_names(*messages):
    def read_tag_names():
        return [
            [topic.name for topic in Message.objects.get(pk=message.pk).get_topics()] for message in messages
        ]

    return await run_in_database_thread(read_tag_names)


def get_prompted_texts(model):
    return [[message["text"] for message in json.loads(prompt)["messages"]] for prompt in model.prompts]


async def test_only_empty_tags_are_filled_and_only_with_existing_topics(tagger, model):
    message_a, message_b = (
        await async_send_message("header", client_id="a"),
        await async_send_message("lunch", client_id="b"),
    )
    tagged_message = await async_send_message("logo", client_id="c", tags=["设计"])
    notice = await run_in_database_thread(post_notice, message_a.place, "Noted.", message_a)
    control = await async_send_message("new chat", client_id="d")
    answer = build_assignments(a=["设计", "new", "WEB", "web"], b=["food"], c=["web"], d=["web"], e=["web"])
    model.on(PROMPT_TRIGGER, f"Here:\n```json\n{answer}\n```")

    run = await run_tagging()
    assert (run.state, run.read, run.total, run.tagged) == ("done", 2, 2, 2)
    assert await get_tag_names(message_a, notice, message_b, tagged_message, control) == [
        ["设计", "web"],
        ["设计", "web"],
        [],
        ["设计"],
        [],
    ]
    assert get_prompted_texts(model) == [["lunch", "header"]] and "tools" not in model.requests[0]
    assert await run_in_database_thread(Topic.objects.count) == 2
    assert await run_in_database_thread(Turn.objects.count) == 3
    untagged_count = await run_in_database_thread(Message.objects.filter(tagged=False).count)
    assert (await run_in_database_thread(counters.read_values))[counters.UNTAGGED_COUNT] == untagged_count


async def test_a_concurrent_manual_edit_takes_precedence_even_when_it_clears_the_tags(tagger, model):
    message_a, message_b, message_c = [await async_send_message(id_, client_id=id_) for id_ in "abc"]
    model.on(PROMPT_TRIGGER, [pause := Pause(), build_assignments(a=["web"], b=["web"], c=["web"])])
    await run_in_database_thread(start_tagging)
    await async_wait_until(lambda: model.active_stream_count)
    for message, names in [(message_a, ["设计"]), (message_b, ["设计"]), (message_b, [])]:
        await run_in_database_thread(set_tags, message, names)
    pause.set()
    await wait_for_tagging_run()
    assert await get_tag_names(message_a, message_b, message_c) == [["设计"], [], ["web"]]


async def test_replies_inherit_the_tags_of_a_manually_tagged_message(tagger, model):
    message = await async_send_message("header")
    notice = await run_in_database_thread(post_notice, message.place, "Noted.", message)
    await run_in_database_thread(set_tags, message, ["web"])
    assert (await run_tagging()).tagged == 1
    assert (await get_tag_names(notice), model.requests) == ([["web"]], [])


async def test_a_reply_that_is_still_streaming_inherits_the_tags(topics, dispatcher, model):
    model.on("header", [pause := Pause(), "Done."])
    model.on(PROMPT_TRIGGER, build_assignments(a=["web"]))
    message = await async_send_message("header", client_id="a")
    await async_wait_until(lambda: model.active_stream_count)
    await run_tagging()
    pause.set()
    assert await get_tag_names(await wait_for_reply(message)) == [["web"]]


async def test_batches_are_bounded_newest_first_and_contain_no_secret(tagger, model, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BATCH_MESSAGES", 2)
    padding = "x" * (batches.MAX_EXCERPT_CHARACTERS - len("[secret]"))
    for text in (padding + model.api_key + " and more", "two", "three"):
        await async_send_message(text)
    model.on(PROMPT_TRIGGER, "[]")
    assert (await run_tagging()).read == 3
    assert get_prompted_texts(model) == [["three", "two"], [padding + "[secret]"]]


@pytest.mark.parametrize(
    ("steps", "request_count", "error"),
    [
        (["Hm.", build_assignments(a=["web"])], 2, ""),
        (["Hm.", '{"other": 1}'], 2, "twice"),
        ([ScriptedFailure(400, "no credit for plum-7731-not-a-real-key")], 1, "no credit for [secret]"),
    ],
)
async def test_invalid_json_is_retried_once_and_a_failure_is_stored(
    tagger, model, steps, request_count, error
):
    await async_send_message("header", client_id="a")
    model.on(PROMPT_TRIGGER, *steps)
    run = await run_tagging()
    assert (run.state, run.tagged) == (("failed", 0) if error else ("done", 1))
    assert error in run.error and len(model.requests) == request_count


async def test_concurrent_requests_share_a_run_and_a_new_run_can_follow_a_cancellation(tagger, model):
    message = await async_send_message("header", client_id="a")
    model.on(PROMPT_TRIGGER, [Pause(), build_assignments(a=["web"])], build_assignments(a=["设计"]))
    first_run = await run_in_database_thread(start_tagging)
    await async_wait_until(lambda: model.active_stream_count)
    assert await run_in_database_thread(start_tagging) == first_run
    assert await run_in_database_thread(cancel_tagging)
    assert (await wait_for_tagging_run()).state == "cancelled"
    assert (await run_tagging()).state == "done"
    assert await get_tag_names(message) == [["设计"]]


def test_tagging_is_rejected_without_topics_an_agent_or_a_dispatcher(admin_client, monkeypatch):
    def request_error():
        response = admin_client.post("/super-chat/api/chat/tag", {}, content_type="application/json")
        assert response.status_code == 400
        return response.json()["error"]

    monkeypatch.setattr(endpoints, "UNCLAIMED_TIMEOUT_SECONDS", 0)
    assert "no topics" in request_error()
    find_or_create_topics(["web"])
    Agent.objects.create(name="terminal", type="attached")
    assert "needs an agent" in request_error()
    Agent.objects.create(name="pi", type="pi")
    assert "No process is dispatching" in request_error()


def test_a_run_reports_progress_and_resumes_after_a_kill(installation, model):
    installation.post("topics", name="web")
    message_ids = [installation.send("x" * 1_000, clientId=f"m{number}") for number in range(13)]
    installation.wait_for_reply(message_ids[-1])
    model.on(PROMPT_TRIGGER, build_assignments(m12=["web"]), [Pause()], build_assignments(m0=["web"]))
    assert installation.get("chat/tag") == {"tagging": None}

    with installation.socket() as socket:
        assert installation.post("chat/tag", wait=False)["tagging"]["state"] == "running"
        frames = read_frames_until(socket, lambda frame: frame.get("tagging", {}).get("read"))
    assert frames[-1]["tagging"].items() >= {"state": "running", "read": 12, "total": 13, "tagged": 2}.items()
    wait_until(lambda: sum(prompt.startswith(PROMPT_TRIGGER) for prompt in model.prompts) == 2)
    installation.kill()
    installation.start()

    wait_until(lambda: installation.get("chat/tag")["tagging"]["state"] == "done")
    assert installation.get("chat/tag")["tagging"]["tagged"] == 4
    model.on(PROMPT_TRIGGER, build_assignments(m5=["web"]))
    view = installation.post("chat/tag")
    assert (view["tagged"], view["untaggedCount"], view["tagging"]["state"]) == (2, 20, "done")
