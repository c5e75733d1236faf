from datetime import datetime
from functools import partial
from importlib import import_module
from inspect import signature
from itertools import product
from pkgutil import walk_packages
from types import FunctionType
from uuid import UUID

import pytest
from django.db import transaction
from django.db.models import F, Model
from django.utils import timezone

import bridges
import chat
from bridges.configuration.importer import import_channel
from bridges.models import (
    Channel,
    ChannelPlace,
    Connection,
    PendingThread,
    Preview,
    Reaction,
    RemoteMessage,
    Sender,
)
from chat.agents.actions import save_agent
from chat.models import Agent, Approval, Delivery, FormerTopicName, Message, Place, Session, Step, Topic, Turn
from chat.tickets.settings import update_work_settings
from chat.utils.compiled_queries import compiled_query, compiled_update, insert_row, update_row
from tests.support.stream import send_message

QUERIES = [
    lambda ids, at: Message.objects.filter(pk__in=ids, text__contains="'; %s").values_list("text"),
    lambda ids, at: Message.objects.filter(pk__in=ids, text="'; %s --").values_list("text"),
    lambda ids, at: (
        Message.objects.filter(pk__in=ids, at__lte=at)
        .order_by("pk")
        .values("at", "tagged", place_is=F("place__type"))
    ),
    lambda ids, at: (
        Turn.objects.filter(message__in=ids).order_by("-pk").values_list("context", "ended_at", "allow_all")
    ),
    lambda ids, at: (
        Message.objects.filter(pk__in=ids, role="user").order_by("-at").values_list("text", flat=True)[:1]
    ),
]


@pytest.mark.parametrize("query", QUERIES)
def test_a_compiled_query_returns_the_same_rows_as_its_queryset(db, query):
    ids, run_query = (
        [send_message(text).pk for text in ("one", "@web two", "'; %s --")],
        compiled_query(query),
    )
    for selected_ids in (ids, ids[1:2], []):
        assert run_query(selected_ids, now := timezone.now()) == list(query(selected_ids, now))


def test_compiled_queries_load_relations_and_compiled_updates_match_the_orm(db, django_assert_num_queries):
    message, now = send_message("hello"), timezone.now()
    end_turn = compiled_update(
        lambda pk, at: (Turn.objects.filter(message=pk), {"ended_at": at, "epoch": F("epoch") + 1})
    )
    assert (end_turn(message.pk, now), end_turn(0, now)) == (1, 0)
    read_turns = compiled_query(
        lambda at: Turn.objects.filter(ended_at=at).select_related("message__place", "ticket")
    )
    with django_assert_num_queries(1):
        [turn] = read_turns(now)
        assert (turn.ended_at, turn.epoch, turn.ticket, turn.message.place.private) == (now, 1, None, True)


def test_one_row_is_inserted_and_updated_as_the_orm_would(db):
    first, second, now = send_message("one"), send_message("two"), timezone.now()
    delivery = insert_row(Delivery(message=first, place=first.place, parts=[{"text": "'; %s 好"}]))
    other_delivery = insert_row(Delivery(message=second, place=first.place))
    assert list(Delivery.objects.order_by("pk").values()) == [
        {field.attname: getattr(row, field.attname) for field in Delivery._meta.fields}
        for row in (delivery, other_delivery)
    ]

    update_row(
        delivery,
        message=(third := send_message("three")),
        ended_at=now,
        parts=None,
        state=Delivery.State.SENT,
    )
    assert Delivery.objects.get(message=third, ended_at=now, parts__isnull=True, state="sent") == delivery


def find_compiled_queries():
    """Return every function in `chat` and `bridges` decorated with `compiled_query` or `compiled_update`."""
    compiled_code = {compiled_query(len).__code__, compiled_update(len).__code__}
    modules = [
        import_module(module.name)
        for package in (chat, bridges)
        for module in walk_packages(package.__path__, f"{package.__name__}.")
    ]
    values = (value for module in modules for value in list(vars(module).values()))
    functions = {value for value in values if type(value) is FunctionType and value.__code__ in compiled_code}
    return sorted(functions, key=lambda function: (function.__module__, function.__name__))


@pytest.fixture
def sample_arguments(db):
    """Fill every table that a compiled query reads, and return sample values by parameter type."""
    save_agent(Agent(name="pi", type="pi"), api_key="key")
    update_work_settings(orchestrator=Agent.objects.get())
    channel = import_channel({"id": "d", "type": "discord", "channel": "5", "botToken": "t", "mirror": True})
    Sender.objects.create(channel=channel, external_id="x", role=Sender.Role.GUEST)
    Connection.objects.update(epoch=1)
    channel_place = ChannelPlace.objects.get()
    place = channel_place.place
    message = send_message("@x start a new worker to fix it", place, client_id="x", external_id="x")
    send_message("hello", place)
    send_message("start a new worker to wait")
    turn = message.turns.get()
    Turn.objects.filter(pk=turn.pk).update(state="running", draft_id="x", prompt="fix it")
    Session.objects.filter(pk=turn.session_id).update(key="x")
    Approval.objects.create(step=Step.objects.create(turn=turn))
    Delivery.objects.create(message=message, place=place, state="held")
    orphaned_delivery = Delivery.objects.create(
        message=message, place=Place.objects.create(key=f"{ChannelPlace.KEY_PREFIX}gone")
    )
    Delivery.objects.create(message=Message.objects.get(text="hello"), place=place)
    import_channel({"id": "e", "type": "discord", "channel": "5", "botToken": "other"})
    FormerTopicName.objects.create(key="x")
    RemoteMessage.objects.create(channel=channel, remote_id="x", is_outbound=True)
    Reaction.objects.create(place=channel_place, message=message)
    Preview.objects.create(place=channel_place, turn=turn)
    PendingThread.objects.get_or_create(place=channel_place, ticket=turn.ticket)
    models = (Channel, Place, Message, Turn, Topic, Session, Delivery, Reaction)
    ids = sorted(
        {
            0,
            1,
            orphaned_delivery.pk,
            *(pk for model in models for pk in model.objects.values_list("pk", flat=True)),
        }
    )
    return {
        int: ids,
        list[int]: [ids, []],
        str: ["x", "5", "discord"],
        UUID: [turn.context],
        datetime: [timezone.now()],
    }


def serialize_row(row):
    """A model instance compares by primary key alone, so compare its columns and loaded relations."""
    if not isinstance(row, Model):
        return row
    columns = {field.attname: vars(row).get(field.attname) for field in row._meta.concrete_fields}
    loaded_relations = [
        field for field in row._meta.concrete_fields if field.is_relation and field.is_cached(row)
    ]
    return columns | {field.name: serialize_row(field.get_cached_value(row)) for field in loaded_relations}


def run_and_roll_back(update, model):
    with transaction.atomic():
        result = update(), list(model.objects.order_by("pk").values())
        transaction.set_rollback(True)
    return result if result[0] else []


def test_each_compiled_query_equals_its_plain_queryset(sample_arguments):
    functions, untested_names = find_compiled_queries(), []
    assert len(functions) > 30
    for function in functions:
        results, parameters = [], signature(function).parameters.values()
        for arguments in product(*(sample_arguments[parameter.annotation] for parameter in parameters)):
            plain_query = function.__wrapped__(*arguments)
            if isinstance(plain_query, tuple):
                queryset, values = plain_query
                expected = run_and_roll_back(partial(queryset.update, **values), queryset.model)
                actual = run_and_roll_back(partial(function, *arguments), queryset.model)
            else:
                expected, actual = (
                    list(map(serialize_row, plain_query)),
                    list(map(serialize_row, function(*arguments))),
                )
            assert actual == expected, (function.__qualname__, arguments)
            results += expected
        if not results:
            untested_names.append(f"{function.__module__}.{function.__name__}")
    assert untested_names == [], "Add rows for these queries to sample_arguments."
