import json
from typing import Any

from django.contrib import admin, messages
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from chat.admin.base import ActionAdmin
from chat.agents.acp.presets import PRESETS
from chat.agents.actions import delete_agents, list_agent_uses
from chat.forms.agents import AgentForm
from chat.models import Agent


@admin.register(Agent)
class AgentAdmin(ActionAdmin):
    form = AgentForm
    list_display = ["name", "type", "is_default", "enabled", "model", "location", "permission_level"]
    list_filter = ["type", "permissions"]
    search_fields = ["name", "model", "base_url", "workspace"]
    # agent-form.js shows a fieldset only for the agent types in its `for-TYPE` classes.
    fieldsets = [
        (None, {"fields": ["name", "type", "is_default", "enabled"]}),
        (None, {"fields": ["preset"], "classes": ["for-acp"]}),
        (None, {"fields": ["model"], "classes": ["for-pi", "for-acp", "for-model"]}),
        (None, {"fields": ["workspace", "permissions", "command", "env"], "classes": ["for-pi", "for-acp"]}),
        (None, {"fields": ["base_url", "api_key", "delete_api_key"], "classes": ["for-model"]}),
    ]

    class Media:
        js = ["chat/agent-form.js"]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        levels = {} if obj else {name: preset.default_permissions for name, preset in PRESETS.items()}
        form.base_fields["permissions"].widget.attrs["data-defaults"] = json.dumps(levels)
        return form

    def save_model(self, request: HttpRequest, obj: Model, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        for warning in form.get_warnings():
            messages.warning(request, warning)

    @admin.display(description=_("workspace or endpoint"))
    def location(self, agent: Agent) -> str:
        return agent.workspace if agent.has_tools else agent.base_url

    @admin.display(description=_("permissions"))
    def permission_level(self, agent: Agent) -> str:
        return agent.permissions if agent.has_tools else ""

    def delete_model(self, request: HttpRequest, obj: Agent) -> None:
        delete_agents([obj])

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Agent]) -> None:
        delete_agents(list(queryset))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        names = [str(agent) for agent in objs]
        return names, {Agent._meta.verbose_name_plural: len(names)}, set(), list_agent_uses(list(objs))
