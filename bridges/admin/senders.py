from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from bridges.actions.senders import check_role, check_sender_id, delete_sender, save_sender, set_role
from bridges.models import Sender
from chat.admin.base import ActionAdmin
from chat.utils.errors import InvalidRequestError


class SenderForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean(self) -> dict[str, Any]:
        cleaned_data = self.cleaned_data
        try:
            if cleaned_data.get("channel") and cleaned_data.get("external_id"):
                check_sender_id(cleaned_data["channel"], cleaned_data["external_id"])
            check_role(self.instance, cleaned_data.get("role", ""))
        except InvalidRequestError as error:
            raise forms.ValidationError(str(error)) from None
        super().clean()
        return cleaned_data


@admin.register(Sender)
class SenderAdmin(ActionAdmin):
    form = SenderForm
    fields = ["channel", "external_id", "name", "role", "is_name_only", "created_at"]
    list_display = ["get_sender_name", "external_id", "channel", "role", "created_at", "render_allow_button"]
    list_filter = ["role", "channel"]
    list_select_related = ["channel"]
    search_fields = ["name", "external_id"]
    search_help_text = _("Searches names and ids. Anyone can choose a name, so check the id.")
    ordering = ["-pk"]
    actions = ["allow", "block"]

    def get_readonly_fields(self, request: HttpRequest, obj: Sender | None = None) -> list[str]:
        return ["is_name_only", "created_at", *(["channel", "external_id"] if obj else [])]

    def get_fields(self, request: HttpRequest, obj: Sender | None = None) -> Any:
        return self.fields if obj else self.fields[:4]

    @admin.display(description=_("sender"), ordering="name")
    def get_sender_name(self, sender: Sender) -> str:
        return str(sender)

    @admin.display(description="")
    def render_allow_button(self, sender: Sender) -> str:
        if sender.role != Sender.Role.WAITING:
            return ""
        url = reverse("admin:bridges_sender_allow", args=[sender.pk])
        button_template = '<button class="button" type="submit" formaction="{}" formnovalidate>{}</button>'
        return format_html(button_template, url, _("Allow as a guest"))

    @admin.action(description=_("Allow as guests"))
    def allow(self, request: HttpRequest, senders: Iterable[Sender]) -> None:
        for sender in senders:
            if not sender.is_allowed:
                set_role(sender, Sender.Role.GUEST)
            success_message = gettext("%s can talk to the agent now. What they wrote before was not kept.")
            messages.success(request, success_message % sender)

    @admin.action(description=_("Block"))
    def block(self, request: HttpRequest, senders: Iterable[Sender]) -> None:
        for sender in senders:
            set_role(sender, Sender.Role.BLOCKED)
            messages.success(request, gettext("%s is blocked.") % sender)

    def get_urls(self) -> list[URLPattern]:
        @require_POST
        def allow_sender(request: HttpRequest, pk: int) -> HttpResponse:
            self.allow(request, [get_object_or_404(Sender, pk=pk)])
            return redirect("admin:bridges_sender_changelist")

        allow_url = path(
            "<int:pk>/allow/", self.admin_site.admin_view(allow_sender), name="bridges_sender_allow"
        )
        return [allow_url, *super().get_urls()]

    def save_model(self, request: HttpRequest, obj: Sender, form: SenderForm, change: bool) -> None:
        obj.is_imported = obj.is_imported and "role" not in form.changed_data
        save_sender(obj)

    def delete_model(self, request: HttpRequest, obj: Sender) -> None:
        delete_sender(obj)
