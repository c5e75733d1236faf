"""Validation of an agent's settings."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from chat.agents.acp.presets import PRESETS, get_preset
from chat.agents.actions import save_agent
from chat.attached import ATTACHED_PERMISSIONS_WARNING
from chat.forms.base import PartialForm
from chat.models import Agent, UnreadableSecretError
from chat.models.secrets import is_secret_name

MASKED_VALUE = "••••••••"
VARIABLE_NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class CommandField(forms.Field):
    """Parsed with shell quoting and stored as an argument list. The command never runs in a shell."""

    def prepare_value(self, value: Any) -> Any:
        return shlex.join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        try:
            return value if isinstance(value, list) else shlex.split(value or "")
        except ValueError as error:
            raise ValidationError(_("A quotation mark or backslash is left open.")) from error


class VariablesField(forms.Field):
    widget = forms.Textarea(attrs={"rows": 4, "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return "\n".join(f"{name}={text}" for name, text in value.items())

    def to_python(self, value: Any) -> dict[str, str]:
        if not isinstance(value, Mapping):
            lines = [line.strip() for line in (value or "").splitlines() if line.strip()]
            if not all("=" in line for line in lines):
                raise ValidationError(_("Write each variable as NAME=value, on a line of its own."))
            value = {name.strip(): text.strip() for name, text in (line.split("=", 1) for line in lines)}
        if not all(
            VARIABLE_NAME_PATTERN.fullmatch(name) and "\0" not in text for name, text in value.items()
        ):
            raise ValidationError(_("A variable's name may have only letters, digits and _."))
        return dict(value)


class AgentForm(PartialForm):
    preset = forms.ChoiceField(
        label=_("Preset"),
        required=False,
        choices=[
            ("", _("Recognise it from the command")),
            *((name, preset.label) for name, preset in PRESETS.items()),
        ],
        help_text=_("Says how the agent starts, and which of its modes each level of permissions uses."),
    )
    command = CommandField(
        label=_("Command"),
        required=False,
        help_text=_("Empty means “pi” or the preset's own, found on PATH."),
    )
    api_key = forms.CharField(
        label=_("API key"),
        required=False,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text=_("Stored encrypted and never shown again. Leave it empty to keep the saved one."),
    )
    delete_api_key = forms.BooleanField(label=_("Forget the saved API key"), required=False)
    env = VariablesField(
        label=_("Environment"),
        required=False,
        help_text=_(
            "NAME=value, one a line. Stored encrypted; keys, tokens and passwords are not shown again."
        ),
    )

    class Meta:
        model = Agent
        fields = [
            "name",
            "type",
            "preset",
            "is_default",
            "enabled",
            "model",
            "base_url",
            "command",
            "workspace",
            "permissions",
        ]

    @classmethod
    def bind_partial(cls, instance: models.Model | None, values: Mapping[str, Any]) -> Self:
        if not instance and values.get("type") == Agent.Type.ACP:
            with suppress(ValidationError):  # `CommandField` reports the error during validation.
                preset = get_preset(values.get("preset", ""), CommandField().to_python(values.get("command")))
                values = {"permissions": preset.default_permissions, **values}
        return super().bind_partial(instance, values)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._saved_env: dict[str, str] = {}
        with suppress(UnreadableSecretError):
            self._saved_env = self.instance.saved_env.decrypt() if self.instance.saved_env else {}
        self.initial["env"] = {
            name: MASKED_VALUE if is_secret_name(name) or "\n" in value else value
            for name, value in self._saved_env.items()
        }

    def clean_base_url(self) -> str:
        url: str = self.cleaned_data["base_url"].rstrip("/").removesuffix("/chat/completions")
        if url and not re.fullmatch(r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:[0-9]{1,5})?(/[^\s?#]*)?", url):
            raise ValidationError(
                _("Give a URL such as http://127.0.0.1:11434/v1, with no password or query.")
            )
        return url

    def clean_api_key(self) -> str:
        key: str = self.cleaned_data["api_key"]
        if not (key.isascii() and key.isprintable()):
            raise ValidationError(
                _("The key has a line break or a character that no key has. Copy it again.")
            )
        return key

    def clean_env(self) -> dict[str, str]:
        variables = self.cleaned_data["env"]
        if any(value == MASKED_VALUE and name not in self._saved_env for name, value in variables.items()):
            raise ValidationError(_("Enter the value again for a variable that you renamed."))
        return {
            name: self._saved_env[name] if value == MASKED_VALUE else value
            for name, value in variables.items()
        }

    def clean(self) -> None:
        super().clean()
        values = self.cleaned_data
        if values.get("type") == Agent.Type.MODEL:
            for name in ("base_url", "model"):
                if values.get(name) == "":
                    self.add_error(name, _("A model endpoint needs this."))
        elif values.get("type") in (Agent.Type.PI, Agent.Type.ACP):
            for name in ("base_url", "api_key"):
                if values.get(name):
                    self.add_error(
                        name,
                        _("This agent takes its endpoint and key from its own settings, or the environment."),
                    )
        if (
            values.get("type") == Agent.Type.ACP
            and values.get("preset") == ""
            and values.get("command") == []
        ):
            self.add_error("command", _("An ACP agent needs a command or a preset."))

    def get_warnings(self) -> list[str]:
        """Return warnings about saved settings that the agent cannot apply."""
        values = self.cleaned_data
        if values["type"] == Agent.Type.ATTACHED:
            return [str(ATTACHED_PERMISSIONS_WARNING)]
        if values["type"] == Agent.Type.MODEL and self.instance.api_key_url not in ("", values["base_url"]):
            warning = _(
                "Its API key was saved for %s, and is not sent here. Enter a key if this address needs one."
            )
            return [warning % self.instance.api_key_url]
        if values["type"] != Agent.Type.ACP:
            return []
        return get_preset(values["preset"], values["command"]).get_warnings(
            values["permissions"], values["env"]
        )

    def store(self) -> Agent:
        values = self.cleaned_data
        self.instance.command = values["command"]
        save_agent(
            self.instance, values["api_key"] or ("" if values["delete_api_key"] else None), values["env"]
        )
        agent: Agent = self.instance
        return agent

    def _get_validation_exclusions(self) -> set[str]:
        # Saving a default agent clears `is_default` on the previous default, so the constraint holds.
        return {*super()._get_validation_exclusions(), "is_default"}  # type: ignore[misc]
