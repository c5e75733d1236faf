"""Executes one turn, from building its prompt to storing its outcome."""

import asyncio
import logging
from contextlib import aclosing, closing, suppress
from pathlib import Path

from django.utils.translation import gettext as _

from chat.agents.driver import (
    AgentError,
    DiscardText,
    IncompleteNote,
    TextDelta,
    ToolRequest,
    ToolResult,
    ToolUse,
    Usage,
)
from chat.dispatch.actions import (
    TurnLeaseLostError,
    finish_turn,
    mark_possible_side_effects,
    post_leftover_files,
    save_draft,
)
from chat.dispatch.authorizer import ToolCallAuthorizer, require_start_approval
from chat.dispatch.draft import Draft
from chat.dispatch.input_files import delete_expired_input_files
from chat.dispatch.jobs import TurnJob
from chat.dispatch.output_files import (
    CollectedFiles,
    collect_output_files,
    get_output_directory,
    prepare_output_directory,
)
from chat.dispatch.overwrites import OverwriteGuard
from chat.dispatch.pool import DriverPool
from chat.dispatch.prompt import build_prompt
from chat.dispatch.stall import StallDetector
from chat.feed.hub import get_hub
from chat.feed.live import LiveReply
from chat.markdown import MAX_INLINE_RENDER_CHARACTERS, render_html
from chat.models import Turn
from chat.runtime.executors import run_in_read_pool
from chat.runtime.storage_errors import describe_storage_error, is_storage_error
from chat.runtime.supervisor import cancel_tasks, run_with_retry, unwrap_exception_group
from chat.tickets.worktrees.saved_diffs import record_turn_changes
from chat.turns.actions import TurnOutcome
from chat.utils import limits
from chat.utils.text import sanitize_text

logger = logging.getLogger(__name__)

DRAFT_SAVE_INTERVAL_SECONDS = 1.0
MAX_CAUSE_CHARACTERS = 2_000
MAX_USAGE_VALUE = 10**12


class TurnRunner:
    def __init__(self, job: TurnJob, pool: DriverPool) -> None:
        self.job = job
        self._pool = pool
        self._hub = get_hub()
        self._draft = Draft(job.masker)
        self._overwrite_guard = OverwriteGuard(job.turn.context)
        self._stop_event = asyncio.Event()
        self._prompt = ""
        self._output_directory: Path | None = None
        self._input_tokens = self._output_tokens = 0
        self._cost = 0.0

    def stop(self) -> None:
        self._stop_event.set()

    async def execute(self) -> None:
        """If cancelled, the turn stays `RUNNING` in the database until `recover_sessions` handles it."""
        turn = self.job.turn
        with (
            turn.message.place.override_language(),
            self._hub.stream_reply(turn.draft_id, turn.message.public_id) as reply,
            suppress(TurnLeaseLostError),
            closing(self._overwrite_guard),
        ):
            state, cause = await self._stream_until_stopped(reply)
            reply.is_complete = True
            try:
                await self._store_outcome(state, cause, reply.text)
            except TurnLeaseLostError:
                raise
            except Exception as error:  # A turn left `RUNNING` would be rerun repeatedly by recovery.
                await self._store_outcome(Turn.State.FAILED, self._log_unexpected_error(error), reply.text)

    async def _store_outcome(self, state: Turn.State, cause: str, text: str) -> None:
        turn = self.job.turn
        if state == Turn.State.DONE:
            output = await self._collect_files(self._output_directory)
            is_short = len(text) < MAX_INLINE_RENDER_CHARACTERS
            outcome = (
                self._build_outcome(text, output)
                if is_short
                else await run_in_read_pool(self._build_outcome, text, output)
            )
        else:
            await self._pool.close(turn.session_id)
            output = await self._collect_files(self._output_directory)
            cause = self.job.masker.mask(cause)[:MAX_CAUSE_CHARACTERS]
            outcome = TurnOutcome(state, self._append_notes(text, output), cause=cause, files=output.files)
        if turn.ticket:
            await run_in_read_pool(record_turn_changes, turn.ticket)
        await run_with_retry(
            finish_turn,
            turn,
            outcome,
            prompt=sanitize_text(self.job.masker.mask(self._prompt)),
            input_tokens=turn.input_tokens + self._input_tokens,
            output_tokens=turn.output_tokens + self._output_tokens,
            cost=turn.cost + self._cost,
        )
        output.clear()

    async def _stream_until_stopped(self, reply: LiveReply) -> tuple[Turn.State, str]:
        stream_task, stop_task = (
            asyncio.create_task(self._stream_events(reply)),
            asyncio.create_task(self._stop_event.wait()),
        )
        try:
            await asyncio.wait([stream_task, stop_task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_tasks([stream_task, stop_task])
        if stream_task.cancelled():
            return Turn.State.STOPPED, ""
        if not (error := stream_task.exception()):
            return Turn.State.DONE, ""
        error = unwrap_exception_group(error)
        if isinstance(error, AgentError | TurnLeaseLostError):
            return Turn.State.FAILED, str(error)
        return Turn.State.FAILED, self._log_unexpected_error(error)

    def _log_unexpected_error(self, error: BaseException) -> str:
        """Log `error`, and return the failure cause to show to the user."""
        logger.error("Turn %d failed.", self.job.turn.pk, exc_info=error)
        if is_storage_error(error):
            return describe_storage_error(error)
        return _("Superchat met an unexpected %s. Its log has more.") % type(error).__name__

    async def _stream_events(self, reply: LiveReply) -> None:
        job = self.job
        if job.needs_start_approval:
            await require_start_approval(job)
        config = await job.prepare_driver_config()
        output_directory = None
        if config.workspace:
            output_directory = get_output_directory(job.turn)
            has_leftovers = await run_in_read_pool(
                prepare_output_directory, config.workspace, output_directory
            )
            if has_leftovers and not job.turn.may_have_side_effects:  # A retry keeps its own earlier files.
                await self._send_leftover_files(config.workspace / output_directory)
            self._output_directory = config.workspace / output_directory
            if job.files:
                await run_in_read_pool(delete_expired_input_files, job.input_directory.parent)
        prompt = (
            await run_in_read_pool(build_prompt, job, output_directory)
            if job.files
            else build_prompt(job, output_directory)
        )
        self._prompt = prompt.text
        driver = await self._pool.get_driver(job.turn.session_id, config)
        if driver.runs_tools_without_approval:
            await run_with_retry(mark_possible_side_effects, job.turn)
        stall_detector = StallDetector()
        authorizer = ToolCallAuthorizer(job, config.workspace, stall_detector, self._overwrite_guard)
        async with asyncio.TaskGroup() as group, aclosing(driver.run(prompt)) as events:
            # Approvals run as concurrent tasks, so that an agent exiting during an approval is detected.
            background_tasks = [
                group.create_task(self._save_drafts(reply)),
                group.create_task(stall_detector.report_first_stall(job.turn)),
            ]
            async for event in events:
                stall_detector.record_progress()
                match event:
                    case IncompleteNote(cause=cause) if job.turn.ticket:  # The ticket must not end as Done.
                        raise AgentError(cause)
                    case TextDelta(text):
                        if len(self._draft) + len(text) > limits.MAX_REPLY_CHARACTERS:
                            raise AgentError(
                                _("The reply passed %s characters.") % f"{limits.MAX_REPLY_CHARACTERS:,}"
                            )
                        await self._publish_text(reply, self._draft.append(text))
                    case DiscardText(character_count) if character_count:
                        await self._hub.write(reply, self._draft.discard(character_count), reset=True)
                    case ToolRequest():
                        background_tasks.append(group.create_task(authorizer.authorize_request(event)))
                    case ToolUse():
                        await authorizer.record_use(event)
                    case ToolResult():
                        await authorizer.record_result(event)
                    case Usage(input_tokens, output_tokens, cost):
                        self._cost += _sanitize_usage(cost)
                        self._input_tokens += _sanitize_usage(input_tokens)
                        self._output_tokens += _sanitize_usage(output_tokens)
            for task in background_tasks:
                task.cancel()
        await self._publish_text(reply, self._draft.finish())

    async def _publish_text(self, reply: LiveReply, text: str) -> None:
        if text:
            # A client must receive a message before any delta of its reply.
            await self._hub.sync_to_change(self.job.change_number)
            await self._hub.write(reply, text)

    async def _save_drafts(self, reply: LiveReply) -> None:
        """Save the draft periodically, for other processes to show and for an interrupted turn to keep."""
        saved_text = ""
        while True:
            await asyncio.sleep(DRAFT_SAVE_INTERVAL_SECONDS)
            if (text := reply.text) != saved_text:
                await run_with_retry(save_draft, self.job.turn, saved_text := text)

    async def _send_leftover_files(self, directory: Path) -> None:
        output = await self._collect_files(directory)
        await run_with_retry(post_leftover_files, self.job.turn, self._append_notes("", output), output.files)
        output.clear()

    async def _collect_files(self, directory: Path | None) -> CollectedFiles:
        try:
            return (
                await run_in_read_pool(collect_output_files, directory, self.job.masker)
                if directory
                else CollectedFiles()
            )
        except OSError as error:
            return CollectedFiles(notes=[_("The agent's files were not sent: %s.") % error.strerror])

    def _append_notes(self, text: str, output: CollectedFiles) -> str:
        paragraphs = [text.rstrip(), *map(self.job.masker.mask, output.notes)]
        return sanitize_text("\n\n".join(filter(None, paragraphs)))

    def _build_outcome(self, text: str, output: CollectedFiles) -> TurnOutcome:
        text = self._append_notes(text, output)
        if not text and not output.files:
            text = _("(The agent finished without writing a reply.)")
        return TurnOutcome(Turn.State.DONE, text, render_html(text), files=output.files)


def _sanitize_usage[Amount: (int, float)](amount: Amount) -> Amount:
    """Return 0 for an out-of-range `amount`. An endpoint that does not count tokens may report -1."""
    return amount if 0 <= amount < MAX_USAGE_VALUE else 0
