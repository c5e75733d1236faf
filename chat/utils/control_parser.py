"""Parsing controls: whole messages that are commands to Superchat, such as `stop`."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from chat.utils.text import normalize_unicode

MAX_CONTROL_CHARACTERS = 60


class ControlType(Enum):
    STOP = auto()
    STOP_TICKET = auto()
    MERGE = auto()
    NEW_CHAT = auto()
    ALLOW = auto()
    ALLOW_ALL = auto()
    DENY = auto()


@dataclass(frozen=True)
class Control:
    type: ControlType
    number: int = 0


_TYPES_WITHOUT_NUMBER = {
    "stop": ControlType.STOP,
    "停止": ControlType.STOP,
    "newchat": ControlType.NEW_CHAT,
    "新对话": ControlType.NEW_CHAT,
}
_TYPES_WITH_NUMBER = {
    "stop": ControlType.STOP_TICKET,
    "停止": ControlType.STOP_TICKET,
    "merge": ControlType.MERGE,
    "合并": ControlType.MERGE,
    "allow": ControlType.ALLOW,
    "同意": ControlType.ALLOW,
    "allowall": ControlType.ALLOW_ALL,
    "全部同意": ControlType.ALLOW_ALL,
    "deny": ControlType.DENY,
    "拒绝": ControlType.DENY,
}
_CONTROL_PATTERN = re.compile(r"([^\d#]+?)\s*(?:#?([0-9]{1,15}))?[\s.,;:!?~。、]*")


def parse_control(text: str) -> Control | None:
    """Case, character width, whitespace and trailing punctuation are ignored."""
    text = text.strip()
    if len(text) > MAX_CONTROL_CHARACTERS or not (
        match := _CONTROL_PATTERN.fullmatch(normalize_unicode(text).casefold())
    ):
        return None
    word, number = "".join(match[1].split()), match[2]
    control_type = (_TYPES_WITH_NUMBER if number else _TYPES_WITHOUT_NUMBER).get(word)
    return Control(control_type, int(number or 0)) if control_type else None
