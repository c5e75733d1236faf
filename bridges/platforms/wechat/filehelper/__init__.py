"""File Transfer Helper: the account's chat with itself, over the protocol of its web page."""

from django import forms
from django.utils.translation import gettext_lazy as _

from bridges.platforms.wechat.content import FORMAT_HINT
from bridges.platforms.wechat.web import BAN_WARNING, FILE_HELPER
from bridges.transport import Settings, Transport, TransportContext, TransportSpec
lazy from bridges.platforms.wechat.filehelper.transport import FileHelperTransport


class FileHelperForm(forms.Form):
    reply_prefix = forms.CharField(
        label=_("Reply prefix"),
        initial="🤖",
        required=False,
        max_length=20,
        help_text=_("Starts each reply. In this chat your messages and the agent's look alike without one."),
    )


def _build_transport(settings: Settings, context: TransportContext) -> Transport:
    return FileHelperTransport(settings, context)


SPEC = TransportSpec(
    type="wechat",
    name="filehelper",
    label=_("WeChat File Transfer Helper"),
    form=FileHelperForm,
    build_transport=_build_transport,
    get_default_conversation=lambda settings, credentials: FILE_HELPER,
    format_hint=FORMAT_HINT,
    login_warning=BAN_WARNING,
    pause_seconds=0.5,
    max_parts=4,
    supports_login=True,
)
