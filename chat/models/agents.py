from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from chat.models.machines import Machine


class Permissions(models.TextChoices):
    READ_ONLY = "read-only", _("Read only: reads the workspace, and is denied the rest")
    ASK = "ask", _("Ask: reads the workspace, and asks before anything else")
    WORKSPACE = "workspace", _("Workspace: also changes files there, and asks before the rest")
    FULL = "full", _("Full: does everything without asking")


def validate_workspace(value: str) -> None:
    may_be_remote = settings.IS_CLUSTERED and Machine.objects.exclude(pk=settings.MACHINE_ID).exists()
    check_workspace(value, must_exist=not may_be_remote)


def check_workspace(value: str, must_exist: bool = True) -> None:
    try:
        path = Path(value).expanduser()
        is_directory = path.is_dir()
    except RuntimeError, OSError:
        path, is_directory = Path(value), False
    if not path.is_absolute():
        raise ValidationError(_("Give the workspace as a full path, not %(path)s."), params={"path": value})
    if must_exist and not is_directory:
        raise ValidationError(_("The directory %(path)s does not exist."), params={"path": value})
    database_path: Any = settings.HOME if settings.IS_CLUSTERED else settings.DATABASES["default"]["NAME"]
    if any(
        Path(private_path).resolve().is_relative_to(path.resolve())
        for private_path in (settings.HOME, database_path)
    ):
        raise ValidationError(
            _("%(path)s holds Superchat's keys or database. Choose a project directory."),
            params={"path": value},
        )


class AgentQuerySet(models.QuerySet["Agent"]):
    def filter_startable(self) -> Self:
        """Return the agents that Superchat starts or calls itself: all except attached pi agents."""
        return self.exclude(type=Agent.Type.ATTACHED)

    def with_secrets(self) -> Self:
        """Load the secrets too, so that building a `DriverConfig` needs no further query."""
        return self.select_related("saved_api_key", "saved_env")


class Agent(models.Model):
    class Type(models.TextChoices):
        PI = "pi", _("pi")
        ACP = "acp", _("ACP agent")
        MODEL = "model", _("Model endpoint")
        ATTACHED = "attached", _("pi open in a terminal")

    name = models.CharField(
        _("name"), max_length=64, unique=True, help_text=_("Its id in a configuration file.")
    )
    type = models.CharField(
        _("type"),
        max_length=16,
        choices=Type,
        help_text=_("pi and ACP agents can read, edit and run commands. A model endpoint only talks."),
    )
    preset = models.CharField(_("preset"), max_length=32, blank=True)
    is_default = models.BooleanField(
        _("default"), default=False, help_text=_("Answers wherever a channel or topic names no other agent.")
    )
    enabled = models.BooleanField(
        _("enabled"),
        default=True,
        help_text=_("While it is off, its messages wait. No other agent gets them."),
    )
    model = models.CharField(
        _("model"),
        max_length=200,
        blank=True,
        help_text=_("An endpoint needs the model's name. Other agents use their own default if it is empty."),
    )
    base_url = models.CharField(
        _("base URL"),
        max_length=500,
        blank=True,
        help_text=_("An OpenAI-compatible endpoint, such as http://127.0.0.1:11434/v1."),
    )
    saved_api_key = models.OneToOneField(
        "Secret", models.SET_NULL, null=True, editable=False, related_name="+"
    )
    api_key_url = models.CharField(max_length=500, blank=True, editable=False)  # `base_url` of the saved key.
    command = models.JSONField(_("command"), default=list, blank=True)
    workspace = models.CharField(
        _("workspace"),
        max_length=1000,
        blank=True,
        validators=[validate_workspace],
        help_text=_("The agent's working directory. Empty means “workspace” in Superchat's home."),
    )
    permissions = models.CharField(
        _("permissions"),
        max_length=16,
        choices=Permissions,
        default=Permissions.ASK,
        help_text=_("Whatever is chosen here, a guest's message runs at “Ask” at most."),
    )
    saved_env = models.OneToOneField("Secret", models.SET_NULL, null=True, editable=False, related_name="+")

    objects = AgentQuerySet.as_manager()

    class Meta:
        verbose_name = _("agent")
        verbose_name_plural = _("agents")
        ordering = ["-is_default", "pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["is_default"], condition=models.Q(is_default=True), name="one_default_agent"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_api_key(self) -> str:
        """Return the saved key, unless `base_url` has changed since it was saved."""
        key: str = (
            self.saved_api_key.decrypt() if self.saved_api_key and self.api_key_url == self.base_url else ""
        )
        return key

    @property
    def has_tools(self) -> bool:
        """Whether Superchat starts the agent in a workspace, and the agent stores its own context."""
        return self.type in (Agent.Type.PI, Agent.Type.ACP)
