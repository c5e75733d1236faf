import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib.auth.forms import BaseUserCreationForm
from django.contrib.auth.models import User
from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from chat.agents.acp.presets import PRESETS
from chat.forms.agents import AgentForm
from chat.models import Agent, Permissions


class OwnerForm(BaseUserCreationForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, instance=User(is_staff=True, is_superuser=True), label_suffix="", **kwargs)
        self.fields["username"].help_text = self.fields["password2"].help_text = ""
        self.fields["password1"].help_text = _("At least 8 characters.")


@dataclass(frozen=True)
class AgentChoice:
    name: str
    label: str | Promise
    type: str = Agent.Type.MODEL
    base_url: str = ""
    model: str = ""
    needs_key: bool = False
    permissions: Permissions = Permissions.ASK
    notes: Sequence[str] = ()  # Describes what the agent does without approval.


def _find_installed_agents() -> Iterator[AgentChoice]:
    if shutil.which("pi"):
        note = _("It asks you before it runs a command, changes a file or reads outside the workspace.")
        yield AgentChoice("pi", "pi", Agent.Type.PI, notes=[str(note)])
    for name, preset in PRESETS.items():
        if shutil.which(preset.command[0]):
            level = preset.default_permissions
            notes = [f"{level.label}.", *preset.get_warnings(level, {})]
            yield AgentChoice(name, preset.label, Agent.Type.ACP, permissions=level, notes=notes)


ENDPOINT_CHOICES = [
    AgentChoice(
        "deepseek", "DeepSeek", base_url="https://api.deepseek.com/v1", model="deepseek-chat", needs_key=True
    ),
    AgentChoice("openai", "OpenAI", base_url="https://api.openai.com/v1", needs_key=True),
    AgentChoice("openrouter", "OpenRouter", base_url="https://openrouter.ai/api/v1", needs_key=True),
    AgentChoice("ollama", "Ollama", base_url="http://127.0.0.1:11434/v1"),
    AgentChoice("llama.cpp", "llama.cpp", base_url="http://127.0.0.1:8080/v1", model="default"),
    AgentChoice("model", _("Another endpoint")),
]


class FirstAgentForm(forms.Form):
    """A simplified front end to `AgentForm`, which validates the values."""

    base_url = forms.CharField(label=_("Base URL"), required=False)
    api_key = forms.CharField(
        label=_("API key"),
        required=False,
        widget=forms.PasswordInput(attrs={"autocomplete": "off"}),
        help_text=_("Stored encrypted."),
    )
    model = forms.CharField(label=_("Model"), required=False)
    agent_model = forms.CharField(
        label=_("Model"),
        required=False,
        help_text=_("Empty means the one that the agent is set to use."),
    )
    workspace = forms.CharField(
        label=_("Workspace"),
        required=False,
        help_text=_("The full path of the project it works on. Empty gives it a new directory of its own."),
    )
    orchestrator = forms.BooleanField(
        label=_("Use it as the orchestrator too"),
        required=False,
        help_text=_(
            "It then reads each message first, and turns bigger requests into tickets that workers do in "
            "parallel. That costs one more model call a message."
        ),
    )

    def __init__(self, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.installed_agents = list(_find_installed_agents())
        self.choices = {choice.name: choice for choice in (*self.installed_agents, *ENDPOINT_CHOICES)}
        self.fields["choice"] = forms.ChoiceField(
            choices=[(name, choice.label) for name, choice in self.choices.items()],
            initial=next(iter(self.choices)),
        )

    def clean(self) -> None:
        if self.errors:
            return
        data = self.cleaned_data
        choice = self.choices[data["choice"]]
        existing_agent = Agent.objects.filter(name=choice.name).first()
        levels = [choice.permissions, *([Permissions(existing_agent.permissions)] if existing_agent else [])]
        values = {
            "name": choice.name,
            "type": choice.type,
            "is_default": True,
            "enabled": True,
            "preset": choice.name if choice.type == Agent.Type.ACP else "",
            "permissions": min(levels, key=list(Permissions).index),
        }
        if choice in self.installed_agents:
            values |= {"model": data["agent_model"], "workspace": data["workspace"]}
        else:
            values |= {
                "base_url": data["base_url"] or choice.base_url,
                "model": data["model"] or choice.model,
                "api_key": data["api_key"],
            }
            if choice.needs_key and not data["api_key"]:
                self.add_error("api_key", _("%s needs an API key.") % choice.label)
        self.agent_form = AgentForm.bind_partial(existing_agent, values)
        for name, errors in self.agent_form.errors.items():
            self.add_error(name if name in self.fields else None, errors.as_data())
