"""Unread counts, and the messages that need the owner's attention."""

from collections import Counter
from typing import Literal

from django.db.models import Exists, OuterRef
from ninja import Router
from pydantic import Field

from chat.api.lookups import get_message, get_requested_message, get_requested_topic
from chat.api.requests import Flag, Number, RequestSchema, SignedInRequest, Text
from chat.api.responses import MessageSchema, ResponseSchema
from chat.models import Approval, Message, Tag
from chat.serializers import JsonObject, serialize_messages
from chat.stream.attention import mark_read, set_needs_you

router = Router(tags=["attention"])

MAX_UNREAD_COUNT = 1_000
MAX_FLAGGED_MESSAGES = 100


class DismissRequest(RequestSchema):
    id: Text


class MarkReadRequest(DismissRequest):
    first_id: Text = Field("", alias="from")
    topic: Text = ""
    ticket: Number | None = None
    untagged: Flag = False


class UnreadCounts(ResponseSchema):
    all: int
    untagged: int
    topics: dict[str, int]


class AttentionItem(MessageSchema):
    need: Literal["approval", "question", "failure", "undelivered"]


class AttentionResponse(ResponseSchema):
    unread: UnreadCounts
    needsYou: list[AttentionItem]


@router.get("attention", response=AttentionResponse)
def get_attention(request: SignedInRequest) -> JsonObject:
    """Only the newest unread messages are counted, which bounds the cost."""
    tagged_by_unread_id = dict(
        Message.objects.filter(unread=True).order_by("-pk").values_list("pk", "tagged")[:MAX_UNREAD_COUNT]
    )
    topic_ids = (
        Tag.objects.filter(message__in=tagged_by_unread_id)
        .order_by()
        .values_list("topic__public_id", flat=True)
    )
    approval_ids = Approval.objects.filter(state=Approval.State.PENDING).values_list("message", flat=True)
    flagged_ids = Message.objects.filter(needs_you=True).order_by("-pk").values_list("pk", flat=True)
    messages = serialize_messages([*approval_ids, *flagged_ids[:MAX_FLAGGED_MESSAGES]])
    return {
        "unread": {
            "all": len(tagged_by_unread_id),
            "untagged": list(tagged_by_unread_id.values()).count(False),
            "topics": dict(Counter(topic_ids)),
        },
        "needsYou": [message | {"need": _classify_need(message)} for message in reversed(messages)],
    }


@router.post("attention/read", response=AttentionResponse)
def mark_view_read(request: SignedInRequest, params: MarkReadRequest) -> JsonObject:
    messages = Message.objects.filter(pk__lte=get_message(params.id).pk)
    if first_message := get_requested_message(params.first_id):
        messages = messages.filter(pk__gte=first_message.pk)
    if topic := get_requested_topic(params.topic):
        messages = messages.filter(Exists(Tag.objects.filter(topic=topic, message=OuterRef("pk"))))
    elif params.ticket is not None:
        messages = messages.filter(ticket=params.ticket)
    elif params.untagged:
        messages = messages.filter(tagged=False)
    mark_read(messages)
    return get_attention(request)


@router.post("attention/dismiss", response=AttentionResponse)
def dismiss_message(request: SignedInRequest, params: DismissRequest) -> JsonObject:
    set_needs_you(Message.objects.filter(pk=get_message(params.id).pk), False)
    return get_attention(request)


def _classify_need(message: JsonObject) -> str:
    if message.get("approval", {}).get("state") == Approval.State.PENDING:
        return "approval"
    if any(delivery["state"] == "failed" for delivery in message.get("deliveries", [])):
        return "undelivered"
    return "failure" if message["status"] == "failed" else "question"
