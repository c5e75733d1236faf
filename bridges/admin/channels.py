from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from bridges.actions.channels import delete_channel, restart_channel, save_channel
from bridges.admin.reports import get_channel_warnings, report_setup
from bridges.configuration.forms import ChannelForm, build_transport_fields
from bridges.models import Channel, Sender
from bridges.registry import SPECS
from bridges.status import get_status
from bridges.transport import TransportSpec
from chat.admin.base import ActionAdmin

_SAVED_CHANNEL_KEY = "bridges.saved_channel"


def _build_transport_fieldset(spec: TransportSpec) -> Any:
    """Build the fieldset that channel-form.js shows while the transport of `spec` is selected."""
    classes = ["transport", f"transport-{spec.name}"]
    fields = list(build_transport_fields(spec))
    return spec.label, {"fields": fields, "classes": classes, "description": spec.login_warning}


@admin.register(Channel)
class ChannelAdmin(ActionAdmin):
    form = ChannelForm
    list_display = [
        "name",
        "transport",
        "render_state",
        "render_pairing_code",
        "render_waiting_count",
        "agent",
    ]
    list_filter = ["type", "transport", "enabled", "private", "mirror"]
    list_select_related = ["connection", "agent"]
    search_fields = ["name", "public_id", "connection__account"]
    search_help_text = _("Searches names, ids and accounts.")
    actions = ["check_setup", "reconnect"]
    prepopulated_fields = {"public_id": ["name"]}
    fieldsets = [
        (None, {"fields": ["name", "public_id", "transport", "enabled"]}),
        *map(_build_transport_fieldset, SPECS.values()),
        (_("Agent"), {"fields": ["agent", "instructions", "private"]}),
        (
            _("Replies"),
            {"fields": ["language", "forward_tool_calls", "min_reply_chars", "mirror", "is_default"]},
        ),
    ]

    class Media:
        js = ["bridges/channel-form.js", "bridges/channel-state.js"]
        css = {"all": ["bridges/admin.css"]}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Channel]:
        waiting_count = Count("senders", filter=Q(senders__role=Sender.Role.WAITING))
        return Channel.objects.annotate(waiting_count=waiting_count).order_by("pk")

    @admin.display(description=_("state"))
    def render_state(self, channel: Channel) -> str:
        status = get_status(channel)
        html = '<span class="channel-state {}">{}</span><div class="channel-remedy">{} {}</div>'
        return format_html(html, "ok" if status.ok else "", status.label, status.detail, status.remedy)

    @admin.display(description=_("pairing code"))
    def render_pairing_code(self, channel: Channel) -> str:
        code = channel.pairing_code
        return format_html('<code class="pairing-code">{}</code>', code) if code else ""

    @admin.display(description=_("waiting"), ordering="waiting_count")
    def render_waiting_count(self, channel: Any) -> str:
        url = f"{_build_senders_url(channel)}&role__exact={Sender.Role.WAITING}"
        return format_html('<a href="{}">{}</a>', url, channel.waiting_count) if channel.waiting_count else ""

    @admin.action(description=_("Check the set-up"))
    def check_setup(self, request: HttpRequest, channels: Iterable[Channel]) -> None:
        for channel in channels:
            if channel.spec.check_setup:
                report_setup(request, channel)
            else:
                messages.info(request, gettext("%s has no check. Its state says how it is doing.") % channel)

    @admin.action(description=_("Reconnect"))
    def reconnect(self, request: HttpRequest, channels: Iterable[Channel]) -> None:
        for channel in channels:
            restart_channel(channel)
            messages.info(request, f"{channel}: {get_status(Channel.objects.get(pk=channel.pk)).label}")

    def get_urls(self) -> list[URLPattern]:
        @require_POST
        def run_action(request: HttpRequest, pk: int, action: str) -> HttpResponse:
            getattr(self, action)(request, [get_object_or_404(Channel, pk=pk)])
            return redirect("admin:bridges_channel_change", pk)

        view = self.admin_site.admin_view(run_action)
        action_urls = [
            path(f"<int:pk>/{action}/", view, {"action": action}, name=f"bridges_channel_{action}")
            for action in ("check_setup", "reconnect")
        ]
        return [*action_urls, *super().get_urls()]

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().changeform_view(request, *args, **kwargs)
        # The admin's transaction has committed here, so the setup check may make network requests.
        if saved_channel := request.META.get(_SAVED_CHANNEL_KEY):
            report_setup(request, saved_channel)
            for warning in get_channel_warnings(saved_channel):
                messages.warning(request, f"{saved_channel}: {warning}")
        return response

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        # Reload the channel: the form's instance holds the submitted values, which may be invalid.
        if edited_channel := context["original"]:
            channel = Channel.objects.get(pk=edited_channel.pk)
            context.update(
                channel=channel,
                can_check=bool(channel.spec.check_setup),
                status=get_status(channel),
                warnings=get_channel_warnings(channel),
                senders=channel.senders.filter(role__in=Sender.ALLOWED_ROLES).order_by("pk")[:20],
                waiting_count=edited_channel.waiting_count,
                senders_url=_build_senders_url(channel),
            )
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Channel, form: ChannelForm, change: bool) -> None:
        save_channel(obj, form.settings)
        request.META[_SAVED_CHANNEL_KEY] = obj

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        description = gettext(
            "%s, with its senders, secrets and unsent replies. Its messages stay in the stream."
        )
        return (
            [description % channel for channel in objs],
            {Channel._meta.verbose_name_plural: len(objs)},
            set(),
            [],
        )

    def delete_model(self, request: HttpRequest, obj: Channel) -> None:
        delete_channel(obj)


def _build_senders_url(channel: Channel) -> str:
    return f"{reverse('admin:bridges_sender_changelist')}?channel__id__exact={channel.pk}"
