"""Rejects a write that would overwrite changes that the agent has not read."""

import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from uuid import UUID

from django.conf import settings
from filelock import BaseFileLock, FileLock, Timeout

from chat.agents.driver import ToolEffect, ToolRequest, ToolUse
from chat.models import Step

FILE_CHANGED_MESSAGE = (
    "Not written: the file has changed since you read it. Read it again with your read tool, "
    "and keep those changes in what you write."
)
FILE_LOCKED_MESSAGE = "Not written: another session is writing this file. Read it again, then retry."
WRITE_PENDING_MESSAGE = "Not run yet, because a file write in this batch must finish first. Call it again."
LOCK_NAME_LENGTH = 3  # Hexadecimal digits of the file's key, which bounds the number of lock files.


@dataclass(frozen=True)
class _FileAccess:
    path: Path
    key: str
    effect: ToolEffect
    version: str  # The file's version when the tool call began.
    is_current: bool  # Whether the agent knows the whole file once the call has succeeded.
    replaces_file: bool
    lock: BaseFileLock | None = None


class OverwriteGuard:
    """Tracks the file version that one agent context last read or wrote. Its methods block.

    An edit replaces only the text that it matches, so only a whole-file write is checked against the version.
    Both hold a file lock from authorization to result, so another session's check cannot interleave.
    """

    def __init__(self, context: UUID) -> None:
        self._context = context
        self._accesses: dict[str, _FileAccess] = {}
        self._locks: dict[str, BaseFileLock] = {}

    def find_conflict(self, request: ToolRequest) -> str | None:
        """Return an error for the agent if `request` would overwrite a version that it has not read."""
        if not (request.path and request.effect is ToolEffect.CHANGE and _replaces_file(request)):
            return None
        path, key = _identify_file(request.path)
        if any(access.key == key and access.lock for access in self._accesses.values()):
            return None  # An earlier tool call of this same context is still writing the file.
        version = _get_version(path)
        return (
            FILE_CHANGED_MESSAGE if version and self._get_known_version(key) not in (None, version) else None
        )

    def find_pending_overwrite(self) -> str | None:
        """Return an error for the agent if an authorized write over an existing file has not finished.

        pi authorizes a whole batch before it runs any call, so that write would wait for a later approval
        in the batch, and its version check would become stale.
        """
        is_pending = any(
            access.lock and access.version and access.replaces_file for access in self._accesses.values()
        )
        return WRITE_PENDING_MESSAGE if is_pending else None

    def begin_request(self, request: ToolRequest) -> str | None:
        """Call just before the tool runs. Returns an error message for the agent if the tool must not run."""
        if not (request.path and request.effect is ToolEffect.CHANGE):
            self.begin_use(request)
            return None
        try:
            lock = self._acquire_lock(_identify_file(request.path)[1])
        except Timeout:
            return FILE_LOCKED_MESSAGE
        if conflict := self.find_conflict(request):
            lock.release()
        else:
            self.begin_use(request, lock)
        return conflict

    def begin_use(self, tool_call: ToolRequest | ToolUse, lock: BaseFileLock | None = None) -> None:
        if tool_call.path:
            path, key = _identify_file(tool_call.path)
            version = _get_version(path)
            is_current = (
                tool_call.effect is ToolEffect.READ
                or _replaces_file(tool_call)
                or self._get_known_version(key) == version
            )
            self._release_access(tool_call.call_id)
            self._accesses[tool_call.call_id] = _FileAccess(
                path, key, tool_call.effect, version, is_current, _replaces_file(tool_call), lock
            )

    def end_use(self, call_id: str, step: Step, failed: bool) -> None:
        """Set the version that the agent now knows on `step`, for the caller to store."""
        if (access := self._accesses.get(call_id)) and access.is_current and not failed:
            step.file_key = access.key
            step.file_version = (
                access.version if access.effect is ToolEffect.READ else _get_version(access.path)
            )
        self._release_access(call_id)

    def close(self) -> None:
        for call_id in list(self._accesses):
            self._release_access(call_id)

    def _release_access(self, call_id: str) -> None:
        if (access := self._accesses.pop(call_id, None)) and access.lock:
            access.lock.release()

    def _acquire_lock(self, key: str) -> BaseFileLock:
        """Reuses one reentrant `FileLock` per path, so that this context's parallel tool calls share it."""
        path = str(Path(settings.HOME, "locks", "writes", f"{key[:LOCK_NAME_LENGTH]}.lock"))
        lock = self._locks[path] = self._locks.get(path) or FileLock(path, thread_local=False)
        lock.acquire(blocking=False)
        return lock

    def _get_known_version(self, key: str) -> str | None:
        steps = Step.objects.filter(turn__context=self._context, file_key=key).order_by("-pk")
        return steps.values_list("file_version", flat=True).first()


def _replaces_file(tool_call: ToolRequest | ToolUse) -> bool:
    return "content" in tool_call.arguments  # The argument name in the write tools of pi and the ACP presets.


def _identify_file(path: Path) -> tuple[Path, str]:
    resolved_path = Path(os.path.realpath(path))
    return resolved_path, sha256(bytes(resolved_path)).hexdigest()[:32]


def _get_version(path: Path) -> str:
    """Return a version string from the inode, size and mtime, or "" if `path` does not exist."""
    try:
        file_stat = path.stat()
    except OSError:
        return ""
    return f"{file_stat.st_ino}:{file_stat.st_size}:{file_stat.st_mtime_ns}"
