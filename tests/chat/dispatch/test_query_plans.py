"""Building a prompt must not scan an index whose size grows with the whole history."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from chat.agents.actions import save_agent
from chat.dispatch.actions import claim_turns
from chat.dispatch.prompt import _load_transcript
from chat.models import Agent
from chat.tickets.visibility import MAX_RECENT_TICKETS, build_ticket_reports
from tests.support.stream import make_place, send_message

pytestmark = [pytest.mark.sqlite, pytest.mark.django_db(transaction=True)]


@pytest.fixture(autouse=True)
def default_agent():
    save_agent(Agent(name="scripted", type="model", base_url="http://127.0.0.1:9", model="m"))


def explain_queries(function, *arguments):
    with CaptureQueriesContext(connection) as queries:
        function(*arguments)
    with connection.cursor() as cursor:
        return str([cursor.execute(f"EXPLAIN QUERY PLAN {query['sql']}").fetchall() for query in queries])


def test_a_groups_ticket_reports_do_not_scan_its_messages():
    place = make_place("room", group=True)
    for index in range(MAX_RECENT_TICKETS):
        send_message(f"open a ticket: task {index}", place)

    plans = explain_queries(build_ticket_reports, place, True)

    assert "chat_turn_ticket_id" in plans and "chat_message_place_id" not in plans


def test_a_transcript_does_not_scan_the_turns_of_other_contexts():
    send_message("hello")
    (job,) = claim_turns("holder", ())

    plans = explain_queries(_load_transcript, job)

    assert "chat_turn_context" in plans and "turns_by_state" not in plans
