"""Admin lists of tables that grow with the stream. Pagination and search avoid full table scans."""

from functools import cached_property
from typing import Any

from django.contrib.admin.views.main import PAGE_VAR
from django.core.paginator import Page, Paginator
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from chat.admin.base import BaseAdmin
from chat.models import Message
from chat.search.query import MAX_QUERY_CHARACTERS, search_messages

MAX_LOOKAHEAD_PAGES = 20
MAX_SEARCH_RESULTS = 1_000


class _LowerBound(int):
    def __str__(self) -> str:
        return f"{int(self)}+"


class _BoundedCountPaginator(Paginator):  # type: ignore[type-arg]
    """Counts the rows of a filtered queryset only up to `max_count`."""

    object_list: Any
    max_count: int

    @cached_property
    def count(self) -> int:
        if not self.object_list.query.where:
            return int(self.object_list.count())
        count = int(self.object_list.order_by().values("pk")[: self.max_count + 1].count())
        return _LowerBound(self.max_count) if count > self.max_count else count

    def page(self, number: int | str) -> Page:  # type: ignore[type-arg]
        if not isinstance(self.count, _LowerBound):
            return super().page(number)
        # Many rows match, so an ordered scan soon fills a page. The filter's index would need a sort.
        rows = self.object_list
        ordered_rows = rows.model.objects.filter(Exists(rows.filter(pk=OuterRef("pk")))).order_by(
            *rows.query.order_by
        )
        end = (number := self.validate_number(number)) * self.per_page
        ids = list(ordered_rows.values_list("pk", flat=True)[end - self.per_page : end])
        return Page(rows.filter(pk__in=ids), number, self)


class LargeTableAdmin(BaseAdmin):
    """Admin for messages, or for rows that reference a message through `message_field`."""

    message_field = "message"
    search_fields = ["pk"]  # Any field makes the search box appear.
    search_help_text = _("Finds a message by its id, or the newest 1,000 that have these words.")
    show_full_result_count = False

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *_: Any, **__: Any
    ) -> _BoundedCountPaginator:
        paginator, page_param = _BoundedCountPaginator(queryset, per_page), request.GET.get(PAGE_VAR, "")[:9]
        paginator.max_count = (
            (int(page_param) if page_param.isdecimal() else 0) + MAX_LOOKAHEAD_PAGES
        ) * per_page
        return paginator

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if not (term := search_term.strip()[:MAX_QUERY_CHARACTERS]):
            return queryset, False
        exact_ids = Message.objects.filter(public_id=term).values_list("pk", flat=True)
        message_filter = Q(
            **{f"{self.message_field}__in": [*search_messages(term, limit=MAX_SEARCH_RESULTS), *exact_ids]}
        )
        own_field_ids = self.search_own_fields(term).order_by("-pk").values_list("pk", flat=True)
        return queryset.filter(message_filter | Q(pk__in=list(own_field_ids[:MAX_SEARCH_RESULTS]))), False

    def search_own_fields(self, term: str) -> QuerySet[Any]:
        return self.model.objects.none()  # type: ignore[no-any-return]
