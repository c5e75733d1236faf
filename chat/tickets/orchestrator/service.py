"""Assesses pending messages: sequentially within a dispatch thread, and concurrently across threads."""

import asyncio
import logging
from dataclasses import dataclass, replace

from django.utils.translation import gettext as _

from chat.agents.claim_loop import run_claim_loop
from chat.agents.driver import AgentError
from chat.agents.oneshot import request_completion
from chat.models import Agent, Decision, Turn, WorkSettings
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_read_pool
from chat.runtime.masking import Masker, get_masker
from chat.runtime.supervisor import run_with_retry
from chat.tickets.orchestrator.actions import (
    AssessmentResult,
    apply_assessment,
    apply_assessment_to_thread,
    claim_decision,
    list_pending_threads,
)
from chat.tickets.orchestrator.assessment import SYSTEM_PROMPT, build_assessment_prompt, parse_assessment
from chat.utils.errors import InvalidRequestError

logger = logging.getLogger(__name__)

ASSESSMENT_TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True)
class _AssessmentRequest:
    agent: Agent
    settings: WorkSettings
    text: str
    masker: Masker


async def run_orchestrator(holder: str) -> None:
    async def process_decision(decision: Decision) -> None:
        with decision.message.place.override_language():
            result = await _assess_message(decision.pk, holder)
        if result.timed_out:
            await run_with_retry(apply_assessment_to_thread, decision.thread, result)
        else:
            await run_with_retry(apply_assessment, decision.pk, result)

    await run_claim_loop(
        holder, [ChangeType.ASSESSMENTS], list_pending_threads, claim_decision, process_decision
    )


async def _assess_message(decision_id: int, holder: str) -> AssessmentResult:
    """Never raises: a missing orchestrator, a timeout or an invalid response yields a FALLBACK result."""
    request = None
    try:
        request = await run_in_read_pool(_build_request, decision_id)
        model, effort = request.settings.orchestrator_model, request.settings.orchestrator_effort
        async with asyncio.timeout(ASSESSMENT_TIMEOUT_SECONDS):
            reply = await request_completion(
                request.agent, holder, SYSTEM_PROMPT, request.text, model=model, effort=effort
            )
        result = parse_assessment(request.masker.mask(reply))
    except (AgentError, InvalidRequestError) as error:
        result = AssessmentResult(
            Decision.Kind.FALLBACK, request.masker.mask(str(error)) if request else str(error)
        )
    except TimeoutError:
        reason = _("It did not answer in %d seconds.") % ASSESSMENT_TIMEOUT_SECONDS
        result = AssessmentResult(Decision.Kind.FALLBACK, reason, timed_out=True)
    except Exception as error:
        logger.exception("The orchestrator failed.")
        result = AssessmentResult(Decision.Kind.FALLBACK, type(error).__name__)
    if not request:
        return result
    return replace(
        result, model=request.settings.orchestrator_model or request.agent.model or request.agent.name
    )


def _build_request(decision_id: int) -> _AssessmentRequest:
    pending_decisions = Decision.objects.filter(pk=decision_id, message__turn__state=Turn.State.ASSESSING)
    if not (decision := pending_decisions.select_related("message__place").first()):
        raise InvalidRequestError(_("It was stopped first."))
    settings = WorkSettings.load()
    if not (agent := Agent.objects.with_secrets().filter(pk=settings.orchestrator_id or 0).first()):
        raise InvalidRequestError(_("No orchestrator is set."))
    masker = get_masker()
    return _AssessmentRequest(agent, settings, masker.mask(build_assessment_prompt(decision)), masker)
