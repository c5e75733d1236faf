from contextlib import contextmanager

import pytest
from django.db import connection, transaction


def _reject_nul(execute, sql, parameters, many, context):
    assert "\\x00" not in repr(parameters).replace("\\\\", ""), f"PostgreSQL would reject {parameters}"
    return execute(sql, parameters, many, context)


@pytest.fixture
def isolate_example(db):
    """A context manager for one example: rolls back its writes, and fails if a query parameter has a NUL."""

    @contextmanager
    def isolate_example():
        with connection.execute_wrapper(_reject_nul), transaction.atomic():
            yield
            transaction.set_rollback(True)

    return isolate_example
