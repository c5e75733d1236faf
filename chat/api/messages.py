"""Reading, sending and tagging messages, and controlling their turns."""

from typing import Literal

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _
from ninja import Query, Router

from chat.api.lookups import (
    TagReference,
    get_message,
    get_requested_message,
    get_requested_topic,
    get_tag_names,
    get_ticket,
)
from chat.api.pagination import PageRequest, get_message_page
from chat.api.requests import (
    Flag,
    Number,
    RequestSchema,
    SignedInRequest,
    Text,
    parse_json_object,
    validate_request,
)
from chat.api.responses import (
    MessageSchema,
    OkResponse,
    ResponseSchema,
    StepSchema,
    ViewResponse,
    build_download_headers,
)
from chat.api.sending import SendRequest, check_uploads, receive_with_uploads
from chat.inbound.tag_resolution import parse_tags, predict_topic_names
from chat.models import Attachment, Message, Place, Step, Topic
from chat.runtime import counters
from chat.serializers import JsonObject, serialize_messages, serialize_steps
from chat.stream.messages import edit_tags, set_tags
from chat.turns.actions import retry_turn, stop_current_turns, stop_turn
from chat.utils import limits
from chat.utils.errors import InvalidRequestError, NotFoundError
from chat.utils.storage import read_file

router = Router(tags=["messages"])

# `POST chat` takes two media types, which django-ninja cannot derive from a signature.
_SEND_SCHEMA = SendRequest.model_json_schema(ref_template="#/components/schemas/{model}")
_SEND_SCHEMA.pop("$defs")
_UPLOAD_SCHEMA = {
    "type": "object",
    "properties": {
        "json": _SEND_SCHEMA,
        "files": {"type": "array", "items": {"type": "string", "format": "binary"}},
    },
}
_SEND_BODY = {
    "content": {
        "application/json": {"schema": _SEND_SCHEMA},
        "multipart/form-data": {"schema": _UPLOAD_SCHEMA},
    }
}


class ReadRequest(PageRequest):
    topic: Text = ""
    untagged: Flag = False
    ticket: Number | None = None
    after: Text = ""


class RetagRequest(RequestSchema):
    id: Text
    tags: list[TagReference] | None = None
    add: list[TagReference] | None = None
    remove: list[TagReference] | None = None
    topic: Text = ""


class TurnRequest(RequestSchema):
    id: Text
    ticket: Number | None = None


class CancelRequest(TurnRequest):
    id: Text = ""
    topic: Text = ""


class ParseRequest(RequestSchema):
    text: Text
    tags: list[TagReference] = []
    reply_to: Text = ""


class MessageResponse(ViewResponse):
    result: Literal["stored", "duplicate", "updated"]
    message: MessageSchema


class CancelResponse(ViewResponse):
    cancelled: bool


class RetryResponse(ResponseSchema):
    retried: bool


class StepsResponse(ResponseSchema):
    steps: list[StepSchema]


class ParseResponse(ResponseSchema):
    text: str
    tags: list[str]
    topicNames: list[str]


class HealthResponse(OkResponse):
    messages: int
    topics: int


@router.get("chat", response=ViewResponse)
def list_messages(request: SignedInRequest, params: Query[ReadRequest]) -> JsonObject:
    topic = get_requested_topic(params.topic)
    ticket = None if params.ticket is None else get_ticket(params.ticket)
    if sum(map(bool, (topic, params.untagged, ticket))) > 1:
        raise InvalidRequestError(_("Give only one of topic, untagged and ticket."))
    if params.before and params.after:
        raise InvalidRequestError(_("Give before or after, not both."))
    before, after = get_requested_message(params.before), get_requested_message(params.after)
    return get_message_page(topic, params.untagged, before, after, params.page_size, ticket)


@router.post("chat", response=MessageResponse, openapi_extra={"requestBody": _SEND_BODY})
def send_message(request: SignedInRequest) -> JsonObject:
    is_upload = request.content_type == "multipart/form-data"
    uploads = request.FILES.getlist("files") if is_upload else []
    check_uploads(uploads)
    body = request.POST.get("json", "") if is_upload else request.body
    params = validate_request(SendRequest, parse_json_object(body))
    topic = get_requested_topic(params.topic)
    message, is_new = receive_with_uploads(params, request.author, uploads)
    return _build_message_response(message, topic, "stored" if is_new else "duplicate")


@router.post("chat/tags", response=MessageResponse)
def retag_message(request: SignedInRequest, params: RetagRequest) -> JsonObject:
    topic, message = get_requested_topic(params.topic), get_message(params.id)
    if (params.tags is None) == (params.add is None and params.remove is None):
        raise InvalidRequestError(_("Give either tags, or add and remove."))
    if params.tags is not None:
        set_tags(message, get_tag_names(params.tags))
    else:
        edit_tags(
            message, get_tag_names(params.add or []), get_tag_names(params.remove or [], skip_deleted=True)
        )
    return _build_message_response(message, topic, "updated")


@router.post("chat/cancel", response=CancelResponse)
def cancel_turns(request: SignedInRequest, params: CancelRequest | None = None) -> JsonObject:
    params = params or CancelRequest()
    topic = get_requested_topic(params.topic)
    if params.id:
        cancelled = sum(map(stop_turn, _get_turn_ids(params))) > 0
    else:
        cancelled = bool(stop_current_turns(Place.get_panel(), request.author, topic))
    return get_message_page(topic) | {"cancelled": cancelled}


@router.post("chat/retry", response=RetryResponse)
def retry_turns(request: SignedInRequest, params: TurnRequest) -> JsonObject:
    return {"retried": sum(map(retry_turn, _get_turn_ids(params))) > 0}


@router.get("chat/steps", response=StepsResponse)
def list_steps(request: SignedInRequest, params: Query[TurnRequest]) -> JsonObject:
    return {"steps": serialize_steps(Step.objects.filter(turn__in=_get_turn_ids(params)))}


@router.post("chat/parse", response=ParseResponse)
def parse_message(request: SignedInRequest, params: ParseRequest) -> JsonObject:
    if len(params.text) > limits.MAX_MESSAGE_CHARACTERS:
        raise InvalidRequestError(limits.describe_message_limit())
    text, tags = parse_tags(params.text)
    names = [*get_tag_names(params.tags, skip_deleted=True), *tags]
    topic_names = predict_topic_names(names, get_requested_message(params.reply_to), Place.get_panel())
    return {"text": text, "tags": tags, "topicNames": topic_names}


@router.get("files/{slug:key}", url_name="file")
def download_attachment(request: SignedInRequest, key: str) -> HttpResponse:
    file = get_object_or_404(Attachment, key=key)
    headers = build_download_headers(file.name, "private, max-age=3600")
    return HttpResponse(read_file(file.key), content_type=file.content_type, headers=headers)


@router.get("health", response=HealthResponse)
def get_health(request: SignedInRequest) -> JsonObject:
    message_count = counters.read_values()[counters.MESSAGE_COUNT]
    return {"ok": True, "messages": message_count, "topics": Topic.objects.count()}


def _build_message_response(message: Message, topic: Topic | None, result: str) -> JsonObject:
    """Include the message page of `topic`, or else of the message's first topic."""
    page = get_message_page(topic or next(iter(message.get_topics()), None))
    return page | {"result": result, "message": serialize_messages([message.pk])[0]}


def _get_turn_ids(params: TurnRequest) -> list[int]:
    """A split message has several turns, unless `ticket` selects one."""
    turns = get_message(params.id).turns.all()
    if params.ticket is not None:
        turns = turns.filter(ticket=params.ticket)
    if turn_ids := list(turns.order_by("pk").values_list("pk", flat=True)):
        return turn_ids
    raise NotFoundError(_("That message has no turn."))
