"""A marker row in each transaction shows whether it committed if the connection drops during COMMIT.

Without the marker, a PostgreSQL write would be either lost or repeated.
"""

import secrets
import time
from dataclasses import dataclass

from django.db import DatabaseError, connection, transaction

from chat.models import CommitRecord
from chat.runtime import counters

SLOT_COUNT = 100_000  # Slots are reused as a ring buffer, so no rows need pruning.
RETRY_DELAY_SECONDS = 0.2


@dataclass(frozen=True)
class CommitMarker:
    slot: int
    token: int


def write_marker(change_number: int) -> CommitMarker:
    marker = CommitMarker(change_number % SLOT_COUNT, secrets.randbits(63))
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO chat_commitrecord (slot, token) VALUES (%s, %s) "
            "ON CONFLICT (slot) DO UPDATE SET token = excluded.token",
            [marker.slot, marker.token],
        )
    return marker


def is_committed(marker: CommitMarker) -> bool:
    """Return whether the transaction that wrote `marker` committed. Blocks until the database responds."""
    while True:
        connection.close()
        try:
            with transaction.atomic():
                # Locking the counter row waits for the marker's transaction, if that is still open.
                counters.increment_values({counters.CHANGE_NUMBER: 0})
                return CommitRecord.objects.filter(**vars(marker)).exists()
        except DatabaseError:
            time.sleep(RETRY_DELAY_SECONDS)
