import pytest

from chat.utils.control_parser import Control, ControlType, parse_control


@pytest.mark.parametrize(
    ("texts", "control"),
    [
        (
            ["stop", "Stop.", " STOP!! ", "ｓｔｏｐ", "停止", "停止。", "停 止！", "stop…"],
            Control(ControlType.STOP),
        ),
        (["new chat", "New  Chat.", "newchat", "新对话", "新对话～"], Control(ControlType.NEW_CHAT)),
        (
            ["allow 7", "Allow7.", "allow #7", "同意7", "同意　７。", "ALLOW\u20057"],
            Control(ControlType.ALLOW, 7),
        ),
        (["allow all 12", "全部同意12", "Allow All 12!"], Control(ControlType.ALLOW_ALL, 12)),
        (["deny 7", "拒绝 7"], Control(ControlType.DENY, 7)),
        (["stop the server", "don't stop", "allow", "allow 7 8", "allow 7.5", "allow 7 days", "7", ""], None),
    ],
)
def test_only_a_whole_message_is_a_control(texts, control):
    assert [parse_control(text) for text in texts] == [control] * len(texts)
