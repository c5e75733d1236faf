"""Turns and deliveries can be viewed, retried and cancelled, but not edited."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from chat.admin.base import ReadOnlyMixin
from chat.admin.large_tables import LargeTableAdmin
from chat.models import Delivery, Step, Turn
from chat.stream.deliveries import cancel_delivery, retry_delivery
from chat.turns.actions import retry_turn, stop_turn


class QueueItemAdmin(ReadOnlyMixin, LargeTableAdmin):
    actions = ["retry", "cancel"]
    retry_item: Callable[[int], bool]
    cancel_item: Callable[[int], bool]

    @admin.action(description=_("Retry"))
    def retry(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        self._apply_action(self.retry_item, request, queryset)

    @admin.action(description=_("Cancel"))
    def cancel(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        self._apply_action(self.cancel_item, request, queryset)

    def _apply_action(
        self, action: Callable[[int], bool], request: HttpRequest, queryset: QuerySet[Any]
    ) -> None:
        results = [action(pk) for pk in list(queryset.order_by("pk").values_list("pk", flat=True))]
        if success_count := results.count(True):
            messages.success(request, _("Done: %d.") % success_count)
        if skipped_count := results.count(False):
            messages.warning(
                request, _("Left alone, because their state does not allow it: %d.") % skipped_count
            )


class StepInline(ReadOnlyMixin, admin.StackedInline):  # type: ignore[type-arg]
    model = Step
    fields = ["state", "arguments", "output"]


@admin.register(Turn)
class TurnAdmin(QueueItemAdmin):
    retry_item = staticmethod(retry_turn)
    cancel_item = staticmethod(stop_turn)
    list_display = ["id", "message", "state", "agent_name", "session", "step_count", "started_at", "ended_at"]
    list_display_links = ["id", "message"]
    list_filter = ["state", "may_have_side_effects"]
    list_select_related = ["message", "session"]
    inlines = [StepInline]
    fields = [
        *("message", "reply", "state", "agent_name", "session", "epoch", "may_have_side_effects"),
        *("started_at", "ended_at", "input_tokens", "output_tokens", "prompt"),
    ]


@admin.register(Delivery)
class DeliveryAdmin(QueueItemAdmin):
    retry_item = staticmethod(retry_delivery)
    cancel_item = staticmethod(cancel_delivery)
    list_display = ["id", "message", "place", "state", "parts_sent", "error", "created_at"]
    list_display_links = ["id", "message"]
    list_filter = ["state", "place"]
    list_select_related = ["message", "place"]

    def search_own_fields(self, term: str) -> QuerySet[Delivery]:
        # Only unsent deliveries have an `error`.
        unsent_states = [state for state in Delivery.State if state != Delivery.State.SENT]
        return Delivery.objects.filter(state__in=unsent_states, error__icontains=term)
