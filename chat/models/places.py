import secrets
from contextlib import AbstractContextManager

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat.utils.languages import override_language

PANEL_TYPE = "panel"
TERMINAL_TYPE = "terminal"  # The terminal of an attached pi.


class Place(models.Model):
    """The source of a message and the destination of its reply. Each channel maintains its own places."""

    key = models.CharField(max_length=400, unique=True)
    type = models.CharField(_("type"), max_length=32)
    name = models.CharField(_("name"), max_length=400)
    private = models.BooleanField(_("private"), default=False)
    group = models.BooleanField(_("group"), default=False)
    mirror = models.BooleanField(_("mirror"), default=False)
    is_default = models.BooleanField(_("default"), default=False)  # Receives messages with no origin place.
    agent = models.ForeignKey("Agent", models.SET_NULL, null=True, blank=True, related_name="+")
    # Set if this place is a ticket's thread.
    ticket = models.ForeignKey("Ticket", models.SET_NULL, null=True, related_name="threads")
    instructions = models.TextField(blank=True)
    format_hint = models.TextField(blank=True)
    language = models.CharField(max_length=16, blank=True)  # For the panel: set by its latest message.

    class Meta:
        verbose_name = _("place")
        verbose_name_plural = _("places")
        indexes = [models.Index(fields=["id"], condition=models.Q(mirror=True), name="mirror_places")]

    def __str__(self) -> str:
        return str(_("Panel")) if self.is_panel else self.name

    @classmethod
    def get_panel(cls) -> Place:
        defaults = {"type": PANEL_TYPE, "name": PANEL_TYPE, "private": True, "format_hint": "Write Markdown."}
        return cls.objects.get_or_create(key=PANEL_TYPE, defaults=defaults)[0]

    @property
    def is_panel(self) -> bool:
        return self.key == PANEL_TYPE

    @property
    def is_terminal(self) -> bool:
        return self.type == TERMINAL_TYPE

    def override_language(self) -> AbstractContextManager[None]:
        return override_language(self.language or settings.LANGUAGE_CODE)


def generate_nonce() -> str:
    return secrets.token_hex(8)


class Delivery(models.Model):
    """A queued job that sends one message to one place: a row of the transactional outbox."""

    class State(models.TextChoices):
        PENDING = "pending", _("Pending")
        HELD = "held", _("Held")
        SENT = "sent", _("Sent")
        FAILED = "failed", _("Failed")
        CANCELLED = "cancelled", _("Cancelled")

    OPEN = (State.PENDING, State.HELD)

    message = models.ForeignKey(
        "Message", models.CASCADE, related_name="deliveries", verbose_name=_("message")
    )
    place = models.ForeignKey(Place, models.PROTECT, related_name="deliveries", verbose_name=_("place"))
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.PENDING)
    nonce = models.CharField(max_length=16, default=generate_nonce, editable=False)
    # Stored before the first attempt, so that an edit or an upgrade cannot change the unsent parts.
    parts = models.JSONField(null=True, editable=False)
    parts_sent = models.PositiveIntegerField(_("parts sent"), default=0)
    attempts = models.PositiveIntegerField(_("failed attempts"), default=0)
    # How often the platform has blocked the current part. Transient errors do not count.
    rejection_count = models.PositiveIntegerField(default=0, editable=False)
    error = models.TextField(_("last error"), blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    due_at = models.DateTimeField(_("next attempt"), default=timezone.now)
    ended_at = models.DateTimeField(_("ended"), null=True, blank=True)

    class Meta:
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")
        constraints = [models.UniqueConstraint(fields=["message", "place"], name="delivery_once")]
        indexes = [models.Index(fields=["state", "place", "id"], name="deliveries_by_state")]

    def __str__(self) -> str:
        return _("Delivery") + f" {self.pk}"
