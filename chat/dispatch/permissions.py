"""The allowlist of tool calls that an agent may run without approval."""

import os
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from chat.agents.driver import ToolEffect, ToolRequest
from chat.dispatch.shared_files import is_shared_with_guests
from chat.models import Permissions

# Writing to these files or directories can make git or an agent execute commands later.
EXECUTABLE_CONFIG_NAMES = {
    *(".git", ".pi", ".dsh", ".claude", ".codex", ".gemini", ".opencode"),
    *(".mcp.json", "opencode.json", "opencode.jsonc"),
}


class PermissionDecision(Enum):
    ALLOW = auto()
    ASK = auto()
    DENY = auto()


def get_effective_permissions(agent_permissions: str, is_guest: bool) -> Permissions:
    level = Permissions(agent_permissions)
    return Permissions.ASK if is_guest and level != Permissions.READ_ONLY else level


@dataclass(frozen=True)
class FileScope:
    """The directories that a turn may read without approval."""

    workspace: Path
    input_directory: Path  # Holds the files that were sent to this context.
    ticket_source: Path | None = None  # The workspace that a ticket was opened in.
    is_guest: bool = False

    def allows_read(self, target: Path) -> bool:
        if target.is_relative_to(self.input_directory):
            return True
        roots = (
            root for root in (self.workspace, self.ticket_source) if root and target.is_relative_to(root)
        )
        return any(not self.is_guest or is_shared_with_guests(target, root) for root in roots)


def evaluate_tool_request(request: ToolRequest, level: Permissions, scope: FileScope) -> PermissionDecision:
    if level == Permissions.FULL:
        return PermissionDecision.ALLOW
    if request.path:
        target = Path(os.path.realpath(request.path))
        is_in_workspace = target.is_relative_to(scope.workspace)
        if request.effect is ToolEffect.READ and scope.allows_read(target):
            return PermissionDecision.ALLOW
        if request.effect is ToolEffect.CHANGE and level == Permissions.WORKSPACE and is_in_workspace:
            parts = {part.casefold() for part in target.relative_to(scope.workspace).parts}
            return PermissionDecision.ASK if parts & EXECUTABLE_CONFIG_NAMES else PermissionDecision.ALLOW
    return PermissionDecision.DENY if level == Permissions.READ_ONLY else PermissionDecision.ASK
