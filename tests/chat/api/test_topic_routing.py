"""A message runs in the workspace that its tags select, or is rejected."""

import pytest

from chat.dispatch.actions import claim_turns, finish_turn
from chat.models import Agent, Message, Topic, Turn
from chat.stream.messages import set_tags
from chat.turns.actions import TurnOutcome
from superchat.importing.config_file import import_config
from tests.support.stream import make_place, send_message


@pytest.fixture
def import_sections(db, tmp_path):
    """Return an import function. The default workspace is `default`, and `shop` and `blog` have their own."""
    for name in ("default", "shop", "blog"):
        (tmp_path / name).mkdir()
    topics = [{"name": "shop", "workspace": "shop"}, {"name": "blog", "workspace": "blog"}]
    import_config(
        {"agents": [{"id": "pi", "type": "pi", "workspace": "default"}], "topics": topics}, tmp_path
    )
    return lambda **sections: import_config(sections, tmp_path)


pytestmark = pytest.mark.usefixtures("import_sections")


def run_next_turn():
    """Return the name of the workspace that the turn ran in, and its reply."""
    [job] = claim_turns("holder", ())
    finish_turn(job.turn, TurnOutcome(Turn.State.DONE, "Done."))
    return job.workspace.rpartition("/")[2], Message.objects.latest("pk")


def get_topic_id(name):
    return Topic.objects.get(name=name).public_id


@pytest.mark.parametrize(
    ("text", "expected_workspace", "expected_tags"),
    [
        ("go on", "shop", ["shop", "urgent"]),
        ("@later go on", "shop", ["shop", "urgent", "later"]),
        ("@blog do the same", "blog", ["blog"]),
    ],
)
def test_a_reply_keeps_the_tags_and_session_of_its_parent(post, text, expected_workspace, expected_tags):
    post("chat", text="@shop @urgent fix it")
    _, answer = run_next_turn()
    post("chat", text=text, replyTo=answer.public_id)
    workspace, second_answer = run_next_turn()
    assert workspace == expected_workspace
    assert [topic.name for topic in second_answer.get_topics()] == expected_tags


def test_a_reply_is_not_refused_for_the_tags_that_it_inherits(post):
    post("chat", text="fix it", tags=["shop", *"abcdefg"])
    post("chat", text="@later go on", replyTo=run_next_turn()[1].public_id)
    workspace, answer = run_next_turn()
    assert (workspace, [topic.name for topic in answer.get_topics()]) == (
        "shop",
        ["shop", *"abcdef", "later"],
    )


def test_a_reply_to_a_deleted_topics_answer_is_rejected(post):
    post("chat", text="@shop fix it")
    _, answer = run_next_turn()
    post("topics/delete", id=get_topic_id("shop"))
    response = post("chat", text="go on", replyTo=answer.public_id)
    assert (response.status_code, Turn.objects.count()) == (400, 1)
    assert "no longer exists" in response.json()["error"]


def test_stop_as_a_reply_stops_a_turn_with_other_tags(post):
    post("chat", text="@shop fix it")
    _, answer = run_next_turn()
    post("chat", text="something slow")
    post("chat", text="stop", replyTo=answer.public_id)
    assert Turn.objects.latest("pk").state == Turn.State.STOPPED


def test_a_tag_that_a_channel_cannot_see_does_not_reroute_its_reply(post):
    phone_place = make_place(private=True)
    send_message("fix it", phone_place)
    _, answer = run_next_turn()
    set_tags(answer, ["shop"])
    send_message("go on", phone_place, replied_message=answer)
    assert run_next_turn()[0] == "default"


@pytest.mark.parametrize("tag", ["sho", "shops", "shap", "shpo", "SHO"])
def test_a_new_tag_one_edit_from_a_workspace_topic_is_rejected_with_a_suggestion(post, tag):
    response = post("chat", text=f"@{tag} delete the build directory")
    assert response.status_code == 400
    assert "@shop" in response.json()["error"]
    assert (Message.objects.count(), Topic.objects.count()) == (0, 2)


def test_existing_similar_topics_and_dissimilar_new_tags_are_accepted(post):
    post("topics", name="shops")
    post("topics", name="notes")
    for tag in ("shops", "note", "ships"):
        post("chat", text=f"@{tag} hello")
        assert run_next_turn()[0] == "default"


def test_the_former_name_of_a_workspace_topic_still_selects_it(post):
    post("topics/rename", id=get_topic_id("shop"), name="store")
    post("topics/rename", id=get_topic_id("store"), name="market")
    post("chat", text="@shop @store @market fix it")
    workspace, answer = run_next_turn()
    assert (workspace, [topic.name for topic in answer.get_topics()]) == ("shop", ["market"])


@pytest.mark.parametrize("call", ["topics/delete", "topics/merge"])
def test_the_name_of_a_removed_workspace_topic_is_rejected_until_it_is_recreated(post, call):
    post(call, id=get_topic_id("shop"), into=get_topic_id("blog"))
    assert post("chat", text="@shop fix it").status_code == 400
    post("topics", name="shop")
    post("topics/delete", id=get_topic_id("shop"))
    assert post("chat", text="@shop fix it").status_code == 200


@pytest.mark.parametrize(
    "name",
    [
        "前端 设计",
        "my shop",
        "node.js",
        "web/api",
        ".net",
        "v1.2",
        "a@b",
        "x: y",
        "(old)",
        '"q"',
        "a`b",
        "here",
    ],
)
def test_every_name_that_can_be_saved_can_be_typed(post, import_sections, name):
    import_sections(topics=[{"name": name, "workspace": "shop"}])
    text = f"@{name.upper()} fix `@it`"
    assert post("chat/parse", text=text).json()["text"] == "fix `@it`"
    post("chat", text=text)
    workspace, answer = run_next_turn()
    assert (workspace, [topic.name for topic in answer.get_topics()]) == ("shop", [name])


def test_a_saved_name_is_not_found_inside_a_longer_word(post, import_sections):
    import_sections(topics=[{"name": "my shop"}, {"name": "node.js"}])
    assert post("chat/parse", text="@my shopping list, @node.json").json()["tags"] == ["my"]


def test_a_waiting_message_keeps_its_workspace_when_the_setting_is_cleared(post, import_sections):
    post("chat", text="@shop fix it")
    import_sections(topics=[{"name": "shop", "workspace": ""}])
    assert run_next_turn()[0] == "shop"
    import_sections(topics=[{"name": "shop", "workspace": "blog"}])
    post("chat", text="@shop fix it")
    assert run_next_turn()[0] == "blog"


def test_a_waiting_message_keeps_its_channels_agent_when_the_default_changes(import_sections):
    send_message("fix it", make_place(agent=Agent.objects.get()))
    import_sections(agents=[{"id": "root", "type": "pi", "permissions": "full", "default": True}])
    jobs = claim_turns("holder", ()) or claim_turns("holder", ())
    assert [job.agent.name for job in jobs] == ["pi"]
