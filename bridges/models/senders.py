from collections.abc import Collection

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat.stream.authors import Author


class Sender(models.Model):
    """A platform user who has written to a channel, or has been assigned a role on it."""

    class Role(models.TextChoices):
        OWNER = "owner", _("Owner")
        APPROVER = "approver", _("Approver")
        GUEST = "guest", _("Guest")
        WAITING = "waiting", _("Waiting")
        BLOCKED = "blocked", _("Blocked")

    APPROVER_ROLES = (Role.OWNER, Role.APPROVER)
    ALLOWED_ROLES = (*APPROVER_ROLES, Role.GUEST)

    channel = models.ForeignKey("Channel", models.CASCADE, related_name="senders", verbose_name=_("channel"))
    external_id = models.CharField(
        _("id on the platform"),
        max_length=200,
        help_text=_(
            "Someone who has already written is in the list of senders, so there is no id to look up."
        ),
    )
    name = models.CharField(_("name"), max_length=200, blank=True)
    role = models.CharField(
        _("role"),
        max_length=16,
        choices=Role,
        default=Role.GUEST,
        help_text=_(
            "A guest can talk to the agent, which asks before it acts. An approver can also answer those "
            "requests. The one owner has the agent's full permissions. The others reach no agent."
        ),
    )
    is_name_only = models.BooleanField(
        _("known by display name only"),
        default=False,
        editable=False,
        help_text=_("Anyone can take a display name, so this sender can be a guest at most."),
    )
    is_imported = models.BooleanField(default=False, editable=False)  # A later import may revoke the role.
    created_at = models.DateTimeField(_("first seen"), default=timezone.now, editable=False)

    class Meta:
        verbose_name = _("sender")
        verbose_name_plural = _("senders")
        constraints = [
            models.UniqueConstraint(fields=["channel", "external_id"], name="sender_once"),
            models.UniqueConstraint(fields=["channel"], condition=models.Q(role="owner"), name="one_owner"),
        ]

    def __str__(self) -> str:
        return self.name or self.external_id

    def validate_constraints(self, exclude: Collection[str] | None = None) -> None:
        """Skip the `one_owner` constraint, because `save_sender` demotes the previous owner."""
        super().validate_constraints({*(exclude or ()), "role"})

    @property
    def is_allowed(self) -> bool:
        return self.role in self.ALLOWED_ROLES

    def to_author(self) -> Author:
        return Author(
            name=str(self),
            id=self.external_id,
            owner=self.role == self.Role.OWNER,
            approver=self.role in self.APPROVER_ROLES,
        )
