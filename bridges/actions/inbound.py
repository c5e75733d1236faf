"""Storage of an inbound message. The message, its turn and the cursors commit in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from bridges import pairing
from bridges.actions.connections import Lease, store_cursors
from bridges.actions.duplicates import find_sibling_places
from bridges.actions.masking import mask_reason
from bridges.actions.places import get_or_create_place, release_held_deliveries
from bridges.actions.quotes import find_message_by_remote_id, find_quoted_message, find_replied_message
from bridges.actions.senders import add_waiting_sender, rotate_pairing_code, save_sender, set_role
from bridges.models import Channel, ChannelPlace, Preview, Reaction, RemoteMessage, Sender
from bridges.transport import Identity, Inbound, ReceiveStatus
from chat.inbound.actions import IncomingMessage, find_duplicate_message, receive_message
from chat.models import Approval, Message
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.messages import post_notice
from chat.tickets.visibility import find_quoted_ticket_number
from chat.utils import limits
from chat.utils.compiled_queries import compiled_query, get_first, insert_row, update_row
from chat.utils.control_parser import parse_control
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import StoredFile
from chat.utils.text import escape_markdown, sanitize_text

BUTTON_ID_PREFIX = "button:"


@dataclass(frozen=True)
class Downloads:
    files: Sequence[StoredFile] = ()
    notices: Sequence[str] = ()  # One for each file that could not be downloaded.


class DownloadRequiredError(Exception):
    """The message is new and its sender is allowed: download its files and retry. Nothing was stored."""


@dataclass(frozen=True)
class ReceiveResult:
    status: ReceiveStatus
    unknown_sender_notice: str = ""  # Sent once, and not stored in the stream.


@action
def receive_inbound(
    lease: Lease, inbound: Inbound, downloads: Downloads | None, supports_reactions: bool
) -> ReceiveResult:
    connection = lease.get_connection()
    channel = connection.channel
    if inbound.cursors:
        store_cursors(connection, inbound.cursors)
    with channel.override_language():
        sender = _identify_sender(channel, inbound)
        if code_channel := _find_channel_by_pairing_code(inbound.text):
            return _pair_owner(code_channel, channel, sender, inbound)
        if pairing.matches_code_format(inbound.text) and channel.pairing_code:
            if not sender.pk:
                add_waiting_sender(sender)
            notice = _("That is not the current pairing code. Copy it from the panel.")
            return _reject_code(sender, inbound, notice)
        if not sender.is_allowed:
            return _reject_unknown_sender(sender, inbound)
        if not (
            inbound.is_addressed or parse_control(inbound.text) or _is_in_ticket_thread(channel, inbound)
        ):
            return ReceiveResult(ReceiveStatus.REFUSED)
        if inbound.is_button_click and not sender.to_author().approver:
            return ReceiveResult(ReceiveStatus.REFUSED)
        place = get_or_create_place(channel, inbound.conversation, sender)
        siblings = find_sibling_places(channel, place.address)
        if not place.is_default_conversation and any(sibling.is_default_conversation for sibling in siblings):
            # The channel configured for this thread receives the message, with its own agent and senders.
            return ReceiveResult(ReceiveStatus.REFUSED)
        if _is_duplicate(place, siblings, inbound):
            return ReceiveResult(ReceiveStatus.DUPLICATE)
        if downloads is None and 0 < len(inbound.files) <= limits.MAX_FILES:
            raise DownloadRequiredError
        _record_inbound_activity(place)
        if inbound.is_button_click and not _is_button_current(place, inbound):
            _reply_with_notice(
                place, inbound, _("That button belongs to an earlier request, so nothing was answered.")
            )
            return ReceiveResult(ReceiveStatus.ACCEPTED)
        return ReceiveResult(
            _accept_message(place, sender, inbound, downloads or Downloads(), supports_reactions)
        )


def _identify_sender(channel: Channel, inbound: Inbound) -> Sender:
    """Return the sender, updated from the identity in `inbound`. An unknown sender is returned unsaved."""
    external_id, name = sanitize_text(inbound.sender_id)[:200], sanitize_text(inbound.sender_name)[:200]
    sender = get_first(_query_sender(channel.pk, external_id)) or Sender(
        channel=channel, external_id=external_id, role=Sender.Role.WAITING
    )
    is_name_only = inbound.identity is Identity.NAME_ONLY
    has_changed = (sender.name, sender.is_name_only) != (name, is_name_only)
    sender.name, sender.is_name_only = name, is_name_only
    if inbound.identity is Identity.ACCOUNT_HOLDER and sender.role != Sender.Role.OWNER:
        set_role(sender, Sender.Role.OWNER)
    elif is_name_only and sender.role in Sender.APPROVER_ROLES:
        sender.role = Sender.Role.GUEST
        save_sender(sender)
    elif sender.pk and has_changed:
        sender.save(update_fields=["name", "is_name_only"])
    return sender


@compiled_query
def _query_sender(channel_id: int, external_id: str) -> QuerySet[Sender]:
    return Sender.objects.filter(channel=channel_id, external_id=external_id)


@compiled_query
def _query_pairing_codes() -> QuerySet[Channel, tuple[int, str]]:
    return Channel.objects.filter(requires_pairing=True).values_list("pk", "code")


def _find_channel_by_pairing_code(text: str) -> Channel | None:
    """Match `text` against the codes of all channels, because channels that share a bot share its DMs."""
    normalized_text = pairing.normalize_code(text)
    return next(
        (
            Channel.objects.get(pk=pk)
            for pk, code in _query_pairing_codes()
            if pairing.normalize_code(code) in normalized_text
        ),
        None,
    )


def _pair_owner(code_channel: Channel, channel: Channel, sender: Sender, inbound: Inbound) -> ReceiveResult:
    if not code_channel.pairing_code:
        return _reject_code(
            sender, inbound, _("That pairing code was used: its channel already has an owner.")
        )
    owner = _identify_sender(code_channel, inbound) if code_channel.transport == channel.transport else None
    if not owner or owner.is_name_only:
        notice = _("That pairing code is for another channel. Send the new code from the panel there.")
    elif Sender.Role.BLOCKED in (owner.role, sender.role):
        notice = _(
            "Not paired: this account is blocked. Unblock it under Senders in the admin, "
            "then send the new code from the panel."
        )
    else:
        set_role(owner, Sender.Role.OWNER)
        place = get_or_create_place(channel, inbound.conversation, owner if code_channel == channel else None)
        if code_channel == channel:
            _record_inbound_activity(place)
        notice = _("Paired. You are the owner of “%s”, and can talk to the agent now.")
        _reply_with_notice(place, inbound, notice % escape_markdown(code_channel.name))
        return ReceiveResult(ReceiveStatus.ACCEPTED)
    rotate_pairing_code(code_channel)  # The code is still valid, and other users may have read it.
    return _reject_code(sender, inbound, notice, was_valid=True)


def _reject_code(sender: Sender, inbound: Inbound, notice: str, was_valid: bool = False) -> ReceiveResult:
    """Reject a pairing code, and return `notice` at most once per message.

    Blocked senders, and unknown senders in a group, are notified only if `was_valid`.
    """
    should_notify = sender.is_allowed or not (
        inbound.conversation.group or sender.role == Sender.Role.BLOCKED
    )
    if not (was_valid or should_notify):
        return ReceiveResult(ReceiveStatus.REFUSED)
    # Several channels can read one group, so another channel may have recorded this message.
    channels = Channel.objects.filter(transport=sender.channel.transport)
    if RemoteMessage.objects.filter(channel__in=channels, remote_id=_build_external_id(inbound)).exists():
        return ReceiveResult(ReceiveStatus.DUPLICATE)
    RemoteMessage.objects.create(
        channel=sender.channel, remote_id=_build_external_id(inbound), is_outbound=False
    )
    return ReceiveResult(ReceiveStatus.REFUSED, unknown_sender_notice=notice)


def _reject_unknown_sender(sender: Sender, inbound: Inbound) -> ReceiveResult:
    if sender.pk or inbound.is_button_click or not inbound.is_addressed:
        return ReceiveResult(ReceiveStatus.REFUSED)
    add_waiting_sender(sender)
    notice = _("This agent answers only people whom its owner has allowed. The owner can see that you wrote.")
    return ReceiveResult(
        ReceiveStatus.REFUSED, unknown_sender_notice="" if inbound.conversation.group else notice
    )


def _is_in_ticket_thread(channel: Channel, inbound: Inbound) -> bool:
    return channel.places.filter(address=inbound.conversation.address, place__ticket__isnull=False).exists()


def _build_external_id(inbound: Inbound) -> str:
    return sanitize_text(BUTTON_ID_PREFIX + inbound.id if inbound.is_button_click else inbound.id)[:200]


def _is_duplicate(place: ChannelPlace, siblings: Sequence[ChannelPlace], inbound: Inbound) -> bool:
    """Also check `siblings`, which may have received the message while this channel was disabled."""
    external_id = _build_external_id(inbound)
    is_stored = any(
        find_duplicate_message(candidate.place, external_id=external_id) for candidate in (place, *siblings)
    )
    return is_stored or bool(_query_remote_message_ids(place.channel_id, external_id))


@compiled_query
def _query_remote_message_ids(channel_id: int, remote_id: str) -> QuerySet[RemoteMessage, int]:
    return RemoteMessage.objects.filter(channel=channel_id, remote_id=remote_id).values_list("pk", flat=True)


def _record_inbound_activity(place: ChannelPlace) -> None:
    update_row(place, last_received_at=timezone.now())
    release_held_deliveries(place)


def _accept_message(
    place: ChannelPlace, sender: Sender, inbound: Inbound, downloads: Downloads, supports_reactions: bool
) -> ReceiveStatus:
    notices = list(map(mask_reason, downloads.notices))
    if inbound.unsupported_content:
        notices.append(
            _("Superchat cannot read %s. Send it as text or as a file.") % inbound.unsupported_content
        )
    quoted_message = None if inbound.is_button_click else find_quoted_message(place, inbound)
    replied_message = (
        None if inbound.is_button_click else find_replied_message(place, inbound, quoted_message)
    )
    if replied_message and not (
        sender.to_author().owner or replied_message.place_id == place.pk or replied_message.place.group
    ):
        replied_message = None  # The tags of a mirrored reply were chosen in the owner's private context.
    incoming_message = IncomingMessage(
        place=place.place,
        author=sender.to_author(),
        text=inbound.text,
        external_id=_build_external_id(inbound),
        sent_at=inbound.sent_at,
        quote=_get_quote_text(inbound, quoted_message),
        replied_message=replied_message,
        ticket_number=quoted_message.ticket_id
        if quoted_message
        else _find_quoted_ticket_number(place, inbound),
        files=downloads.files,
    )
    try:
        limits.check_file_count(len(inbound.files))
        if notices and not (inbound.text.strip() or downloads.files):
            raise InvalidRequestError("\n\n".join(notices))
        message = receive_message(incoming_message)[0]
    except InvalidRequestError as error:
        is_repeated = not incoming_message.author.owner and _is_repeated_notice(place, str(error))
        _reply_with_notice(place, inbound, "" if is_repeated else str(error))
        return ReceiveStatus.REFUSED
    if notices:
        post_notice(place.place, "\n\n".join(notices), reply_to=message)
    if supports_reactions and not inbound.is_button_click:
        insert_row(Reaction(place=place, message=message))
        record_change(ChangeType.PROGRESS)
    return ReceiveStatus.ACCEPTED


def _is_button_current(place: ChannelPlace, inbound: Inbound) -> bool:
    """Return whether the clicked message belongs to the approval that the button names.

    The number alone is not enough, because approval numbers are reused after a backup is restored.
    """
    button_message, control = find_message_by_remote_id(place, inbound.quoted_id), parse_control(inbound.text)
    return bool(
        button_message
        and control
        and Approval.objects.filter(pk=control.number, message=button_message).exists()
    )


def _find_quoted_ticket_number(place: ChannelPlace, inbound: Inbound) -> int | None:
    """Find the ticket when no stored message is quoted: by a preview's id, or else by the quoted text."""
    if remote_id := sanitize_text(inbound.quoted_id):
        previews = Preview.objects.filter(place=place, remote_id=remote_id)
        if ticket_number := previews.values_list("turn__ticket", flat=True).first():
            return ticket_number
    return find_quoted_ticket_number(inbound.quote)


def _get_quote_text(inbound: Inbound, quoted_message: Message | None) -> str:
    quote = inbound.quote or (
        Truncator(quoted_message.text).chars(limits.MAX_QUOTE_CHARACTERS) if quoted_message else ""
    )
    return "" if quote and _find_channel_by_pairing_code(quote) else quote


def _is_repeated_notice(place: ChannelPlace, text: str) -> bool:
    latest_message = (
        Message.objects.filter(place=place.place).order_by("-pk").values_list("text", "at").first()
    )
    return bool(
        latest_message
        and latest_message[0] == text
        and timezone.now() - latest_message[1] < timedelta(minutes=1)
    )


def _reply_with_notice(place: ChannelPlace, inbound: Inbound, text: str) -> None:
    """Post `text` and record the id of the unstored `inbound`, so that a replay gets no second notice."""
    notice = post_notice(place.place, text) if text else None
    RemoteMessage.objects.create(
        channel_id=place.channel_id, remote_id=_build_external_id(inbound), is_outbound=False, message=notice
    )
