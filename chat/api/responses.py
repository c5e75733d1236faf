"""The schemas of the responses that several endpoints share. `chat.serializers` builds the values."""

from typing import Literal, NotRequired, TypedDict

from django.http import JsonResponse
from django.utils.http import content_disposition_header
from pydantic import with_config


def build_error_response(error: object, status: int) -> JsonResponse:
    return JsonResponse({"error": str(error)}, status=status)


def build_download_headers(file_name: str, cache_control: str) -> dict[str, str]:
    """A file is always a sandboxed download, so that its content never runs in this origin."""
    return {
        "Content-Disposition": content_disposition_header(True, file_name) or "attachment",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": cache_control,
    }


@with_config(extra="allow")
class ResponseSchema(TypedDict):
    """Clients must ignore unknown fields, so the schemas allow additional properties."""


class OkResponse(ResponseSchema):
    ok: bool


class TopicSchema(ResponseSchema):
    id: str
    name: str
    createdAt: str
    updatedAt: str
    messageCount: int
    archived: bool
    mergedIds: list[str]


class TicketReference(ResponseSchema):
    number: int
    title: str


class FileSchema(ResponseSchema):
    name: str
    size: int
    type: str
    url: str


class TurnSchema(ResponseSchema):
    state: str
    stopping: bool
    steps: int
    activity: str
    ticket: NotRequired[int]
    agent: NotRequired[str]
    replyId: NotRequired[str]


class StepSchema(ResponseSchema):
    tool: str
    title: str
    arguments: str
    output: str
    state: str


class ApprovalSchema(ResponseSchema):
    number: int
    state: str
    by: str


class DeliverySchema(ResponseSchema):
    place: str
    state: str
    error: str


class MessageSchema(ResponseSchema):
    id: str
    seq: int
    revision: int
    role: Literal["user", "agent", "notice"]
    text: str
    at: str
    tags: list[str]
    status: Literal["done", "failed"]
    via: str
    place: str
    sender: str
    kind: NotRequired[str]
    ticket: NotRequired[TicketReference]
    html: NotRequired[str]
    replyTo: NotRequired[str]
    about: NotRequired[str]
    excerpt: NotRequired[str]
    quote: NotRequired[str]
    files: NotRequired[list[FileSchema]]
    turn: NotRequired[TurnSchema]
    turns: NotRequired[list[TurnSchema]]
    approval: NotRequired[ApprovalSchema]
    deliveries: NotRequired[list[DeliverySchema]]


class ViewResponse(ResponseSchema):
    """One page of the stream, oldest message first."""

    topic: NotRequired[TopicSchema | None]
    topics: list[TopicSchema]
    messages: list[MessageSchema]
    hasOlder: bool
    olderCursor: NotRequired[str]
    hasNewer: bool
    untaggedCount: int
    mode: Literal["superagent", "session"]
    busy: bool
    hasAgent: bool
    change: int
