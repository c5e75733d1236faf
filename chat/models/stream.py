import uuid

from django.core.files.storage import default_storage
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from chat.models.agents import validate_workspace
from chat.utils import limits
from chat.utils.compiled_queries import compiled_query

MESSAGE_ID_PREFIX = "m-"


def generate_message_id() -> str:
    return f"{MESSAGE_ID_PREFIX}{uuid.uuid4()}"


def generate_topic_id() -> str:
    return f"tp-{uuid.uuid4()}"


class Counter(models.Model):
    """A change number or a running total. See `chat.runtime.actions`."""

    name = models.CharField(primary_key=True, max_length=32)
    value = models.BigIntegerField()

    def __str__(self) -> str:
        return self.name


class Topic(models.Model):
    public_id = models.CharField(
        _("id"), max_length=64, unique=True, default=generate_topic_id, editable=False
    )
    name = models.CharField(
        _("name"),
        max_length=limits.MAX_TOPIC_NAME_CHARACTERS,
        help_text=_("Write @name in a message to tag it."),
    )
    key = models.TextField(unique=True, editable=False)
    agent = models.ForeignKey(
        "Agent",
        models.PROTECT,
        null=True,
        blank=True,
        verbose_name=_("agent"),
        help_text=_("Answers messages whose first tag is this topic, in a session of their own."),
    )
    workspace = models.CharField(
        _("workspace"),
        max_length=1000,
        blank=True,
        validators=[validate_workspace],
        help_text=_("Replaces the agent's workspace for those messages."),
    )
    instructions = models.TextField(
        _("instructions"), blank=True, help_text=_("Given to the agent with each message that has this tag.")
    )
    guests = models.BooleanField(
        _("shared with guests"),
        default=False,
        help_text=_("Lets a guest's tag select this topic's agent, workspace and instructions."),
    )
    archived = models.BooleanField(
        _("archived"),
        default=False,
        help_text=_("Collapsed in the panel, until a message has this tag again."),
    )
    merged_ids = models.JSONField(default=list, editable=False)  # The `public_id` of each merged topic.
    message_count = models.PositiveIntegerField(_("messages"), default=0, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)
    updated_at = models.DateTimeField(_("last used"), default=timezone.now, editable=False)
    revision = models.BigIntegerField(default=0, db_index=True, editable=False)

    class Meta:
        verbose_name = _("topic")
        verbose_name_plural = _("topics")

    def __str__(self) -> str:
        return self.name

    @property
    def has_own_session(self) -> bool:
        return bool(self.agent_id or self.workspace)

    def build_message_filter(self) -> models.Exists:
        """A subquery for filtering a few turns. A join would scan all of the topic's messages."""
        return models.Exists(Tag.objects.filter(topic=self, message=models.OuterRef("message")))


class FormerTopicName(models.Model):
    """A former name of a topic with an agent or workspace. Its tag must not fall back to the defaults."""

    key = models.TextField(unique=True)
    topic = models.ForeignKey(Topic, models.SET_NULL, null=True, related_name="+")  # Null if it was deleted.

    def __str__(self) -> str:
        return self.key


class Message(models.Model):
    """One entry of the stream. The primary key is its position."""

    class Role(models.TextChoices):
        USER = "user", _("Person")
        AGENT = "agent", _("Agent")
        NOTICE = "notice", _("Notice")

    class Kind(models.TextChoices):
        ERROR = "error", _("Failure")
        STOPPED = "stopped", _("Stopped")
        RETRY = "retry", _("Reply on a retry")
        APPROVAL = "approval", _("Approval")
        CONTROL = "control", _("Control")
        TICKET = "ticket", _("Ticket opened")

    public_id = models.CharField(
        _("id"), max_length=128, unique=True, default=generate_message_id, editable=False
    )
    role = models.CharField(_("role"), max_length=8, choices=Role)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, blank=True)
    text = models.TextField(_("text"), blank=True)
    html = models.TextField(blank=True, editable=False)
    quote = models.TextField(_("quoted text"), blank=True)
    at = models.DateTimeField(_("time"), default=timezone.now)
    place = models.ForeignKey("Place", models.PROTECT, related_name="messages", verbose_name=_("place"))
    external_id = models.CharField(_("id on the platform"), max_length=200, blank=True)
    sender_name = models.CharField(_("sender"), max_length=200, blank=True)
    sender_id = models.CharField(_("sender's id"), max_length=200, blank=True)
    from_guest = models.BooleanField(_("from a guest"), default=False)
    reply_to = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="replies", verbose_name=_("answers")
    )
    ticket = models.ForeignKey(
        "Ticket", models.SET_NULL, null=True, blank=True, related_name="messages", verbose_name=_("ticket")
    )
    # For a reply to another place's message: the agent that answered there. It replaces `place.agent`.
    inherited_agent_id = models.BigIntegerField(null=True, editable=False)
    unread = models.BooleanField(default=False, editable=False)
    needs_you = models.BooleanField(default=False, editable=False)  # A failure, or a worker's question.
    # Denormalized flags, which avoid tag and attachment queries that would return no rows.
    tagged = models.BooleanField(default=False, editable=False)
    has_files = models.BooleanField(default=False, editable=False)
    # The change number of the last manual tag edit, which the auto-tagger must not overwrite.
    tags_revision = models.BigIntegerField(default=0, editable=False)
    revision = models.BigIntegerField(default=0, db_index=True, editable=False)

    class Meta:
        verbose_name = _("message")
        verbose_name_plural = _("messages")
        constraints = [
            models.UniqueConstraint(
                fields=["place", "external_id"], condition=Q(external_id__gt=""), name="message_once_a_place"
            )
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(tagged=False), name="untagged_messages"),
            models.Index(fields=["id"], condition=Q(unread=True), name="unread_messages"),
            models.Index(fields=["id"], condition=Q(needs_you=True), name="messages_that_need_you"),
            models.Index(fields=["sender_id", "at"], condition=Q(from_guest=True), name="guest_messages"),
            # Partial indexes for the admin's filters. An ordinary message is in neither index.
            models.Index(fields=["kind", "id"], condition=Q(kind__gt=""), name="messages_by_kind"),
            models.Index(fields=["id"], condition=Q(role="notice"), name="notices"),
        ]

    def __str__(self) -> str:
        return Truncator(self.text[:200]).chars(80) or self.public_id

    @property
    def place_agent_id(self) -> int | None:
        """The agent that answers unless a topic names another. None means the default agent."""
        return self.inherited_agent_id or self.place.agent_id

    def get_topics(self) -> list[Topic]:
        return _list_message_topics(self.pk) if self.tagged else []


@compiled_query
def _list_message_topics(message_id: int) -> models.QuerySet[Topic]:
    return Topic.objects.filter(tags__message=message_id).order_by("tags__position")


class Tag(models.Model):
    message = models.ForeignKey(Message, models.CASCADE, related_name="tags")
    topic = models.ForeignKey(Topic, models.CASCADE, related_name="tags", db_index=False)
    position = models.PositiveSmallIntegerField()

    class Meta:
        verbose_name = _("tag")
        verbose_name_plural = _("tags")
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["topic", "message"], name="tag_once")]

    def __str__(self) -> str:
        return str(self.topic)


class Attachment(models.Model):
    message = models.ForeignKey(Message, models.CASCADE, related_name="files")
    name = models.CharField(_("name"), max_length=200)
    content_type = models.CharField(max_length=200)
    size = models.PositiveBigIntegerField(_("size"))
    key = models.CharField(max_length=100, unique=True)

    class Meta:
        verbose_name = _("file")
        verbose_name_plural = _("files")
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def remove_from_storage(self) -> None:
        default_storage.delete(self.key)
