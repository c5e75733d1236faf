import secrets

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat.utils.text import escape_markdown


class WorkSettings(models.Model):
    """Singleton settings of the orchestrator and the workers."""

    orchestrator = models.ForeignKey(
        "Agent",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("orchestrator"),
        help_text=_(
            "Decides, without tools, which messages become tickets. Empty means that none is assessed."
        ),
    )
    orchestrator_model = models.CharField(
        _("orchestrator's model"), max_length=200, blank=True, help_text=_("Empty means the agent's own.")
    )
    orchestrator_effort = models.CharField(_("orchestrator's reasoning effort"), max_length=32, blank=True)
    worker = models.ForeignKey(
        "Agent",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("workers' agent"),
        help_text=_("For new tickets whose channel or topic names no agent. Empty means the default agent."),
    )
    worker_model = models.CharField(
        _("workers' model"), max_length=200, blank=True, help_text=_("Empty means that agent's own.")
    )
    worker_effort = models.CharField(_("workers' reasoning effort"), max_length=32, blank=True)
    max_workers = models.PositiveSmallIntegerField(
        _("workers at a time"),
        default=3,
        validators=[MinValueValidator(1), MaxValueValidator(64)],
        help_text=_("One that waits for an approval does not count."),
    )
    prepare_command = models.TextField(
        _("preparation command"),
        blank=True,
        help_text=_(
            "A shell command, such as “npm ci”, run in each new ticket's directory before its worker."
        ),
    )

    class Meta:
        verbose_name = verbose_name_plural = _("work settings")
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_row_of_work_settings")]

    def __str__(self) -> str:
        return str(_("Work settings"))

    @classmethod
    def load(cls) -> WorkSettings:
        return cls.objects.filter(pk=1).first() or cls(pk=1)


def generate_token() -> str:
    return secrets.token_hex(3)


class Ticket(models.Model):
    """Users refer to a ticket by its primary key, which is never reused."""

    class State(models.TextChoices):
        QUEUED = "queued", _("Queued")
        WORKING = "working", _("Working")
        NEEDS_YOU = "needs-you", _("Needs you")
        DONE = "done", _("Done")
        UNFINISHED = "unfinished", _("Unfinished")
        FAILED = "failed", _("Failed")
        STOPPED = "stopped", _("Stopped")
        MERGED = "merged", _("Merged")
        DISCARDED = "discarded", _("Discarded")

    class Operation(models.TextChoices):
        MERGE = "merge", _("Merge")
        DISCARD = "discard", _("Discard")
        CLEANUP = "cleanup", _("Clean up")  # Remove the directory of a follow-up that changed nothing.

    ACTIVE = (State.QUEUED, State.WORKING, State.NEEDS_YOU)
    CLOSED = (State.MERGED, State.DISCARDED)

    title = models.CharField(_("title"), max_length=80)
    task = models.TextField(_("its part of the request"), blank=True)
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.QUEUED, db_index=True)
    opened_by = models.ForeignKey(
        "Message", models.SET_NULL, null=True, related_name="opened_tickets", verbose_name=_("opened by")
    )
    part = models.PositiveSmallIntegerField(default=0)
    place = models.ForeignKey("Place", models.PROTECT, related_name="tickets", verbose_name=_("place"))
    scope = models.CharField(max_length=40)  # Controls visibility, like `Session.scope`.
    guest_id = models.CharField(max_length=200, blank=True)  # If a guest opened it.
    agent = models.ForeignKey("Agent", models.SET_NULL, null=True, related_name="+", verbose_name=_("agent"))
    model = models.CharField(_("model"), max_length=200, blank=True)
    effort = models.CharField(_("reasoning effort"), max_length=32, blank=True)
    source = models.CharField(_("workspace"), max_length=1000, blank=True)
    source_setting = models.CharField(max_length=40, blank=True)  # The agent or topic that `source` is from.
    # The topic that selected the agent or workspace. Not a foreign key: deletion must not grant guest access.
    routing_topic_id = models.BigIntegerField(null=True)
    # Whether the current context includes a turn from a private place.
    has_private_context = models.BooleanField(default=False)
    handover = models.TextField(blank=True)  # The opening request, if the context may not include it.
    allow_all = models.BooleanField(default=False)  # Applies only to the owner's messages.
    token = models.CharField(max_length=6, default=generate_token)
    # Set when the ticket's directory is created.
    repository = models.CharField(_("repository"), max_length=1000, blank=True)
    subdirectory = models.CharField(max_length=1000, blank=True)
    branch = models.CharField(_("branch"), max_length=200, blank=True)
    base_branch = models.CharField(_("merges into"), max_length=300, blank=True)
    base_commit = models.CharField(max_length=64, blank=True)
    has_directory = models.BooleanField(default=False)
    is_prepared = models.BooleanField(default=False)
    is_merged = models.BooleanField(default=False)  # True if nothing has changed since the last merge.
    # The pending operation, persisted so that it resumes after a crash.
    operation = models.CharField(max_length=16, choices=Operation, blank=True)
    operation_place = models.ForeignKey("Place", models.PROTECT, null=True, related_name="+")
    reviewed_tree = models.CharField(max_length=64, blank=True)  # The only git tree that may be merged.
    closed_at = models.DateTimeField(null=True)  # The time of the last merge or discard.
    note = models.TextField(_("last merge or discard"), blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    updated_at = models.DateTimeField(_("updated"), default=timezone.now, db_index=True)

    class Meta:
        verbose_name = _("ticket")
        verbose_name_plural = _("tickets")
        constraints = [models.UniqueConstraint(fields=["opened_by", "part"], name="ticket_once")]
        indexes = [
            models.Index(fields=["operation"], name="tickets_by_operation"),
            # Each turn's prompt lists the recent and active tickets of its scope.
            models.Index(fields=["scope", "updated_at"], name="latest_tickets_of_a_place"),
            models.Index(fields=["scope", "state"], name="active_tickets_of_a_place"),
            models.Index(fields=["guest_id"], name="tickets_of_a_guest"),
        ]

    def __str__(self) -> str:
        return f"#{self.pk} {self.title}"

    @property
    def label(self) -> str:
        """The number and title, as Markdown."""
        return f"**#{self.pk} {escape_markdown(self.title)}**"

    @property
    def heading(self) -> str:
        """The prefix of the ticket's notices and replies."""
        return f"{self.label}\n\n"

    @property
    def session_key(self) -> str:
        return f"ticket-{self.pk}"

    @property
    def directory_name(self) -> str:
        """Includes `token`, because a database restored from a backup can reuse a primary key."""
        return f"{self.pk}-{self.token}"

    @staticmethod
    def format_source_setting(source_owner: models.Model) -> str:
        return f"{source_owner._meta.model_name}:{source_owner.pk}"


class TicketMerge(models.Model):
    """One merge of a ticket. A ticket with follow-ups can have several."""

    ticket = models.ForeignKey(Ticket, models.CASCADE, related_name="merges", verbose_name=_("ticket"))
    branch = models.CharField(_("branch"), max_length=300, blank=True)
    commit = models.CharField(_("commit"), max_length=64)
    start_commit = models.CharField(max_length=64, blank=True)  # The diff base. Empty: the first parent.
    merged_at = models.DateTimeField(_("merged"), default=timezone.now)

    class Meta:
        verbose_name = _("merge")
        verbose_name_plural = _("merges")
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["ticket", "commit"], name="merge_once")]

    def __str__(self) -> str:
        return self.commit[:12]


class Decision(models.Model):
    """The orchestrator's assessment of one message."""

    class Kind(models.TextChoices):
        PENDING = "pending", _("Assessing")
        ANSWER = "answer", _("Answer")
        ACCEPT = "accept", _("Accept")
        SPLIT = "split", _("Split")
        ATTACH = "attach", _("Attach")
        STOP = "stop", _("Stop")
        IGNORE = "ignore", _("Ignore")
        FALLBACK = "fallback", _("Not assessed")

    message = models.OneToOneField(
        "Message", models.CASCADE, related_name="decision", verbose_name=_("message")
    )
    thread = models.CharField(_("dispatch thread"), max_length=100, db_index=True)
    kind = models.CharField(_("decision"), max_length=16, choices=Kind, default=Kind.PENDING, db_index=True)
    reason = models.TextField(_("reason"), blank=True)
    tickets = models.ManyToManyField(Ticket, related_name="decisions", verbose_name=_("tickets"))
    model = models.CharField(_("model"), max_length=300, blank=True)
    holder = models.CharField(max_length=32, blank=True)
    decided_at = models.DateTimeField(_("decided"), null=True)

    class Meta:
        verbose_name = _("decision")
        verbose_name_plural = _("decisions")

    def __str__(self) -> str:
        return self.get_kind_display()
