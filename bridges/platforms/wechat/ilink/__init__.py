"""iLink, Tencent's bot protocol: a one-to-one chat with the user who scans the login QR code."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from bridges.transport import Conversation, Settings, Transport, TransportContext, TransportSpec
lazy from bridges.platforms.wechat.ilink.transport import ILinkTransport


class ILinkForm(forms.Form):
    channel_version = forms.RegexField(
        r"^[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}(/[!-~]+)?\Z",
        label=_("Protocol version"),
        initial="2.4.9",
        max_length=64,
        strip=True,
        help_text=_(
            "The version of Tencent's own plugin to present. Raise it if WeChat refuses it as too old."
        ),
        error_messages={"invalid": _("Enter a version such as 2.4.9.")},
    )


def build_conversation(user_id: str) -> Conversation:
    return Conversation(address=user_id, name="WeChat", group=False)


def _get_default_conversation(settings: Settings, credentials: Mapping[str, Any]) -> Conversation | None:
    return (
        replace(build_conversation(credentials["user_id"]), is_account_holder_chat=True)
        if credentials.get("user_id")
        else None
    )


def _build_transport(settings: Settings, context: TransportContext) -> Transport:
    return ILinkTransport(settings, context)


SPEC = TransportSpec(
    type="wechat",
    name="ilink",
    label=_("WeChat bot (iLink)"),
    form=ILinkForm,
    build_transport=_build_transport,
    get_default_conversation=_get_default_conversation,
    format_hint=(
        "The reply is read on a phone in WeChat, which shows bold text, inline code, fenced blocks and "
        "narrow tables. Keep it short, and put commands and code in fenced blocks."
    ),
    pause_seconds=1.5,
    max_parts=3,
    quota=10,
    supports_login=True,
)
