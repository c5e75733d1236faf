"""Checks of the cluster's machines and of Redis."""

from collections.abc import Iterator

from django.conf import settings
from django.utils.translation import gettext as _
lazy import redis

from chat.models import Machine
from chat.runtime.leases import get_live_heartbeats
from chat.utils.errors import InvalidRequestError
from superchat.doctor.results import CheckResult, report_error, report_note, report_ok
from superchat.home.cluster_checks import join_cluster


def check_machines() -> Iterator[CheckResult]:
    try:
        join_cluster()
    except InvalidRequestError as error:
        yield report_error(str(error))
    dispatcher_ids = set(get_live_heartbeats().filter(is_dispatcher=True).values_list("machine", flat=True))
    for machine in Machine.objects.order_by("name"):
        params = {"name": machine, "count": machine.sessions.count()}
        if machine.pk in dispatcher_ids:
            yield report_ok(_("“%(name)s” is dispatching. Sessions that stay with it: %(count)d.") % params)
        elif machine.is_dispatcher or params["count"]:
            yield report_note(
                _("“%(name)s” is not dispatching now. Sessions that wait for it: %(count)d.") % params,
                _("If it is gone for good, run forget_machine."),
            )
        else:
            yield report_ok(_("“%s” runs no agents.") % machine)


def check_redis() -> Iterator[CheckResult]:
    try:
        with redis.from_url(settings.REDIS_URL) as client:
            client.ping()
    except redis.RedisError as error:
        yield report_error(_("Cannot reach it: %s") % error, _("Check SUPERCHAT_REDIS_URL."))
    else:
        yield report_ok(_("It answers."))
