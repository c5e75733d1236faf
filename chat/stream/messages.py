"""Appending, editing and deleting messages."""

from collections.abc import Iterable, Sequence

from django.db import transaction
from django.utils.html import format_html

from chat.models import Attachment, Delivery, Message, Place, Ticket, Topic
from chat.runtime import counters
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.search.index import delete_from_index
from chat.stream.ticket_state import refresh_ticket
from chat.stream.topics import (
    attach_tags,
    detach_tags,
    find_or_create_topics,
    get_current_name,
    validate_tag_names,
)
from chat.utils.compiled_queries import UpdateSpec, compiled_update, insert_row
from chat.utils.storage import StoredFile
from chat.utils.tag_parser import build_topic_key
from chat.utils.text import sanitize_text


def append_message(message: Message, topics: list[Topic], files: Sequence[StoredFile] = ()) -> Message:
    if message.ticket and message.role != Message.Role.USER:
        message.text = message.ticket.heading + message.text
        message.html = (
            message.html and format_html("<p><strong>{}</strong></p>", message.ticket) + message.html
        )
    message.text = sanitize_text(message.text)
    message.tagged = bool(topics)
    message.has_files = bool(files)
    message.unread = message.role != Message.Role.USER or message.from_guest
    message.revision = record_change(ChangeType.MESSAGES)
    insert_row(message)
    if topics:
        attach_tags(message, topics)
    for file in files:
        Attachment.objects.create(message=message, **vars(file))
    counters.increment_values({counters.MESSAGE_COUNT: 1, counters.UNTAGGED_COUNT: int(not topics)})
    return message


def bump_message_revision(*message_ids: int) -> None:
    """Republish the messages on the change feed after a change to their turn, approval or delivery."""
    _set_revision(list(message_ids), record_change(ChangeType.MESSAGES))


@compiled_update
def _set_revision(message_ids: list[int], revision: int) -> UpdateSpec:
    return Message.objects.filter(pk__in=message_ids), {"revision": revision}


def queue_deliveries(message: Message, places: Iterable[Place]) -> None:
    """Skip the panel, which reads the stream directly, and terminals, which show only their own turns."""
    for place in places:
        if not (place.is_panel or place.is_terminal):
            insert_row(Delivery(message=message, place=place))
            record_change(ChangeType.DELIVERIES)


@action
def post_notice(
    place: Place, text: str, reply_to: Message | None = None, kind: str = "", ticket: Ticket | None = None
) -> Message:
    notice = Message(
        role=Message.Role.NOTICE, kind=kind, text=text, place=place, reply_to=reply_to, ticket=ticket
    )
    tag_source = reply_to or (ticket and ticket.opened_by)
    append_message(notice, tag_source.get_topics() if tag_source else [])
    queue_deliveries(notice, [place])
    return notice


@action
def set_tags(message: Message, names: Iterable[str]) -> None:
    """Create a topic for each unknown name. No turn is dispatched."""
    message.refresh_from_db(fields=["tagged"])
    topics = find_or_create_topics(map(get_current_name, validate_tag_names(names)))
    Message.objects.filter(pk=message.pk).update(tags_revision=record_change())
    if topics != message.get_topics():
        replace_tags(message, topics)


@action
def edit_tags(message: Message, added_names: Iterable[str], removed_names: Iterable[str]) -> None:
    """Change only the named tags, so that a concurrent edit of the other tags is kept."""
    message.refresh_from_db(fields=["tagged"])
    removed_keys = set(map(build_topic_key, removed_names))
    retained_names = [topic.name for topic in message.get_topics() if topic.key not in removed_keys]
    set_tags(message, [*retained_names, *added_names])


def replace_tags(message: Message, topics: list[Topic]) -> None:
    detach_tags(message)
    attach_tags(message, topics)
    counters.increment_values({counters.UNTAGGED_COUNT: int(message.tagged) - int(bool(topics))})
    message.tagged = bool(topics)
    message.revision = record_change(ChangeType.MESSAGES)
    message.save(update_fields=["tagged", "revision"])


@action
def update_message_text(message: Message, text: str) -> None:
    """Copies that were already sent to a channel or an agent are not updated."""
    Message.objects.filter(pk=message.pk).update(text=sanitize_text(text), html="")
    # Replies include an excerpt of the text, so their revisions change too.
    bump_message_revision(message.pk, *message.replies.values_list("pk", flat=True))


@action
def delete_message(message_id: int) -> None:
    """Also delete the message's turns and deliveries, which stops a running agent."""
    if not (message := Message.objects.filter(pk=message_id).first()):
        return
    detach_tags(message)
    counters.increment_values({counters.MESSAGE_COUNT: -1, counters.UNTAGGED_COUNT: -int(not message.tagged)})
    for file in message.files.all():
        transaction.on_commit(file.remove_from_storage, robust=True)
    ticket_ids = list(message.turns.values_list("ticket", flat=True))
    delete_from_index(message.pk)
    message.delete()
    for ticket_id in ticket_ids:
        refresh_ticket(ticket_id)
    record_change(ChangeType.RESET, ChangeType.CONTROLS, ChangeType.PROGRESS, ChangeType.DELIVERIES)
