from typing import Any

from django.contrib import admin
from django.db.models import Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.admin.base import ActionAdmin, BaseAdmin, ReadOnlyMixin
from chat.admin.large_tables import LargeTableAdmin
from chat.forms.tickets import WorkSettingsForm
from chat.models import Decision, Ticket, TicketMerge, WorkSettings

MAX_SEARCHED_DECISIONS = 5_000  # Only the newest are searched: `reason` has no index.


@admin.register(WorkSettings)
class WorkSettingsAdmin(ActionAdmin):
    form = WorkSettingsForm

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:chat_worksettings_change", 1)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> WorkSettings:
        return WorkSettings.load()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class TicketMergeInline(ReadOnlyMixin, admin.TabularInline):  # type: ignore[type-arg]
    model = TicketMerge
    fields = ["commit", "branch", "merged_at"]


@admin.register(Ticket)
class TicketAdmin(ReadOnlyMixin, BaseAdmin):
    inlines = [TicketMergeInline]
    list_display = ["__str__", "state", "place", "agent", "branch", "updated_at"]
    list_filter = ["state", "place"]
    list_select_related = ["place", "agent"]
    search_fields = ["title", "task", "branch"]
    fields = [
        *("title", "task", "state", "opened_by", "place", "agent", "model", "effort"),
        *("source", "branch", "base_branch", "note", "created_at", "updated_at"),
    ]


@admin.register(Decision)
class DecisionAdmin(ReadOnlyMixin, LargeTableAdmin):
    list_display = ["message", "kind", "reason", "model", "decided_at"]
    list_filter = ["kind"]
    list_select_related = ["message"]
    fields = ["message", "thread", "kind", "reason", "tickets", "model", "decided_at"]

    def search_own_fields(self, term: str) -> QuerySet[Decision]:
        max_id = Decision.objects.aggregate(max_id=Max("pk", default=0))["max_id"]
        return Decision.objects.filter(pk__gt=max_id - MAX_SEARCHED_DECISIONS, reason__icontains=term)
