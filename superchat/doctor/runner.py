"""Running all checks concurrently."""

import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial

from django.conf import settings
from django.db import connection
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from bridges.models import Channel
from chat.models import Agent, Topic
from chat.runtime.masking import get_in_memory_masker, get_masker
from superchat.doctor.agents import check_agent, check_topic
from superchat.doctor.channels import check_channel
from superchat.doctor.home import check_contents, check_database, check_home
from superchat.doctor.machines import check_machines, check_redis
from superchat.doctor.results import CheckResult, Level, report_error, report_note

Check = Callable[[], Iterable[CheckResult]]
AGENT_SHUTDOWN_SECONDS = 10.0  # Extra time to stop an agent after its check times out.


def run_checks(timeout_seconds: float) -> Iterator[tuple[str, CheckResult]]:
    """Yield `(subject, result)` pairs in a fixed order."""
    for subject, result in _collect_results(timeout_seconds):
        yield subject, CheckResult(result.level, get_in_memory_masker().mask(result.text))


def _collect_results(timeout_seconds: float) -> Iterator[tuple[str, CheckResult]]:
    for result in check_home():
        yield pgettext("directory", "Home"), result
    yield _("Database"), (database_result := check_database())
    if database_result.level is Level.ERROR:
        return
    for result in check_contents():
        yield _("Database"), result
    masker, started_at = get_masker(), time.monotonic()
    running_checks = [
        (subject, _start_check(check), check_timeout)
        for subject, check, check_timeout in _list_checks(timeout_seconds)
    ]
    for subject, future, check_timeout in running_checks:
        try:
            results = future.result(max(0, started_at + check_timeout - time.monotonic()))
        except TimeoutError:
            results = [
                report_error(
                    _("No answer within %g seconds. Check the network and any proxy.") % timeout_seconds
                )
            ]
        for result in results:
            yield subject, CheckResult(result.level, masker.mask(result.text))


def _list_checks(timeout_seconds: float) -> Iterator[tuple[str, Check, float]]:
    if settings.IS_CLUSTERED:
        yield _("Machines"), check_machines, timeout_seconds
    if settings.REDIS_URL:
        yield "Redis", check_redis, timeout_seconds
    agents = Agent.objects.with_secrets()
    if not agents:
        yield (
            _("Agents"),
            lambda: [report_note(_("There is none yet. Add one in the admin."))],
            timeout_seconds,
        )
    for agent in agents:
        if not agent.enabled:
            yield (
                _("Agent %s") % agent,
                lambda: [report_note(_("It is disabled, so its messages wait."))],
                timeout_seconds,
            )
            continue
        yield (
            _("Agent %s") % agent,
            partial(check_agent, agent, timeout_seconds),
            timeout_seconds + AGENT_SHUTDOWN_SECONDS,
        )
    for topic in Topic.objects.exclude(workspace=""):
        yield _("Topic %s") % topic, partial(check_topic, topic), timeout_seconds
    for channel in Channel.objects.select_related("connection"):
        yield _("Channel %s") % channel, partial(check_channel, channel), timeout_seconds


def _start_check(check: Check) -> Future[list[CheckResult]]:
    """Run `check` on a daemon thread, since a pool would wait at exit for a check that hangs."""
    future: Future[list[CheckResult]] = Future()

    def run_check() -> None:
        try:
            results = list(check())
        except Exception as error:
            # Omit the exception's message, which may contain a secret.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            params = {"error": type(error).__name__, "where": f"{frame.filename}:{frame.lineno}"}
            results = [report_error(_("The check met an unexpected %(error)s at %(where)s.") % params)]
        connection.close()
        future.set_result(results)

    threading.Thread(target=run_check, daemon=True).start()
    return future
