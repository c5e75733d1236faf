from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any

from django.conf import settings as project_settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from bridges.models.senders import Sender
from bridges.pairing import generate_code
from bridges.registry import SPECS
from bridges.transport import Settings, TransportSpec
from chat.models import Secret
from chat.utils.languages import override_language

# The masker (`chat.runtime.masking`) masks every value that a `Secret` stores under this key.
SECRETS_KEY = "secrets"


class Channel(models.Model):
    """The configuration of one connection to a platform. Its runtime state is in `Connection`."""

    public_id = models.CharField(
        _("id"), max_length=64, unique=True, help_text=_("Its id in a configuration file.")
    )
    name = models.CharField(_("name"), max_length=100, help_text=_("Shown on its messages in the panel."))
    type = models.CharField(_("type"), max_length=32, editable=False)
    transport = models.CharField(_("transport"), max_length=32)
    enabled = models.BooleanField(
        _("enabled"), default=True, help_text=_("While it is off, replies for it wait in the outbox.")
    )
    agent = models.ForeignKey(
        "chat.Agent",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("agent"),
        help_text=_("Answers here in place of the default agent."),
    )
    instructions = models.TextField(
        _("instructions"), blank=True, help_text=_("Given to the agent with each message from this channel.")
    )
    private = models.BooleanField(
        _("private"),
        default=False,
        help_text=_(
            "Only you can read this room, so your messages in it share the panel's conversation. "
            "Your own DM and your own WeChat are private without this."
        ),
    )
    mirror = models.BooleanField(
        _("mirror"), default=False, help_text=_("Also send here every reply to a message typed in the panel.")
    )
    is_default = models.BooleanField(
        _("default"),
        default=False,
        help_text=_(
            "The one channel for output that no place asked for. Replies go to the place that asked."
        ),
    )
    forward_tool_calls = models.BooleanField(
        _("forward tool calls"),
        default=False,
        help_text=_("Start each reply with the tools that the agent used and the start of their results."),
    )
    min_reply_chars = models.PositiveIntegerField(
        _("shortest reply"), default=0, help_text=_("A reply with fewer characters stays in the panel.")
    )
    language = models.CharField(
        _("language"),
        max_length=16,
        blank=True,
        choices=project_settings.LANGUAGES,
        help_text=_("Of Superchat's own notices. The agent answers in the sender's language."),
    )
    # The transport's settings, except the `SecretField` values, which are in `secret_options`.
    options = models.JSONField(default=dict, editable=False)
    secret_options = models.OneToOneField(
        Secret, models.SET_NULL, null=True, editable=False, related_name="+"
    )
    requires_pairing = models.BooleanField(default=False, editable=False)
    # The pairing code. Kept after use, so that a replay of the pairing message is not stored in the stream.
    code = models.CharField(max_length=16, default=generate_code, editable=False)

    class Meta:
        verbose_name = _("channel")
        verbose_name_plural = _("channels")
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["is_default"], condition=models.Q(is_default=True), name="one_default_channel"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def validate_constraints(self, exclude: Collection[str] | None = None) -> None:
        """Skip the `is_default` constraint, because `save_channel` unsets the previous default."""
        super().validate_constraints({*(exclude or ()), "is_default"})

    @property
    def spec(self) -> TransportSpec:
        return SPECS[self.transport]

    @property
    def pairing_code(self) -> str:
        return (
            self.code
            if self.requires_pairing and not self.senders.filter(role=Sender.Role.OWNER).exists()
            else ""
        )

    def decrypt_secrets(self) -> dict[str, Any]:
        return self.secret_options.decrypt()[SECRETS_KEY] if self.secret_options else {}

    def decrypt_settings(self) -> Settings:
        """Return options and decrypted secrets. A setting with no stored value gets its initial value."""
        fields = self.spec.form().fields
        initial_values = {
            name: "" if field.initial is None else field.initial for name, field in fields.items()
        }
        return {**initial_values, **self.options, **self.decrypt_secrets()}

    def override_language(self) -> AbstractContextManager[None]:
        return override_language(self.language)


class Connection(models.Model):
    """A channel's lease, runtime state, credentials and cursors, shared between processes."""

    class State(models.TextChoices):
        CONNECTING = "connecting", _("Connecting")
        CONNECTED = "connected", _("Connected")
        LIMITED = "limited", _("Needs attention")
        RECONNECTING = "reconnecting", _("Reconnecting")
        BROKEN = "broken", _("Stopped by an error")
        SIGNED_OUT = "signed-out", _("Signed out")
        SCAN = "scan", _("Waiting for a scan")
        SCANNED = "scanned", _("Scanned")
        PIN = "pin", _("Waiting for the PIN")
        # These states are never stored: `bridges.status.get_status` derives them.
        DISABLED = "disabled", _("Disabled")
        NOT_RUNNING = "not-running", _("Not running")
        HOLDING = "holding", _("Holding replies")

    TERMINAL_STATES = (State.BROKEN, State.SIGNED_OUT)

    channel = models.OneToOneField(Channel, models.CASCADE, primary_key=True, related_name="connection")
    holder = models.CharField(max_length=32, blank=True)
    # Fencing epoch, incremented for each run. Writes from a run with an older epoch are rejected.
    epoch = models.PositiveIntegerField(default=0)
    state = models.CharField(max_length=16, choices=State, default=State.CONNECTING)
    detail = models.TextField(blank=True)
    state_changed_at = models.DateTimeField(default=timezone.now)
    account = models.CharField(max_length=200, blank=True)
    cursors = models.JSONField(default=dict)
    credentials = models.OneToOneField(Secret, models.SET_NULL, null=True, related_name="+")
    is_login_requested = models.BooleanField(default=False)
    qr_text = models.TextField(blank=True)
    pin = models.CharField(max_length=16, blank=True)

    def __str__(self) -> str:
        return str(self.channel)

    def decrypt_credentials(self) -> dict[str, Any]:
        return self.credentials.decrypt() if self.credentials else {}
