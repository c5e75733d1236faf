"""The content types and size checks shared by the WeChat transports."""

from enum import Enum

from django.utils.translation import gettext_lazy as _

from bridges.transport import File, FileTooLargeError

FORMAT_HINT = (
    "The reply is read on a phone in WeChat, which shows plain text only. Keep it short, avoid tables, "
    "and put commands and code in fenced blocks."
)


class UnsupportedContent(Enum):
    VOICE = _("a voice message without a transcript")
    IMAGE = _("a picture that could not be fetched")
    VIDEO = _("a video")
    FILE = _("a file or a shared item")
    STICKER = _("a sticker")
    LOCATION = _("a location")
    CARD = _("a contact card")
    OTHER = _("a message of an unknown kind")

    def __str__(self) -> str:
        return str(self.value)


def is_image(file: File) -> bool:
    """Return whether `file` is JPEG or PNG. Other image formats arrive intact only when sent as files."""
    return file.content_type in ("image/jpeg", "image/png")


def check_size(data: bytes, max_bytes: int) -> bytes:
    if len(data) > max_bytes:
        raise FileTooLargeError(max_bytes)
    return data
