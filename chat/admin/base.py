from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.db import DataError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from chat.runtime.actions import action
from chat.utils.errors import MALFORMED_DATA_ERRORS


class _ValidatingChangeList(ChangeList):
    """Django validates a filter only while building the query, and never validates an action's ids."""

    def get_results(self, request: HttpRequest) -> None:
        if any(name.endswith("regex") for name in self.params):
            # SQLite raises the same error for an invalid regex as for a storage error.
            raise IncorrectLookupParameters
        selected_ids = request.POST.getlist(ACTION_CHECKBOX_NAME)
        try:
            if selected_ids:
                self.queryset.filter(pk__in=selected_ids).exists()
            super().get_results(request)
        except (*MALFORMED_DATA_ERRORS, DataError) as error:
            if not (selected_ids or self.params):
                raise  # The unfiltered list failed, so the request did not cause the error.
            raise IncorrectLookupParameters(error) from error


class BaseAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Base class of every admin. An invalid filter or id redirects to the unfiltered list."""

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return _ValidatingChangeList


class ActionAdmin(BaseAdmin):
    """Writes through actions: the form's `store`, and `delete_model` for each row.

    A POST reads, validates and writes in one transaction, with no other write in between.
    """

    show_full_result_count = False

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return _wrap_post_in_action(super().changeform_view, request)(request, *args, **kwargs)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return _wrap_post_in_action(super().delete_view, request)(request, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        form.store()

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for row in queryset:
            self.delete_model(request, row)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        # Cascaded rows (turns, tags) have no delete permission, which must not block the deletion.
        deleted, counts, _permissions_needed, protected = super().get_deleted_objects(objs, request)
        return deleted, counts, set(), protected


def _wrap_post_in_action(
    view: Callable[..., HttpResponse], request: HttpRequest
) -> Callable[..., HttpResponse]:
    return action(view) if request.method == "POST" else view


class ReadOnlyMixin:
    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
