"""Importing dsh-super-chat's File Transfer Helper login as a channel."""

import json
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from bridges.actions.channels import restart_channel, store_login
from bridges.configuration.importer import import_channel
from bridges.models import Channel, Connection
from chat.runtime.actions import action

# `mirror` matches dsh-super-chat, which forwarded every reply to WeChat.
CHANNEL_CONFIG = {
    "id": "dsh-super-chat",
    "name": "File Transfer Helper",
    "type": "wechat",
    "transport": "filehelper",
    "mirror": True,
}
CREDENTIAL_KEYS = ("base", "cookie", "uin", "sid", "skey", "passTicket", "deviceid")


def import_login(state_directory: Path) -> list[str]:
    """Return report lines. An unreadable login is not an error, since the user can sign in again."""
    path = state_directory / "wechat" / "creds.json"
    lines = _describe_unposted_messages(path.with_name("state.json"))
    if not path.exists():
        return lines
    credentials = _read_json(path)
    login = {key: str(credentials.get(key) or "") for key in CREDENTIAL_KEYS}
    if not (all(login.values()) and login["uin"].isdecimal() and login["base"].startswith("http")):
        return [*lines, _("%s is not a whole login. Sign in with WeChat access in the panel.") % path]
    return [*lines, _create_channel(login)]


@action
def _create_channel(login: dict[str, str]) -> str:
    signed_in_channels = Channel.objects.filter(
        transport=CHANNEL_CONFIG["transport"], connection__credentials__isnull=False
    )
    if (
        channel := Channel.objects.filter(public_id=CHANNEL_CONFIG["id"]).first()
        or signed_in_channels.first()
    ):
        return _("Channel %s is already here, so the saved WeChat login is left out.") % channel
    channel = import_channel(CHANNEL_CONFIG)
    store_login(Connection.objects.get(channel=channel), login)
    restart_channel(channel)
    return (
        _("The WeChat login is now the mirror channel %s. Stop dsh-super-chat, or both will answer.")
        % channel
    )


def _describe_unposted_messages(path: Path) -> list[str]:
    match _read_json(path):
        case {"peers": {"filehelper": {"outbox": [_first, *other_messages]}}}:
            params = {"count": len(other_messages) + 1, "path": path}
            return [_("Skipped %(count)d. WeChat messages that never reached the chat: %(path)s.") % params]
    return []


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
