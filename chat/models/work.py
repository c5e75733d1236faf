import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Session(models.Model):
    """One agent context in one directory."""

    key = models.CharField(max_length=100, unique=True)
    scope = models.CharField(max_length=40, db_index=True)  # Who shares it. See `chat.turns.routing`.
    agent = models.ForeignKey("Agent", models.SET_NULL, null=True, related_name="+")
    # The name of this session's deleted agent. If not empty, no other agent may run the session's turns.
    deleted_agent_name = models.CharField(max_length=64, blank=True)
    topic = models.ForeignKey("Topic", models.SET_NULL, null=True, related_name="+")
    workspace = models.CharField(max_length=1000, blank=True)  # Copied from the topic when it is detached.
    context = models.UUIDField(default=uuid.uuid4)  # The agent's context id. `new chat` replaces it.
    private_context = models.UUIDField(null=True)  # See `chat.turns.guest_contexts`.
    holder = models.CharField(max_length=32, blank=True, db_index=True)
    machine = models.ForeignKey("Machine", models.SET_NULL, null=True, related_name="sessions")
    terminal = models.TextField(blank=True)  # The attached pi that last held the lease.

    class Meta:
        verbose_name = _("session")
        verbose_name_plural = _("sessions")

    def __str__(self) -> str:
        return self.key

    @property
    def has_lost_topic(self) -> bool:
        """Whether it was a topic's session, and that topic or its workspace setting has been removed."""
        return self.topic_id is None and "/topic-" in self.key


class Turn(models.Model):
    """A queued job that answers one message."""

    class State(models.TextChoices):
        ASSESSING = "assessing", _("Being assessed")
        NO_AGENT = "no-agent", _("Waiting for an agent")
        WAITING = "waiting", _("Waiting")
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")
        STOPPED = "stopped", _("Stopped")
        INTERRUPTED = "interrupted", _("Interrupted")

    QUEUED = (State.ASSESSING, State.NO_AGENT, State.WAITING)
    OPEN = (*QUEUED, State.RUNNING)
    RETRIABLE = (State.FAILED, State.STOPPED, State.INTERRUPTED)

    # A message has one turn, unless it was split into tickets: then it has one for each.
    message = models.ForeignKey(
        "Message", models.CASCADE, related_name="turns", related_query_name="turn", verbose_name=_("message")
    )
    ticket = models.ForeignKey(
        "Ticket", models.PROTECT, null=True, related_name="turns", verbose_name=_("ticket")
    )
    reply = models.OneToOneField(
        "Message", models.SET_NULL, null=True, related_name="answered_turn", verbose_name=_("reply")
    )
    session = models.ForeignKey(Session, models.PROTECT, related_name="turns", verbose_name=_("session"))
    context = models.UUIDField(db_index=True)
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.WAITING)
    # Fencing epoch: each run increments it, and writes with a stale epoch are ignored.
    epoch = models.PositiveIntegerField(_("runs"), default=0)
    crash_count = models.PositiveSmallIntegerField(default=0)
    may_have_side_effects = models.BooleanField(_("may have acted"), default=False)
    stop_requested = models.BooleanField(default=False)
    allow_all = models.BooleanField(default=False)
    skipped_machine_ids = models.TextField(blank=True)  # Machines without the session's directory.
    agent_name = models.CharField(_("agent"), max_length=64, blank=True)
    prompt = models.TextField(_("what the agent saw"), blank=True)
    draft_id = models.CharField(max_length=128, blank=True)  # The id that the reply will have.
    draft = models.TextField(blank=True)
    step_count = models.PositiveIntegerField(_("steps"), default=0)
    activity = models.CharField(max_length=200, blank=True)
    input_tokens = models.PositiveBigIntegerField(_("input tokens"), default=0)
    output_tokens = models.PositiveBigIntegerField(_("output tokens"), default=0)
    cost = models.FloatField(_("cost in US dollars"), default=0)
    started_at = models.DateTimeField(_("started"), null=True)
    ended_at = models.DateTimeField(_("ended"), null=True)

    class Meta:
        verbose_name = _("turn")
        verbose_name_plural = _("turns")
        constraints = [
            models.UniqueConstraint(fields=["message", "session"], name="turn_once"),
            models.UniqueConstraint(
                fields=["session"], condition=Q(state="running"), name="one_turn_at_a_time"
            ),
        ]
        indexes = [
            models.Index(fields=["state", "session", "id"], name="turns_by_state"),
            models.Index(
                fields=["id"], condition=Q(may_have_side_effects=True), name="turns_with_side_effects"
            ),
        ]

    def __str__(self) -> str:
        return _("Turn") + f" {self.pk}"


class Step(models.Model):
    """One tool call."""

    class State(models.TextChoices):
        ASKING = "asking", _("Asking")
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")
        DENIED = "denied", _("Denied")

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="steps")
    tool = models.CharField(_("tool"), max_length=200)
    title = models.CharField(_("title"), max_length=200)
    arguments = models.TextField(_("arguments"))
    output = models.TextField(_("start of the output"), blank=True)
    state = models.CharField(_("state"), max_length=16, choices=State)
    # The file that the step read or wrote, and the version that the agent saw. See `OverwriteGuard`.
    file_key = models.CharField(max_length=32, blank=True)
    file_version = models.CharField(max_length=80, blank=True)

    class Meta:
        verbose_name = _("step")
        verbose_name_plural = _("steps")
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.title


class Approval(models.Model):
    """A request to approve one tool call. Users refer to it by its primary key, which is never reused."""

    class State(models.TextChoices):
        PENDING = "pending", _("Pending")
        ALLOWED = "allowed", _("Allowed")
        DENIED = "denied", _("Denied")
        EXPIRED = "expired", _("Expired")

    step = models.OneToOneField(Step, models.CASCADE, related_name="approval")
    message = models.OneToOneField("Message", models.SET_NULL, null=True, related_name="approval")
    state = models.CharField(max_length=16, choices=State, default=State.PENDING)
    decided_by = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")
        indexes = [models.Index(fields=["id"], condition=Q(state="pending"), name="pending_approvals")]

    def __str__(self) -> str:
        return _("Approval") + f" {self.pk}"
