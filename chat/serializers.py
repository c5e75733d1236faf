"""Serializes messages and topics for the HTTP API and the WebSocket."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Substr
from django.urls import reverse, set_script_prefix
from django.utils.translation import gettext as _

from chat.markdown import render_html
from chat.models import Attachment, Delivery, Message, Step, Tag, TaggingRun, Topic, Turn
from chat.models.places import PANEL_TYPE
from chat.utils.compiled_queries import compiled_query

JsonObject = dict[str, Any]

MAX_EXCERPT_CHARACTERS = 120
TURN_STATE_PRIORITY = (Turn.State.RUNNING, *Turn.QUEUED, *Turn.RETRIABLE, Turn.State.DONE)


@compiled_query
def _list_message_rows(message_ids: list[int]) -> QuerySet[Message, Any]:
    rows: QuerySet[Message, Any] = Message.objects.filter(pk__in=message_ids).values(
        *("pk", "public_id", "revision", "role", "kind", "text", "html", "quote", "at", "sender_name"),
        *("tagged", "has_files", "place__type", "place__name", "reply_to__public_id"),
        *("ticket", "ticket__title"),
        *("approval__id", "approval__state", "approval__decided_by"),
        excerpt=Substr("reply_to__text", 1, MAX_EXCERPT_CHARACTERS),
    )
    return rows.order_by("pk")


@compiled_query
def _list_tag_rows(message_ids: list[int]) -> QuerySet[Tag, Any]:
    return Tag.objects.filter(message__in=message_ids).values_list("message", "topic__public_id")


@compiled_query
def _list_delivery_rows(message_ids: list[int]) -> QuerySet[Delivery, Any]:
    deliveries = Delivery.objects.filter(message__in=message_ids).order_by("message", "pk")
    return deliveries.values_list("message", "place__name", "state", "error")


@compiled_query
def _list_turn_rows(message_ids: list[int]) -> QuerySet[Turn, Any]:
    turns = Turn.objects.filter(message__in=message_ids)
    return turns.values_list(
        "message", "state", "stop_requested", "step_count", "activity", "ticket", "draft_id", "agent_name"
    )


@compiled_query
def _list_topic_rows(changed_after: int) -> QuerySet[Topic, Any]:
    topics = Topic.objects.filter(revision__gt=changed_after).order_by("-updated_at", "-pk")
    return topics.values_list(
        "public_id", "name", "created_at", "updated_at", "message_count", "archived", "merged_ids"
    )


def serialize_messages(message_ids: list[int]) -> list[JsonObject]:
    """Serialize the messages with the primary keys `message_ids`, oldest first."""
    messages = serialize_stored_messages(message_ids)
    add_html(filter_unrendered_messages(messages))
    return messages


def filter_unrendered_messages(messages: Iterable[JsonObject]) -> list[JsonObject]:
    """Only a finished reply is stored with HTML, because the database thread must not render Markdown."""
    return [message for message in messages if message.get("html") == ""]


def add_html(messages: list[JsonObject]) -> None:
    for message in messages:
        message["html"] = render_html(message["text"])


def serialize_stored_messages(message_ids: list[int]) -> list[JsonObject]:
    rows = _list_message_rows(message_ids)
    messages = {row["pk"]: _serialize_message(row) for row in rows}
    if tagged_ids := [row["pk"] for row in rows if row["tagged"]]:
        for pk, topic_id in _list_tag_rows(tagged_ids):
            messages[pk]["tags"].append(topic_id)
    if ids_with_files := [row["pk"] for row in rows if row["has_files"]]:
        for file in Attachment.objects.filter(message__in=ids_with_files):
            messages[file.message_id].setdefault("files", []).append(_serialize_file(file))
    if incoming_ids := [row["pk"] for row in rows if row["role"] == Message.Role.USER]:
        _add_turns(messages, incoming_ids)
    if outgoing_ids := [row["pk"] for row in rows if row["role"] != Message.Role.USER]:
        for pk, place, state, error in _list_delivery_rows(outgoing_ids):
            messages[pk].setdefault("deliveries", []).append({"place": place, "state": state, "error": error})
    return list(messages.values())


def serialize_topics(changed_after: int = -1) -> list[JsonObject]:
    return [
        {
            "id": public_id,
            "name": name,
            "createdAt": format_timestamp(created_at),
            "updatedAt": format_timestamp(updated_at),
            "messageCount": message_count,
            "archived": archived,
            "mergedIds": merged_ids,
        }
        for public_id, name, created_at, updated_at, message_count, archived, merged_ids in _list_topic_rows(
            changed_after
        )
    ]


def serialize_steps(steps: QuerySet[Step]) -> list[JsonObject]:
    return [dict(row) for row in steps.values("tool", "title", "arguments", "output", "state")]


def _serialize_message(row: dict[str, Any]) -> JsonObject:
    message = {
        "id": row["public_id"],
        "seq": row["pk"],
        "revision": row["revision"],
        "role": row["role"],
        "text": row["text"],
        "at": format_timestamp(row["at"]),
        "tags": [],
        "status": "failed" if row["kind"] == Message.Kind.ERROR else "done",
        "via": row["place__type"],
        "place": _("Panel") if row["place__type"] == PANEL_TYPE else row["place__name"],
        "sender": row["sender_name"],
    }
    message.update({name: row[name] for name in ("kind", "quote", "excerpt") if row[name]})
    if row["role"] != Message.Role.USER:
        message["html"] = row["html"]
    if row["reply_to__public_id"]:
        message["replyTo" if row["role"] == Message.Role.AGENT else "about"] = row["reply_to__public_id"]
    if row["ticket"]:
        message["ticket"] = {"number": row["ticket"], "title": row["ticket__title"]}
    if row["approval__id"]:
        message["approval"] = {
            "number": row["approval__id"],
            "state": row["approval__state"],
            "by": row["approval__decided_by"],
        }
    return message


def _add_turns(messages: dict[int, JsonObject], message_ids: list[int]) -> None:
    """Set `turn` to the first turn by `TURN_STATE_PRIORITY`. A split message also gets `turns`."""
    turns_by_message = defaultdict(list)
    for pk, state, is_stopping, step_count, activity, ticket, reply_id, agent in _list_turn_rows(message_ids):
        turn = {"state": state, "stopping": is_stopping, "steps": step_count, "activity": activity}
        if reply_id:
            turn |= {"replyId": reply_id, "agent": agent}
        turns_by_message[pk].append(turn | {"ticket": ticket} if ticket else turn)
    for pk, turns in turns_by_message.items():
        messages[pk]["turn"] = min(turns, key=lambda turn: TURN_STATE_PRIORITY.index(turn["state"]))
        if len(turns) > 1:
            messages[pk]["turns"] = sorted(turns, key=lambda turn: turn["ticket"])


def _serialize_file(file: Attachment) -> JsonObject:
    set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")  # Django sets it only for a request.
    url = reverse("api:file", args=[file.key])
    return {"name": file.name, "size": file.size, "type": file.content_type, "url": url}


def format_timestamp(timestamp: datetime) -> str:
    return timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def serialize_tagging_run(run: TaggingRun) -> JsonObject:
    return {name: getattr(run, name) for name in ("id", "state", "total", "read", "tagged", "error")}


def serialize_latest_tagging_run() -> JsonObject | None:
    run = TaggingRun.objects.last()
    return serialize_tagging_run(run) if run else None
