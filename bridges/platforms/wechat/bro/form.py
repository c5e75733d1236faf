"""A wechat-bro channel's own settings."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from django import forms
from django.utils.translation import gettext_lazy as _

from bridges.platforms.wechat.web import FILE_HELPER

OWNER_ID = "me"
DEFAULT_DAEMON_URL = "ws://127.0.0.1:9231"
DEFAULT_DATA_DIRECTORY = "~/.wechat-bro"
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
FILE_HELPER_NAMES = (FILE_HELPER.address, FILE_HELPER.name, "File Transfer", "文件传输助手")


def normalize_daemon_url(url: str) -> str:
    """Return a canonical `host:port/path`, so that equivalent URLs of one daemon compare equal."""
    url_parts = urlsplit(url)
    host = LOOPBACK_HOSTS[0] if url_parts.hostname in LOOPBACK_HOSTS else url_parts.hostname
    return f"{host}:{url_parts.port or url_parts.scheme}{url_parts.path.rstrip('/')}"


def get_default_data_directory(daemon_url: str) -> Path | None:
    """Return None for a non-default `daemon_url`: that daemon may log another account elsewhere."""
    is_default = normalize_daemon_url(daemon_url) == normalize_daemon_url(DEFAULT_DAEMON_URL)
    return Path(DEFAULT_DATA_DIRECTORY).expanduser() if is_default else None


class BroForm(forms.Form):
    channel = forms.CharField(
        label=_("Contact or group"),
        initial=FILE_HELPER.address,
        max_length=100,
        help_text=_("Its name exactly as your WeChat shows it, or filehelper for your chat with yourself."),
    )
    wechat_daemon = forms.CharField(
        label=_("Daemon address"),
        initial=DEFAULT_DAEMON_URL,
        help_text=_("wechat-bro's socket has no authentication. Block its port from other machines."),
    )
    mention_only = forms.BooleanField(
        label=_("Only when mentioned"),
        initial=False,
        required=False,
        help_text=_("In a group, answer only the messages that @mention your account."),
    )
    data_folder = forms.CharField(
        label=_("Daemon's data directory"),
        initial="",
        required=False,
        help_text=_(
            "Messages that came while Superchat was disconnected are read from the daemon's log there. "
            "For the default daemon address, an empty field means ~/.wechat-bro."
        ),
    )

    def clean_channel(self) -> str:
        name: str = self.cleaned_data["channel"]
        if name == OWNER_ID or name.startswith("@"):
            raise forms.ValidationError(
                _("wechat-bro cannot address this name. Give the contact another alias, or use filehelper.")
            )
        return FILE_HELPER.address if name in FILE_HELPER_NAMES else name

    def clean_wechat_daemon(self) -> str:
        url: str = self.cleaned_data["wechat_daemon"]
        try:
            url_parts = urlsplit(url)
            is_valid = url_parts.scheme in ("ws", "wss") and url_parts.hostname and url_parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or "@" in url or "#" in url:
            raise forms.ValidationError(_("Enter an address such as ws://127.0.0.1:9231."))
        return url

    def clean_data_folder(self) -> str:
        directory: str = self.cleaned_data["data_folder"]
        if directory and not (directory.startswith(f"~{os.sep}") or Path(directory).is_absolute()):
            raise forms.ValidationError(_("Enter a full path, such as ~/.wechat-bro."))
        return directory
