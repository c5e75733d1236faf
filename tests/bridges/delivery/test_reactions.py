import pytest
from django.db import connection

from bridges.delivery.reactions import BATCH_SIZE, get_outdated_reactions
from bridges.models import Channel, ChannelPlace, Reaction
from chat.models import Delivery, Message
from tests.support.stream import make_place


@pytest.mark.sqlite
def test_the_cost_of_finding_outdated_reactions_does_not_grow_with_the_backlog(db):
    channel = Channel.objects.create(public_id="d", name="Main", transport="discord")
    place = ChannelPlace.objects.create(channel=channel, place=make_place("room"), address="1", group=True)

    def add_backlog_and_count_query_steps(message_count):
        messages = Message.objects.bulk_create(Message(place=place.place) for _ in range(message_count))
        Delivery.objects.bulk_create(Delivery(message=message, place=place.place) for message in messages)
        Reaction.objects.bulk_create(Reaction(message=message, place=place) for message in messages)
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 100)
        try:
            assert len(get_outdated_reactions(channel.pk)) == BATCH_SIZE
        finally:
            connection.connection.set_progress_handler(None, 0)
        return len(steps)

    baseline_step_count = add_backlog_and_count_query_steps(BATCH_SIZE)
    assert add_backlog_and_count_query_steps(50 * BATCH_SIZE) < 2 * baseline_step_count
