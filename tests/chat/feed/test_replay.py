import random

import pytest

from chat.api.pagination import get_message_page
from chat.feed import replay
from chat.feed.replay import read_changes
from chat.models import Message
from chat.serializers import add_html, filter_unrendered_messages
from chat.stream.messages import delete_message, set_tags, update_message_text
from chat.turns.actions import stop_turn
from tests.support.stream import send_message

pytestmark = pytest.mark.django_db(transaction=True)


def index_by_id(items):
    return {item["id"]: item for item in items}


@pytest.mark.parametrize("seed", range(3))
def test_an_old_view_plus_the_changes_equals_a_fresh_view(seed):
    generator, messages = random.Random(seed), [send_message("first")]

    def sample_tags():
        return generator.sample(["web", "ui", "设计"], generator.randrange(3))

    def apply_random_change():
        message = generator.choice(messages)
        generator.choice(
            [
                lambda: messages.append(send_message(f"message {len(messages)}", tags=sample_tags())),
                lambda: set_tags(message, sample_tags()),
                lambda: update_message_text(message, f"edit {generator.random()}"),
                lambda: stop_turn(message.turns.get().pk),
            ]
        )()

    for _ in range(8):
        old_page = get_message_page(limit=200)
        for _ in range(5):
            apply_random_change()
        _, frames = read_changes(old_page["change"])
        add_html(filter_unrendered_messages(frame.get("message", {}) for frame in frames))
        fresh_page = get_message_page(limit=200)
        for kind in ("message", "topic"):
            changed_items = [frame[kind] for frame in frames if frame["type"] == kind]
            assert index_by_id(old_page[f"{kind}s"] + changed_items) == index_by_id(fresh_page[f"{kind}s"])


def test_a_deletion_too_many_changes_or_an_unknown_change_number_causes_a_reset():
    messages = [send_message(text) for text in "abc"]
    Message.objects.bulk_create(
        Message(place=messages[0].place, revision=1) for _ in range(replay.MAX_REPLAY_MESSAGES)
    )
    latest_change = get_message_page()["change"]
    assert read_changes(latest_change)[1] == []
    assert read_changes(0)[1] == read_changes(latest_change + 1)[1] == [{"type": "reset"}]
    delete_message(messages[0].pk)
    assert read_changes(latest_change)[1] == [{"type": "reset"}]
