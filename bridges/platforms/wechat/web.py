"""Web WeChat's message format, which File Transfer Helper and wechat-bro both pass on."""

import html
import re
from enum import IntEnum

from django.utils.translation import gettext_lazy as _

from bridges.platforms.wechat.content import UnsupportedContent
from bridges.transport import Conversation

FILE_HELPER = Conversation(
    address="filehelper", name="File Transfer Helper", group=False, is_account_holder_chat=True
)
BAN_WARNING = _(
    "This way into WeChat is unofficial, and Tencent may restrict or ban the account that uses it. "
    "Use a spare account, or the official iLink bot instead."
)


class MessageType(IntEnum):
    """`MsgType` values, with wechat-bro's names. Other values are status events, which are ignored."""

    TEXT = 1
    IMAGE = 3
    VOICE = 34
    CARD = 42
    VIDEO = 43
    EMOTICON = 47
    LOCATION = 48
    APP = 49
    MICROVIDEO = 62


# The description, for a notice, of a message whose content could not be extracted.
UNSUPPORTED_CONTENT_BY_TYPE: dict[int, UnsupportedContent] = {
    MessageType.IMAGE: UnsupportedContent.IMAGE,
    MessageType.VOICE: UnsupportedContent.VOICE,
    MessageType.CARD: UnsupportedContent.CARD,
    MessageType.VIDEO: UnsupportedContent.VIDEO,
    MessageType.EMOTICON: UnsupportedContent.STICKER,
    MessageType.LOCATION: UnsupportedContent.LOCATION,
    MessageType.APP: UnsupportedContent.FILE,
    MessageType.MICROVIDEO: UnsupportedContent.VIDEO,
}

_LINE_BREAK_PATTERN = re.compile(r"<br\s*/?>", re.IGNORECASE)
_EMOJI_PATTERN = re.compile(r'<(?:span|img) (?>[^<>]*?class="emoji emoji([0-9a-f]+)")[^<>]*>(?:</span>)?')
_OVERSIZED_ENTITY_PATTERN = re.compile(r"&#[0-9]{100,};?")  # `unescape` raises on thousands of digits.
_QUOTED_REPLY_PATTERN = re.compile(r'[「"](?P<quote>.*)[」"]\n(?:- ){14}-\n(?P<text>.*)', re.DOTALL)


def decode_content(content: str) -> str:
    """Convert HTML `content` to text. Tags are replaced before entities, to preserve a typed `<br/>`."""
    text = _EMOJI_PATTERN.sub(_decode_emoji, _LINE_BREAK_PATTERN.sub("\n", content))
    return html.unescape(_OVERSIZED_ENTITY_PATTERN.sub("\ufffd", text))


def split_quote(text: str) -> tuple[str, str]:
    """Return (reply text, quoted text). WeChat joins the two with a dashed line."""
    reply = _QUOTED_REPLY_PATTERN.fullmatch(text)
    return (reply["text"], reply["quote"]) if reply else (text, "")


def _decode_emoji(tag: re.Match[str]) -> str:
    # A flag or a keycap is two concatenated code points.
    code_points = [
        int(digits, 16) for digits in re.findall(r"1f[0-9a-f]{3}|^[23][0-9](?=20e3)|.{1,4}", tag[1])
    ]
    return "".join(
        chr(code_point) for code_point in code_points if code_point and not 0xD800 <= code_point <= 0xDFFF
    )
