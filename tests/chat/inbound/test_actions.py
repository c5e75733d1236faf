import pytest

from chat.inbound.actions import IncomingMessage, receive_message
from chat.models import Delivery, Message, Topic, Turn
from chat.runtime import counters
from chat.stream.messages import delete_message, set_tags
from chat.stream.topics import delete_topic
from chat.utils import limits
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import store_file
from tests.support.stream import GUEST, OWNER, get_notices, get_turn_state, make_place, send_message

pytestmark = pytest.mark.django_db


def get_tag_names(message):
    message.refresh_from_db()
    return [topic.name for topic in message.get_topics()]


def get_message_counts():
    counter_values = counters.read_values()
    return counter_values[counters.MESSAGE_COUNT], counter_values[counters.UNTAGGED_COUNT]


def test_duplicates_are_detected_by_external_id_and_not_by_text():
    phone_place, other_place = make_place(), make_place("room")
    inputs = [
        (phone_place, "9001"),
        (phone_place, "9001"),
        (phone_place, "9001"),
        (phone_place, "9002"),
        (other_place, "9001"),
    ]
    created_flags = [
        receive_message(IncomingMessage(place, OWNER, "run the tests", external_id=id_))[1]
        for place, id_ in inputs
    ]
    assert created_flags == [True, False, False, True, True]
    assert Turn.objects.count() == 3


@pytest.mark.parametrize("separator", ["\u2005", " ", "\u3000"])
def test_a_tag_is_parsed_with_any_unicode_space_after_it(separator):
    message = send_message(f"@设计{separator}看下首页", make_place())
    assert (message.text, get_tag_names(message)) == ("看下首页", ["设计"])


@pytest.mark.parametrize("text", ["mail a@example.org", "bump @types/node", "  if x:\n\n\ty()  \n", "`@web`"])
def test_other_text_is_stored_as_typed(text):
    message = send_message(text)
    assert (Message.objects.get().text, get_tag_names(message)) == (text, [])


@pytest.mark.parametrize(
    ("first_spelling", "later_spelling"),
    [("Deploy", "deploy"), ("Équipe", "équipe"), ("Équipe", "e\u0301quipe")],
)
def test_a_topic_keeps_its_first_spelling(first_spelling, later_spelling):
    send_message("one", tags=[first_spelling])
    assert get_tag_names(send_message(f"@{later_spelling} two", tags=[later_spelling])) == [first_spelling]
    assert list(Topic.objects.values_list("name", "message_count")) == [(first_spelling, 2)]


@pytest.mark.parametrize(
    ("params", "expected_error"),
    [
        ({"text": "x" * 100_001}, "100,000 characters"),
        ({"text": "@h @i go", "tags": list("abcdefg")}, "8 tags"),
        ({"text": "go", "tags": ["fine", "n" * 61]}, "60 characters"),
        ({"text": " \n "}, "empty"),
        ({"text": "go", "client_id": "../x"}, "clientId"),
    ],
)
def test_a_rejected_message_names_the_limit_and_stores_nothing(params, expected_error):
    with pytest.raises(InvalidRequestError, match=expected_error):
        send_message(**params)
    assert (Message.objects.count(), Topic.objects.count(), get_message_counts()) == (0, 0, (0, 0))


def test_a_message_exactly_at_the_limits_is_stored_completely():
    message = send_message("😀" * 100_000, tags=[letter * 60 for letter in "abcdefgh"])
    assert (len(Message.objects.get().text), len(get_tag_names(message))) == (100_000, 8)


def test_a_full_queue_refuses_messages_but_not_a_stop(monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUEUED_TURNS", 2)
    first_message, _ = send_message("one"), send_message("two")
    with pytest.raises(InvalidRequestError, match="2 messages are already waiting"):
        send_message("three")
    send_message("stop")
    assert get_turn_state(first_message) == "stopped"


def test_only_guests_are_limited_to_sixty_a_minute():
    group_place = make_place(group=True)
    for number in range(60):
        send_message(f"hello {number}", group_place, GUEST)
    with pytest.raises(InvalidRequestError, match="60 messages a minute"):
        send_message("one more", group_place, GUEST)
    assert send_message("mine", group_place).pk


def test_characters_that_no_database_stores_are_replaced():
    send_message("a\0b\ud83dc")
    assert Message.objects.get().text == "a\ufffdb\ufffdc"


def test_without_an_agent_a_place_gets_one_notice_about_its_waiting_messages():
    phone_place = make_place()
    messages = [send_message("one", phone_place), send_message("two", phone_place), send_message("three")]
    assert [get_turn_state(message) for message in messages] == ["no-agent"] * 3
    assert get_notices() == [
        "No agent is set up yet. Messages are kept, and answered once the owner adds one."
    ]
    assert Delivery.objects.get().place == phone_place


def test_counts_follow_every_change_of_tags():
    first_message, second_message, third_message = (
        send_message("one"),
        send_message("@web two"),
        send_message("@web @ui three"),
    )
    assert get_message_counts() == (3, 1)
    set_tags(first_message, ["New", "web"])
    set_tags(second_message, [])
    assert (get_tag_names(first_message), get_message_counts(), Turn.objects.count()) == (
        ["New", "web"],
        (3, 1),
        3,
    )
    delete_message(first_message.pk)
    assert dict(Topic.objects.values_list("name", "message_count")) == {"web": 1, "ui": 1, "New": 0}
    delete_topic(Topic.objects.get(name="web"))
    assert (get_tag_names(third_message), get_message_counts()) == (["ui"], (2, 1))
    delete_topic(Topic.objects.get(name="ui"))
    assert (get_message_counts(), Message.objects.filter(tagged=False).count()) == ((2, 2), 2)


def test_a_message_is_deleted_even_if_deleting_its_file_fails(transactional_db, monkeypatch, caplog):
    def raise_permission_error(name):
        raise PermissionError(name)

    message = send_message("see this", files=[store_file("a.txt", b"a")])
    monkeypatch.setattr("chat.utils.storage.DurableStorage.delete", staticmethod(raise_permission_error))
    delete_message(message.pk)
    assert not Message.objects.exists() and "PermissionError" in caplog.text
