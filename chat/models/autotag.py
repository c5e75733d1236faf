from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _


class TaggingRun(models.Model):
    """One pass of the auto-tagger, from the newest message to the oldest."""

    class State(models.TextChoices):
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")
        CANCELLED = "cancelled", _("Cancelled")

    state = models.CharField(max_length=16, choices=State, default=State.RUNNING)
    holder = models.CharField(max_length=32, blank=True)
    started_at_change = models.BigIntegerField()
    cursor = models.BigIntegerField()  # Messages with `pk >= cursor` have been processed.
    total = models.PositiveIntegerField()
    read = models.PositiveIntegerField(default=0)
    tagged = models.PositiveIntegerField(default=0)  # Includes replies that inherited tags.
    error = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["state"], condition=Q(state="running"), name="one_tagging_run")
        ]

    def __str__(self) -> str:
        return self.get_state_display()
