import asyncio

import pytest
from django.db import connection

from chat.models import Place, Ticket
from chat.runtime.executors import run_in_database_thread


@pytest.mark.parametrize(("old_state", "new_state"), [("working", "done"), ("done", "queued")])
def test_a_ticket_that_changes_while_the_list_is_read_is_listed_once(
    transactional_db, get, old_state, new_state
):
    Ticket.objects.create(title="Mend the header", place=Place.get_panel(), state=old_state)

    def update_state_after_read(execute, sql, *arguments):
        result = execute(sql, *arguments)
        if 'FROM "chat_ticket"' in sql:
            asyncio.run(run_in_database_thread(Ticket.objects.update, state=new_state))
        return result

    with connection.execute_wrapper(update_state_after_read):
        assert [ticket["state"] for ticket in get("tickets").json()["tickets"]] == [old_state]
