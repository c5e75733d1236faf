import time

from django.utils.translation import gettext as _
from ninja import Router
from pydantic import StrictBool

from chat.api.lookups import get_requested_topic
from chat.api.pagination import get_message_page
from chat.api.requests import RequestSchema, SignedInRequest, Text
from chat.api.responses import ResponseSchema, ViewResponse
from chat.autotag.actions import cancel_tagging, start_tagging
from chat.models import TaggingRun
from chat.runtime.leases import is_holder_alive
from chat.serializers import JsonObject, serialize_latest_tagging_run, serialize_tagging_run
from chat.utils.errors import InvalidRequestError

router = Router(tags=["auto-tagging"])

POLL_INTERVAL_SECONDS = 0.1
UNCLAIMED_TIMEOUT_SECONDS = 5.0


class StartRequest(RequestSchema):
    wait: StrictBool = True
    topic: Text = ""


class TaggingSchema(ResponseSchema):
    id: int
    state: str
    total: int
    read: int
    tagged: int
    error: str


class TaggingResponse(ResponseSchema):
    tagging: TaggingSchema | None


class TaggingStartResponse(ViewResponse, TaggingResponse):
    tagged: int


class TaggingCancelResponse(TaggingResponse):
    cancelled: bool


@router.get("chat/tag", response=TaggingResponse)
def get_tagging_run(request: SignedInRequest) -> JsonObject:
    return {"tagging": serialize_latest_tagging_run()}


@router.post("chat/tag", response=TaggingStartResponse)
def start_tagging_run(request: SignedInRequest, params: StartRequest | None = None) -> JsonObject:
    params = params or StartRequest()
    topic = get_requested_topic(params.topic)
    run = start_tagging()
    if params.wait:
        _wait_for_run(run)
    return get_message_page(topic) | {"tagged": run.tagged, "tagging": serialize_tagging_run(run)}


@router.post("chat/tag/cancel", response=TaggingCancelResponse)
def cancel_tagging_run(request: SignedInRequest) -> JsonObject:
    return {"cancelled": cancel_tagging(), "tagging": serialize_latest_tagging_run()}


def _wait_for_run(run: TaggingRun) -> None:
    """Poll until `run` ends. Blocks only this request's thread."""
    last_held_at = time.monotonic()
    while run.state == TaggingRun.State.RUNNING:
        if run.holder and is_holder_alive(run.holder):
            last_held_at = time.monotonic()
        elif time.monotonic() - last_held_at > UNCLAIMED_TIMEOUT_SECONDS:
            raise InvalidRequestError(_("No process is dispatching. Auto-tagging goes on when one starts."))
        time.sleep(POLL_INTERVAL_SECONDS)
        run.refresh_from_db()
    if run.error:
        raise InvalidRequestError(_("Auto-tagging failed: %s") % run.error)
