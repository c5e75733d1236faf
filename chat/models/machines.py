"""Tables used only on PostgreSQL. SQLite supports one machine, so they stay empty there."""

from django.db import models
from django.db.models.functions import Now


class Machine(models.Model):
    """One home directory on one host."""

    id = models.CharField(primary_key=True, max_length=12)
    name = models.CharField(max_length=200)
    # True once the machine has run the dispatch service, so it may have session directories.
    is_dispatcher = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name


class Heartbeat(models.Model):
    holder = models.CharField(primary_key=True, max_length=32)
    machine = models.ForeignKey(Machine, models.CASCADE, related_name="heartbeats")
    is_dispatcher = models.BooleanField()
    at = models.DateTimeField(db_default=Now())  # Database time, to avoid clock skew between machines.

    def __str__(self) -> str:
        return self.holder


class CommitRecord(models.Model):
    """A commit marker of a recent transaction. See `chat.runtime.commit_markers`."""

    slot = models.IntegerField(primary_key=True)
    token = models.BigIntegerField()

    def __str__(self) -> str:
        return f"CommitRecord {self.slot}"


class SavedDiff(models.Model):
    """A ticket's diff as of its last turn, for machines that do not have the ticket's directory."""

    ticket = models.OneToOneField("Ticket", models.CASCADE, primary_key=True, related_name="+")
    # Not a JSONField: PostgreSQL's `jsonb` rejects some characters that a patch can contain.
    diff_json = models.TextField()

    def __str__(self) -> str:
        return f"Diff {self.pk}"
