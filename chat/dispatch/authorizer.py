"""Authorizes a turn's tool calls, and records each call as a step from request to result."""

import asyncio
import json
import os
from collections.abc import Callable
from pathlib import Path

from django.utils.translation import gettext as _

from chat.agents.driver import AgentError, ToolRequest, ToolResult, ToolUse
from chat.dispatch.actions import authorize_step, begin_step, end_step, record_running_step
from chat.dispatch.jobs import TurnJob
from chat.dispatch.overwrites import OverwriteGuard
from chat.dispatch.permissions import PermissionDecision, evaluate_tool_request
from chat.dispatch.stall import StallDetector
from chat.models import Agent, Approval, Step
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_read_pool
from chat.runtime.supervisor import run_with_retry
from chat.turns.approvals import expire_approval, is_expired
from chat.utils.text import escape_markdown, format_code_block, sanitize_text

EXPIRY_CHECK_INTERVAL_SECONDS = 10.0
MAX_STORED_CHARACTERS = 4_000
DENIED_MESSAGE = "Denied: you may only read files inside the workspace."
GUEST_DENIED_MESSAGE = (
    "Denied: for a guest you may only read the workspace's files that git tracks (outside git: no dotfiles), "
    "and search only directories that hold no others."
)
NOT_APPROVED_MESSAGE = "The owner did not allow this. Do not try another way to do the same thing."


class ToolCallAuthorizer:
    def __init__(
        self,
        job: TurnJob,
        workspace: Path | None,
        stall_detector: StallDetector,
        overwrite_guard: OverwriteGuard,
    ) -> None:
        self._stall_detector = stall_detector
        self._job = job
        self._workspace = workspace
        self._overwrite_guard = overwrite_guard
        self._guard_lock = asyncio.Lock()
        self._running_steps: dict[str, Step] = {}

    async def authorize_request(self, request: ToolRequest) -> None:
        job = self._job
        assert self._workspace
        decision = await run_in_read_pool(
            evaluate_tool_request, request, job.permissions, job.build_file_scope(self._workspace)
        )
        denial_message = GUEST_DENIED_MESSAGE if job.turn.message.from_guest else DENIED_MESSAGE
        if decision is PermissionDecision.ASK and (conflict := await self._find_conflict(request)):
            decision, denial_message = PermissionDecision.DENY, conflict
        step = self._build_step(request)
        with self._stall_detector.pause():
            description = self._describe_request(request) if decision is PermissionDecision.ASK else ""
            approval = await run_with_retry(begin_step, job.turn, step, decision, description)
            if approval and await _wait_for_approval(approval.pk):
                await run_with_retry(authorize_step, job.turn, step)
        if step.state != Step.State.RUNNING:
            request.answer(denial_message if decision is PermissionDecision.DENY else NOT_APPROVED_MESSAGE)
        elif request.path and (
            conflict := await self._run_guard(self._overwrite_guard.begin_request, request)
        ):
            await run_with_retry(end_step, job.turn, step, conflict, failed=True)
            request.answer(conflict)
        else:
            self._running_steps[request.call_id] = step
            request.answer(None)

    async def _find_conflict(self, request: ToolRequest) -> str | None:
        """Return the reason not to request approval: the call would be rejected, or would delay a write."""
        if self._job.agent.type == Agent.Type.PI and (
            conflict := await self._run_guard(self._overwrite_guard.find_pending_overwrite)
        ):
            return conflict
        return await self._run_guard(self._overwrite_guard.find_conflict, request)

    async def record_use(self, tool_use: ToolUse) -> None:
        step = self._build_step(tool_use)
        if tool_use.path:
            await self._run_guard(self._overwrite_guard.begin_use, tool_use)
        await run_with_retry(record_running_step, self._job.turn, step)
        self._running_steps[tool_use.call_id] = step

    async def record_result(self, result: ToolResult) -> None:
        if step := self._running_steps.pop(result.call_id, None):
            await self._run_guard(self._overwrite_guard.end_use, result.call_id, step, result.failed)
            await run_with_retry(
                end_step, self._job.turn, step, self._truncate_text(result.output), result.failed
            )

    async def _run_guard(self, method: Callable[..., str | None], *arguments: object) -> str | None:
        """Serialize calls to the overwrite guard, because parallel tool calls share its state."""
        async with self._guard_lock:
            return await run_in_read_pool(method, *arguments)

    def _build_step(self, tool_call: ToolRequest | ToolUse) -> Step:
        step = self._running_steps.pop(tool_call.call_id, None) or Step()
        step.tool = self._sanitize_text(tool_call.tool).replace("`", "'")[:200]
        step.title = " ".join(self._sanitize_text(f"{tool_call.tool} {tool_call.subject}").split())[:200]
        step.arguments = self._truncate_text(
            json.dumps(tool_call.arguments, ensure_ascii=False, separators=(",", ":"))
        )
        return step

    def _describe_request(self, request: ToolRequest) -> str:
        """Format the full command or path and the diff for an approval, escaping unprintable characters."""
        subject = request.subject
        if request.path and (target := Path(os.path.realpath(request.path))) != request.path:
            subject += f" → {target}"
        blocks = [format_code_block(_escape_unprintable(self._sanitize_text(subject)))]
        if preview := self._sanitize_text(request.preview):
            blocks.append(format_code_block(_escape_unprintable(preview), "diff"))
        return "\n\n".join(blocks)

    def _sanitize_text(self, text: str) -> str:
        return sanitize_text(self._job.masker.mask(text))

    def _truncate_text(self, text: str) -> str:
        text = self._sanitize_text(text)
        return text[:MAX_STORED_CHARACTERS] + "…" if len(text) > MAX_STORED_CHARACTERS else text


async def require_start_approval(job: TurnJob) -> None:
    """Wait for the approval to start a guest's ticket. Raises `AgentError` unless it is granted."""
    message = job.turn.message
    step = Step(tool="ticket", title=_("Start the ticket"))
    heading = _("the guest %s wants to start this ticket.") % escape_markdown(message.sender_name)
    description = format_code_block(
        _escape_unprintable("\n\n".join(filter(None, [message.quote, message.text])))
    )
    approval = await run_with_retry(begin_step, job.turn, step, PermissionDecision.ASK, description, heading)
    if not (approval and await _wait_for_approval(approval.pk)):
        raise AgentError(_("A guest's ticket starts only with approval, and this one got none."))
    await run_with_retry(end_step, job.turn, step, "", failed=False)


def _escape_unprintable(text: str) -> str:
    return "".join(
        character if character.isprintable() or character in "\n\t" else ascii(character)[1:-1]
        for character in text
    )


async def _wait_for_approval(approval_id: int) -> bool:
    with notifications.subscribe(ChangeType.CONTROLS) as listener:
        while (state := await run_with_retry(_refresh_approval_state, approval_id)) == Approval.State.PENDING:
            await listener.wait(EXPIRY_CHECK_INTERVAL_SECONDS)
    return state == Approval.State.ALLOWED


def _refresh_approval_state(approval_id: int) -> str | None:
    approval = Approval.objects.filter(pk=approval_id).first()
    if approval and is_expired(approval):
        expire_approval(approval_id)
        approval.refresh_from_db()
    return approval.state if approval else None
