import pytest

from chat.agents.pi.tools import build_tool_request
from chat.dispatch.permissions import (
    FileScope,
    PermissionDecision,
    evaluate_tool_request,
    get_effective_permissions,
)
from chat.models import Permissions

ALLOW, ASK, DENY = PermissionDecision.ALLOW, PermissionDecision.ASK, PermissionDecision.DENY
WORKSPACE_READ_DECISIONS, WORKSPACE_WRITE_DECISIONS, DEFAULT_DECISIONS = (
    [ALLOW, ALLOW, ALLOW, ALLOW],
    [DENY, ASK, ALLOW, ALLOW],
    [DENY, ASK, ASK, ALLOW],
)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_decisions"),
    [
        ("read", {"path": "notes.txt"}, WORKSPACE_READ_DECISIONS),
        ("read", {"path": "~/project/sub/../notes.txt"}, WORKSPACE_READ_DECISIONS),
        ("read", {"path": "说明.txt"}, WORKSPACE_READ_DECISIONS),
        ("read", {"path": "~/inbox/1/sent.pdf"}, WORKSPACE_READ_DECISIONS),
        ("grep", {"pattern": "x"}, WORKSPACE_READ_DECISIONS),
        ("write", {"path": "new/文件.txt", "content": "x"}, WORKSPACE_WRITE_DECISIONS),
        ("edit", {"path": "notes.txt", "edits": []}, WORKSPACE_WRITE_DECISIONS),
        ("read", {"path": "../private.txt"}, DEFAULT_DECISIONS),
        ("read", {"path": "../project-two/notes.txt"}, DEFAULT_DECISIONS),
        ("read", {"path": "~/private.txt"}, DEFAULT_DECISIONS),
        ("read", {"path": "~//private.txt"}, DEFAULT_DECISIONS),
        ("read", {"path": "file:///etc/hostname"}, DEFAULT_DECISIONS),
        ("read", {"path": "@/etc/hostname"}, DEFAULT_DECISIONS),
        ("read", {"path": "way-out/private.txt"}, DEFAULT_DECISIONS),
        ("read", {"path": "deep/../../private.txt"}, DEFAULT_DECISIONS),
        ("read", {"path": "it's/private.txt"}, DEFAULT_DECISIONS),
        ("read", {"path": "a\0b"}, DEFAULT_DECISIONS),
        ("ls", {"path": "/"}, DEFAULT_DECISIONS),
        ("write", {"path": "dangling", "content": "x"}, DEFAULT_DECISIONS),
        ("write", {"path": "~/inbox/x", "content": "x"}, DEFAULT_DECISIONS),
        ("write", {"path": ".git/hooks/pre-commit", "content": "x"}, DEFAULT_DECISIONS),
        ("write", {"path": ".PI/extensions/x.ts", "content": "x"}, DEFAULT_DECISIONS),
        ("bash", {"command": "ls", "path": "notes.txt"}, DEFAULT_DECISIONS),
        ("mcp__some__tool", {"path": "notes.txt"}, DEFAULT_DECISIONS),
    ],
)
def test_each_permission_level_gives_the_expected_decision(
    tmp_path, workspace, tool, arguments, expected_decisions
):
    (workspace / "说明.txt").touch()
    (workspace / "a" / "b" / "c").mkdir(parents=True)
    (workspace / "deep").symlink_to("a/b/c")
    (workspace / "way-out").symlink_to(tmp_path)
    (workspace / "it’s").symlink_to(tmp_path)
    (workspace / "dangling").symlink_to(tmp_path / "not-yet")
    request = build_tool_request({"id": "1", "tool": tool, "input": arguments}, workspace, tmp_path, print)
    assert [
        evaluate_tool_request(request, level, FileScope(workspace, tmp_path / "inbox"))
        for level in Permissions
    ] == expected_decisions


def test_a_guests_permission_level_is_capped_at_ask():
    assert [get_effective_permissions(level, is_guest=True) for level in Permissions] == [
        "read-only",
        "ask",
        "ask",
        "ask",
    ]
    assert [get_effective_permissions(level, is_guest=False) for level in Permissions] == list(Permissions)
