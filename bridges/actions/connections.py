"""Channel leases, and the lease holder's writes to `Connection`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import F, QuerySet
from django.utils.translation import gettext as _

from bridges.actions.channels import build_state_fields, delete_login, store_login
from bridges.actions.masking import mask_reason
from bridges.actions.places import refresh_places, release_held_deliveries
from bridges.models import ChannelPlace, Connection
from bridges.transport import ConfigurationError
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.runtime.leases import is_holder_alive
from chat.utils.compiled_queries import compiled_query, get_first, update_row
from chat.utils.text import sanitize_text


class ChannelLeaseLostError(ConfigurationError):
    """The channel was changed, removed or taken over, so this run must end."""


@dataclass(frozen=True)
class Lease:
    channel_id: int
    epoch: int

    def get_connection(self) -> Connection:
        """Return the connection, or raise `ChannelLeaseLostError` if its fencing epoch has changed.

        Inside an action, the check stays valid until the transaction commits.
        """
        if not (connection := get_first(_query_leased_connection(self.channel_id, self.epoch))):
            raise ChannelLeaseLostError(_("The channel is restarting."))
        return connection


@compiled_query
def _query_leased_connection(channel_id: int, epoch: int) -> QuerySet[Connection]:
    return Connection.objects.filter(channel=channel_id, epoch=epoch).select_related("channel")


def get_enabled_connections(channel_types: Collection[str] | None) -> QuerySet[Connection]:
    connections = Connection.objects.filter(channel__enabled=True).select_related("channel")
    return connections if channel_types is None else connections.filter(channel__type__in=channel_types)


def get_claimable_ids(connections: Collection[Connection], holder: str) -> list[int]:
    """Return the ids of the channels that `holder` may claim.

    All channels of a transport run in one process, because they may share one bot connection.
    """
    candidates = [connection for connection in connections if connection.holder != holder]
    other_holders = {connection.holder for connection in candidates}
    live_holders = {name for name in other_holders if name and is_holder_alive(name)}
    leased_transports = {
        connection.channel.transport for connection in candidates if connection.holder in live_holders
    }
    return [
        connection.pk for connection in candidates if connection.channel.transport not in leased_transports
    ]


@action
def claim_channels(channel_types: Collection[str] | None, holder: str) -> None:
    claimable_connections = Connection.objects.filter(
        pk__in=get_claimable_ids(list(get_enabled_connections(channel_types)), holder)
    )
    if claimable_connections.update(
        holder=holder, epoch=F("epoch") + 1, **build_state_fields(Connection.State.CONNECTING)
    ):
        record_change(ChangeType.CONNECTIONS)


@action
def release_channels(holder: str) -> None:
    if Connection.objects.filter(holder=holder).update(holder="", epoch=F("epoch") + 1):
        record_change(ChangeType.CONNECTIONS)


@action
def report_state(
    lease: Lease, state: Connection.State, detail: str = "", account: str = "", qr_text: str = ""
) -> None:
    connection = lease.get_connection()
    changes = build_state_fields(state) | {"detail": mask_reason(detail), "qr_text": sanitize_text(qr_text)}
    if state == connection.state:
        del changes["state_changed_at"]
    if account:
        changes["account"] = sanitize_text(account)[:200]
    if state in (Connection.State.CONNECTED, Connection.State.LIMITED, *Connection.TERMINAL_STATES):
        changes["is_login_requested"] = False
    Connection.objects.filter(pk=connection.pk).update(**changes)
    record_change(ChangeType.CONNECTIONS)


@action
def update_cursors(lease: Lease, cursors: Mapping[str, str]) -> None:
    store_cursors(lease.get_connection(), cursors)


@action
def delete_cursors(lease: Lease, names: Collection[str]) -> None:
    connection = lease.get_connection()
    update_row(
        connection, cursors={name: cursor for name, cursor in connection.cursors.items() if name not in names}
    )


def store_cursors(connection: Connection, cursors: Mapping[str, str]) -> None:
    update_row(connection, cursors={**connection.cursors, **cursors})


@action
def save_credentials(
    lease: Lease, credentials: Mapping[str, Any], has_default_conversation_changed: bool
) -> None:
    connection = lease.get_connection()
    store_login(connection, credentials)
    if has_default_conversation_changed:
        refresh_places(connection.channel)


@action
def finish_login(lease: Lease) -> None:
    Connection.objects.filter(pk=lease.get_connection().pk).update(is_login_requested=False)
    for place in ChannelPlace.objects.filter(channel=lease.channel_id):
        release_held_deliveries(place)


@action
def invalidate_login(lease: Lease) -> None:
    delete_login(lease.get_connection())


@action
def report_signed_out(lease: Lease, reason: str) -> bool:
    """Set the state to SIGNED_OUT and return True, unless a login is requested.

    The check and the write share a transaction, so a concurrent login request is not lost.
    """
    if lease.get_connection().is_login_requested:
        return False
    report_state(lease, Connection.State.SIGNED_OUT, reason)
    return True
