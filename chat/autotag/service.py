"""Executes the requested tagging run. After a restart, the run resumes from its stored cursor."""

import asyncio
import logging
from contextlib import suppress

from django.utils.translation import gettext as _

from chat.agents.claim_loop import run_claim_loop
from chat.agents.driver import AgentError
from chat.agents.oneshot import request_completion
from chat.autotag import actions
from chat.autotag.batches import FORMAT_REMINDER, SYSTEM_PROMPT, Batch, Labels, build_next_batch
from chat.models import Place, TaggingRun
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_read_pool
from chat.runtime.supervisor import cancel_tasks, run_with_retry
from chat.utils.errors import InvalidRequestError

logger = logging.getLogger(__name__)

RESPONSE_TIMEOUT_SECONDS = 180


async def run_autotagger(holder: str) -> None:
    await run_claim_loop(
        holder, [ChangeType.TAGGING], _list_pending_runs, actions.claim_run, _execute_until_cancelled
    )


def _list_pending_runs() -> dict[int, str]:
    return dict(actions.get_active_runs().values_list("pk", "holder"))


async def _execute_until_cancelled(run: TaggingRun) -> None:
    with (
        (await run_with_retry(Place.get_panel)).override_language(),
        notifications.subscribe(ChangeType.TAGGING) as listener,
    ):
        run_task = asyncio.create_task(_execute_run(run))
        run_task.add_done_callback(lambda _task: listener.wake())
        try:
            while await run_in_read_pool(actions.filter_leased_run(run).exists):
                if run_task.done():
                    return run_task.result()
                await listener.wait()
        finally:
            await cancel_tasks([run_task])


async def _execute_run(run: TaggingRun) -> None:
    error, before_id = "", run.cursor
    try:
        while batch := await run_in_read_pool(build_next_batch, before_id):
            await run_with_retry(actions.store_labels, run, batch, await _request_labels(batch, run.holder))
            before_id = min(batch.messages.values())
        while await run_with_retry(actions.tag_remaining_replies, run):
            pass
    except TimeoutError:
        error = _("The model did not answer within %d seconds.") % RESPONSE_TIMEOUT_SECONDS
    except (AgentError, InvalidRequestError) as exception:
        error = str(exception) or _("The agent gave no reason.")
    except Exception:
        logger.exception("Auto-tagging failed.")
        error = _("Superchat could not finish. The log has the details.")
    await run_with_retry(actions.end_run, run, error)


async def _request_labels(batch: Batch, holder: str) -> Labels:
    agent = await run_in_read_pool(actions.get_tagging_agent)
    for system_prompt in (SYSTEM_PROMPT, SYSTEM_PROMPT + FORMAT_REMINDER):
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            reply = await request_completion(agent, holder, system_prompt, batch.prompt)
        with suppress(ValueError):
            return batch.parse_labels(reply)
    raise AgentError(_("The model twice answered with something other than the JSON that was asked for."))
