from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from chat.runtime.actions import action
from chat.stream.topics import find_or_create_topics
from tests.support.waiting import wait_until

pytestmark = pytest.mark.postgresql


def is_blocking_another_session():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
        return cursor.fetchone()


def test_admin_form_validation_waits_for_a_concurrent_transaction(transactional_db, admin_client):
    @action
    def create_topic_during_post():
        find_or_create_topics(["web"])
        response_future = executor.submit(admin_client.post, "/admin/chat/topic/add/", {"name": "web"})
        wait_until(is_blocking_another_session)
        return response_future

    with ThreadPoolExecutor(1) as executor:
        assert "There is already a topic" in create_topic_during_post().result().content.decode()
        executor.submit(lambda: connection.close())
