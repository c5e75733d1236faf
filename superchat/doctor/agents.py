"""Checks that start each agent or query its endpoint."""

import asyncio

from django.utils.translation import gettext as _

from chat.agents.acp.presets import get_preset
from chat.agents.config import build_driver_config, resolve_workspace
from chat.agents.driver import AgentError
from chat.agents.model.driver import ModelDriver
from chat.agents.oneshot import open_oneshot_driver, request_completion
from chat.models import Agent, Permissions, Session, Topic
from chat.runtime.leases import create_holder, is_holder_alive
from chat.turns.routing import ATTACHED_KEY_PREFIX
from superchat.doctor.results import CheckResult, report_error, report_note, report_ok


def check_agent(agent: Agent, timeout_seconds: float) -> list[CheckResult]:
    """`agent` must be loaded with `with_secrets()`."""
    if agent.type == Agent.Type.ATTACHED:
        return [_check_terminal(agent)]
    results = _check_workspace(agent.workspace) if agent.has_tools else []
    hint = _("Its settings are under Agents in the admin.")
    try:
        with create_holder() as holder:
            results.append(asyncio.run(asyncio.wait_for(_probe_agent(agent, holder), timeout_seconds)))
            env = build_driver_config(agent, "", holder).env
    except TimeoutError:
        cause = _("It did not answer within %g seconds. Check its command or base URL.") % timeout_seconds
        return [*results, report_error(cause, hint)]
    except AgentError as error:
        return [*results, report_error(f"{str(error).rstrip('.')}.", hint)]
    needs_sandbox = agent.type == Agent.Type.ACP and agent.permissions != Permissions.FULL
    if needs_sandbox and (
        sandbox_error := get_preset(agent.preset, agent.command).describe_missing_sandbox(env)
    ):
        results.append(report_error(sandbox_error))
    return results


def check_topic(topic: Topic) -> list[CheckResult]:
    return _check_workspace(topic.workspace)


def _check_workspace(workspace: str) -> list[CheckResult]:
    try:
        resolve_workspace(workspace)
    except AgentError as error:
        return [report_error(str(error), _("Make that directory, or change the workspace in the admin."))]
    return []


def _check_terminal(agent: Agent) -> CheckResult:
    sessions = Session.objects.filter(key__startswith=ATTACHED_KEY_PREFIX, agent=agent).exclude(holder="")
    if any(is_holder_alive(session.holder) for session in sessions):
        return report_ok(_("pi is attached."))
    return report_note(
        _("No pi is attached now. Run serve, then start pi in a terminal. Messages wait until then.")
    )


async def _probe_agent(agent: Agent, holder: str) -> CheckResult:
    async with open_oneshot_driver(agent, holder) as driver:
        models = await (driver.fetch_models() if isinstance(driver, ModelDriver) else driver.list_models())
    if agent.type == Agent.Type.MODEL:
        if agent.model in {model.id for model in models}:
            return report_ok(_("The endpoint lists %s.") % agent.model)
        # The endpoint may list no models, or use an alias, so test it with a completion request.
        await request_completion(agent, holder, "", "Answer with the one word: OK")
        return report_ok(_("The endpoint does not list %s, but answered a one-word question.") % agent.model)
    if agent.type == Agent.Type.PI and not models:
        return report_error(
            _("pi starts, but has no model. Run pi and /login, or give it a provider's API key.")
        )
    # Agents accept a partial model name, and pi accepts an effort after a colon.
    expected_name = agent.model.rsplit(":", 1)[0].casefold()
    if models and not any(expected_name in f"{model.id} {model.name}".casefold() for model in models):
        params = {"model": agent.model, "others": ", ".join(model.id for model in models[:5])}
        # A known provider may have a model that is newer than the agent's list.
        report_result = (
            report_note
            if any(expected_name.startswith(f"{model.provider}/") for model in models)
            else report_error
        )
        return report_result(
            _("It starts, but offers no model %(model)s. Choose one such as %(others)s.") % params
        )
    return report_ok(_("It starts. Models on offer: %d.") % len(models))
