"""wechat-bro: a daemon that automates Web WeChat as the owner's account, with its contacts and groups."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext_lazy as _

from bridges.platforms.wechat.bro.form import BroForm, normalize_daemon_url
from bridges.platforms.wechat.content import FORMAT_HINT
from bridges.platforms.wechat.web import BAN_WARNING, FILE_HELPER
from bridges.transport import Conversation, Settings, SetupReport, Transport, TransportContext, TransportSpec
lazy from bridges.platforms.wechat.bro.check import check_setup as check_daemon
lazy from bridges.platforms.wechat.bro.transport import BroTransport


def get_conversation(settings: Settings, credentials: Mapping[str, Any]) -> Conversation:
    """The daemon stores the login. `credentials` only records whether the configured name is a group."""
    name = settings["channel"]
    if name == FILE_HELPER.address:
        return FILE_HELPER
    return Conversation(address=name, name=name, group=credentials.get("group") == name)


def _build_transport(settings: Settings, context: TransportContext) -> Transport:
    return BroTransport(settings, context)


def _check_setup(settings: Settings) -> SetupReport:
    return check_daemon(settings)


SPEC = TransportSpec(
    type="wechat",
    name="wechat-bro",
    label=_("WeChat through wechat-bro"),
    form=BroForm,
    build_transport=_build_transport,
    get_default_conversation=get_conversation,
    format_hint=FORMAT_HINT,
    login_warning=BAN_WARNING,
    check_setup=_check_setup,
    pause_seconds=0.5,
    max_parts=6,
    get_source_id=lambda settings: normalize_daemon_url(settings["wechat_daemon"]),
)
