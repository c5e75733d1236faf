"""Actions on a channel's senders and their roles."""

import re
from collections.abc import Collection, Mapping

from django.db.models import Q
from django.utils.translation import gettext as _

from bridges.actions.places import refresh_places
from bridges.actions.turns import stop_channel_turns
from bridges.models import Channel, Sender
from bridges.pairing import generate_code
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.utils.errors import InvalidRequestError

MAX_WAITING_SENDERS = 100


def check_sender_id(channel: Channel, external_id: str) -> None:
    if len(external_id) > 200 or not re.fullmatch(channel.spec.sender_id_pattern, external_id):
        params = {"id": external_id[:200], "platform": channel.spec.label}
        raise InvalidRequestError(_("“%(id)s” is not a user id on %(platform)s.") % params)


def check_role(sender: Sender, role: str) -> None:
    if sender.is_name_only and role in Sender.APPROVER_ROLES:
        raise InvalidRequestError(
            _("%s is known only by a display name, which anyone can take, and so can be a guest at most.")
            % sender
        )


@action
def save_sender(sender: Sender) -> None:
    """Save `sender`. A new owner replaces the previous owner, whose role becomes WAITING."""
    check_role(sender, sender.role)
    owners = sender.channel.senders.filter(role=Sender.Role.OWNER)
    had_owner = owners.exists()
    if sender.role == Sender.Role.OWNER and (previous_owner := owners.exclude(pk=sender.pk).first()):
        owners.filter(pk=previous_owner.pk).update(role=Sender.Role.WAITING, is_imported=False)
        _stop_sender_turns(previous_owner)
    sender.save()
    if sender.role != Sender.Role.OWNER:
        _stop_sender_turns(sender, keep_guest_turns=sender.is_allowed)
    _apply_sender_change(sender.channel_id, had_owner)


def _stop_sender_turns(sender: Sender, keep_guest_turns: bool = False) -> None:
    """Stop the turns of `sender`, because a turn keeps the role that it was accepted with."""
    sender_filter = Q(message__sender_id=sender.external_id)
    stop_channel_turns(
        sender.channel_id, sender_filter & Q(message__from_guest=False) if keep_guest_turns else sender_filter
    )


@action
def set_role(sender: Sender, role: Sender.Role) -> None:
    sender.role, sender.is_imported = role, False
    save_sender(sender)


@action
def delete_sender(sender: Sender) -> None:
    _stop_sender_turns(sender)
    sender.channel.places.filter(peer=sender).update(is_account_holder_chat=False, last_received_at=None)
    Sender.objects.filter(pk=sender.pk).delete()
    _apply_sender_change(sender.channel_id, had_owner=sender.role == Sender.Role.OWNER)


def _apply_sender_change(channel_id: int, had_owner: bool) -> None:
    channel = Channel.objects.get(pk=channel_id)
    if had_owner and channel.pairing_code:
        rotate_pairing_code(channel)  # Other users may have seen the previous code.
    refresh_places(channel)
    record_change(ChangeType.CONFIG, ChangeType.CONNECTIONS)


def rotate_pairing_code(channel: Channel) -> None:
    channel.code = generate_code()
    channel.save(update_fields=["code"])
    record_change(ChangeType.CONFIG, ChangeType.CONNECTIONS)


def add_waiting_sender(sender: Sender) -> None:
    """Save `sender` as WAITING, and evict the oldest waiting senders beyond `MAX_WAITING_SENDERS`."""
    sender.role = Sender.Role.WAITING
    sender.save()
    waiting_senders = sender.channel.senders.filter(role=Sender.Role.WAITING)
    waiting_senders.filter(
        pk__in=list(waiting_senders.order_by("-pk").values_list("pk", flat=True)[MAX_WAITING_SENDERS:])
    ).delete()
    record_change(ChangeType.CONNECTIONS)


@action
def import_senders(channel: Channel, ids_by_role: Mapping[Sender.Role, Collection[str]]) -> None:
    """Assign the roles in `ids_by_role`, and revoke imported roles that are no longer listed there.

    An import never unblocks a sender, and never lowers a role that was set by pairing or in the admin.
    """
    ascending_roles = Sender.ALLOWED_ROLES[::-1]
    roles_by_id = {external_id: role for role in ascending_roles for external_id in ids_by_role.get(role, ())}
    removed_senders = channel.senders.filter(is_imported=True, role__in=ids_by_role).exclude(
        external_id__in=roles_by_id
    )
    for external_id, configured_role in roles_by_id.items():
        sender = channel.senders.filter(external_id=external_id).first() or Sender(
            channel=channel, external_id=external_id, role=Sender.Role.WAITING
        )
        role = Sender.Role.GUEST if sender.is_name_only else configured_role
        has_equal_or_higher_role = sender.role in ascending_roles[ascending_roles.index(role) :]
        may_demote = sender.is_imported and sender.role in ids_by_role and sender.role != role
        if sender.role != Sender.Role.BLOCKED and (may_demote or not has_equal_or_higher_role):
            sender.role, sender.is_imported = role, True
            save_sender(sender)
    for sender in removed_senders:
        delete_sender(sender)
