"""Tags that name a topic by its id, single tag edits, and the topics that `chat/parse` predicts."""

import pytest

from chat.models import Message, Topic
from tests.support.stream import send_message

REPLY_TEXTS = ["more", "@new more", "@new @blog more", "the @notes too"]


@pytest.fixture
def create_reference(post):
    return lambda name: {"id": post("topics", name=name).json()["topic"]["id"], "name": name}


def get_tag_names(message_id):
    return [topic.name for topic in Message.objects.get(public_id=message_id).get_topics()]


def test_a_tag_with_an_id_follows_renames_and_merges(post, create_reference):
    first, second, third = map(create_reference, ("first", "second", "third"))
    post("topics/merge", id=first["id"], into=second["id"])
    post("topics/merge", id=second["id"], into=third["id"])
    [topic] = post("topics/rename", id=third["id"], name="last").json()["topics"]

    post("chat", text="hello", tags=[first, "plain", {"name": "new"}], clientId="c-1")

    assert get_tag_names("c-1") == ["last", "plain", "new"]
    assert set(topic["mergedIds"]) == {first["id"], second["id"]}


def test_a_deleted_topic_is_refused_unless_the_message_is_already_stored(post, create_reference):
    reference = create_reference("gone")
    post("chat", text="in time", tags=[reference], clientId="c-1")
    post("topics/delete", id=reference["id"])

    rejected_response = post("chat", text="too late", tags=[reference], clientId="c-2")
    duplicate_response = post("chat", text="in time", tags=[reference], clientId="c-1")

    assert (rejected_response.status_code, duplicate_response.json()["result"]) == (400, "duplicate")
    assert "“gone” was deleted" in rejected_response.json()["error"]
    assert (Message.objects.count(), Topic.objects.count()) == (1, 0)


def test_add_and_remove_do_not_change_the_other_tags(post, create_reference):
    message_id, renamed_reference = send_message("@a @b @c hello").public_id, create_reference("c")
    post("topics/rename", id=renamed_reference["id"], name="z")
    tags_to_remove = ["A", renamed_reference, "absent", {"id": "t-deleted", "name": "b"}]

    response = post("chat/tags", id=message_id, add=["d", "B"], remove=tags_to_remove).json()

    assert get_tag_names(message_id) == ["b", "d"]
    assert (response["result"], len(response["message"]["tags"])) == ("updated", 2)
    assert not Topic.objects.filter(name="absent").exists()


@pytest.mark.parametrize(
    "body",
    [{}, {"tags": [], "add": ["b"]}, {"add": "b"}, {"remove": [1]}, {"add": [{"id": 1}]}, {"add": [{}]}],
)
def test_a_malformed_tag_edit_changes_nothing(post, body):
    message_id = send_message("@a hello").public_id

    assert post("chat/tags", id=message_id, **body).status_code == 400
    assert get_tag_names(message_id) == ["a"]


@pytest.mark.parametrize(
    ("question", "text"),
    [
        *(("@shop @notes hello", text) for text in [*REPLY_TEXTS, "@blog more"]),
        *(("@notes open a ticket: tidy up", text) for text in REPLY_TEXTS),
    ],
)
def test_parse_predicts_the_topics_of_a_reply_and_stores_nothing(post, tmp_path, question, text):
    post("chat", text="@shop @blog @notes hello")
    Topic.objects.exclude(name="notes").update(workspace=str(tmp_path))
    post("chat", text=question)
    reply_to = Message.objects.latest("pk").public_id

    predicted_names = post("chat/parse", text=text, replyTo=reply_to).json()["topicNames"]
    assert Topic.objects.count() == 3
    post("chat", text=text, replyTo=reply_to, clientId="c-1")

    assert predicted_names == get_tag_names("c-1")
