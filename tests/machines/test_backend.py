from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from django.db import connection

from chat.models import Agent, Place
from superchat.postgresql.base import DatabaseWrapper

pytestmark = pytest.mark.postgresql


def test_postgresql_accepts_the_values_that_sqlite_accepts(db):
    Place.objects.create(key="a\0b", type="t" * 100, name="n")
    assert Place.objects.filter(key="a\0b").values_list("key", "type").get() == ("a\ufffdb", "t" * 100)
    Agent.objects.create(name="odd", command=["a\0", {"\ud800": "\\u0000"}])
    assert Agent.objects.get().command == ["a\ufffd", {"\ufffd": "\\u0000"}]


def test_a_query_waits_past_the_pool_timeout_while_all_connections_are_busy(db):
    pool_settings = {**connection.settings_dict, "OPTIONS": {"pool": {"min_size": 1, "max_size": 1}}}

    def run_query():
        second_connection = DatabaseWrapper(pool_settings, "pooled")
        try:
            return second_connection.cursor().execute("SELECT 1").fetchone()
        finally:
            second_connection.close()

    (first_connection := DatabaseWrapper(pool_settings, "pooled")).ensure_connection()
    first_connection.pool.timeout = 0.01
    with ThreadPoolExecutor(1) as executor:
        wait([query_future := executor.submit(run_query)], timeout=first_connection.pool.timeout * 50)
        first_connection.close()
        assert query_future.result() == (1,)
    first_connection.close_pool()
