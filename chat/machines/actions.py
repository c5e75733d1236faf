"""Registering and deleting machines."""

from collections.abc import Collection

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from chat.agents.actions import requeue_turns
from chat.models import Heartbeat, Machine, Session, Turn
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.runtime.leases import delete_expired_heartbeats, get_live_heartbeats
from chat.utils.errors import InvalidRequestError, NotFoundError

UNPLACED_TURN_FILTER = Q(session__machine=None, skipped_machine_ids__gt="")


@action
def register_machine() -> Machine:
    return Machine.objects.get_or_create(pk=settings.MACHINE_ID, defaults={"name": settings.MACHINE_NAME})[0]


@action
def register_holder(holder: str, is_dispatcher: bool) -> None:
    machine = register_machine()
    delete_expired_heartbeats(Heartbeat.objects.all())
    Heartbeat.objects.create(holder=holder, machine=machine, is_dispatcher=is_dispatcher)
    if is_dispatcher:
        Machine.objects.filter(pk=machine.pk).update(is_dispatcher=True)
        requeue_turns(Turn.objects.filter(Q(session__machine=machine) | UNPLACED_TURN_FILTER))


@action
def assign_database_to_local_machine() -> None:
    """For a database just populated from this home, which has the directories of its unplaced sessions."""
    Heartbeat.objects.all().delete()
    _assign_to_local_machine(Session.objects.all())


@action
def resume_sessions_locally(keys: Collection[str]) -> None:
    _assign_to_local_machine(Session.objects.filter(key__in=keys))
    requeue_turns(Turn.objects.filter(session__key__in=keys))


def _assign_to_local_machine(sessions: QuerySet[Session]) -> None:
    sessions.filter(machine=None).update(machine=register_machine())


@action
def delete_machine(name: str) -> None:
    """The machine's sessions are reassigned to any machine that has their directories."""
    if not (machines := Machine.objects.filter(name=name)):
        known_names = ", ".join(Machine.objects.order_by("name").values_list("name", flat=True))
        raise NotFoundError(
            _("There is no machine “%(name)s”. Known: %(known)s.") % {"name": name, "known": known_names}
        )
    if not (offline_machines := machines.exclude(heartbeats__in=get_live_heartbeats())):
        raise InvalidRequestError(_("“%s” is running. Stop Superchat there first.") % name)
    requeue_turns(Turn.objects.filter(Q(session__machine__in=offline_machines) | UNPLACED_TURN_FILTER))
    offline_machines.delete()
    record_change(ChangeType.CONTROLS)
