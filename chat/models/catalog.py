from django.db import models


class Catalog(models.Model):
    """The cached model list of one agent."""

    agent = models.OneToOneField("Agent", models.CASCADE, primary_key=True, related_name="catalog")
    fingerprint = models.CharField(max_length=64, blank=True)  # Hash of the agent's settings at fetch time.
    model_infos = models.JSONField(default=list)  # The fields of each `ModelInfo`.
    error = models.TextField(blank=True)
    refresh_requested = models.BooleanField(default=False)
    holder = models.CharField(max_length=32, blank=True)  # The lease holder during a refresh.

    def __str__(self) -> str:
        return str(self.agent)
