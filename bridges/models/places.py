"""A channel's conversations, and the messages, reactions, previews and threads posted in them."""

from django.db import models

from bridges.transport import ReactionStatus
from chat.models.places import generate_nonce


class ChannelPlace(models.Model):
    """The platform-specific data of a `Place`."""

    KEY_PREFIX = "channel-"

    channel = models.ForeignKey("Channel", models.CASCADE, related_name="places")
    place = models.OneToOneField("chat.Place", models.CASCADE, primary_key=True, related_name="on_channel")
    address = models.CharField(max_length=300)
    name = models.CharField(max_length=200)
    group = models.BooleanField()
    is_account_holder_chat = models.BooleanField(default=False)
    # True for the conversation that the channel's settings or credentials specify.
    is_default_conversation = models.BooleanField(default=False)
    # The other participant of a direct chat.
    peer = models.ForeignKey("Sender", models.SET_NULL, null=True, related_name="+")
    last_received_at = models.DateTimeField(null=True)  # Time of the last message from an allowed sender.
    sent_count_since_received = models.PositiveIntegerField(default=0)
    last_sent_id = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["channel", "address"], name="address_once")]

    def __str__(self) -> str:
        return self.name


class RemoteMessage(models.Model):
    """A platform message id that no `Message.external_id` holds: a sent part, or a rejected inbound."""

    channel = models.ForeignKey("Channel", models.CASCADE, related_name="+", db_index=False)
    remote_id = models.CharField(max_length=200)
    is_outbound = models.BooleanField()
    # The message that the part belongs to, or the notice that answers the rejected inbound message.
    message = models.ForeignKey("chat.Message", models.SET_NULL, null=True, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["channel", "remote_id"], name="remote_messages")]

    def __str__(self) -> str:
        return self.remote_id


class Reaction(models.Model):
    """A reaction on a user's message that still has to follow the state of the message's turn."""

    place = models.ForeignKey(ChannelPlace, models.CASCADE, related_name="+")
    message = models.OneToOneField("chat.Message", models.CASCADE, related_name="+")
    displayed_status = models.CharField(
        max_length=8, blank=True, choices=[(status.name, status.name) for status in ReactionStatus]
    )

    def __str__(self) -> str:
        return self.displayed_status


class Preview(models.Model):
    """A turn's preview that must be removed later. The row is stored before the preview is posted."""

    place = models.ForeignKey(ChannelPlace, models.CASCADE, related_name="+")
    turn = models.OneToOneField("chat.Turn", models.SET_NULL, null=True, related_name="+")
    nonce = models.CharField(max_length=16, default=generate_nonce)
    remote_id = models.CharField(max_length=200, blank=True)

    def __str__(self) -> str:
        return self.remote_id


class PendingThread(models.Model):
    """A queued job that creates a ticket's thread on the acknowledgement message `remote_id`."""

    place = models.ForeignKey(ChannelPlace, models.CASCADE, related_name="+")
    ticket = models.OneToOneField("chat.Ticket", models.CASCADE, related_name="+")
    remote_id = models.CharField(max_length=200)

    def __str__(self) -> str:
        return self.remote_id
