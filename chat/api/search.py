from django.db.models import OuterRef, Subquery
from ninja import Query, Router

from chat.api.lookups import get_requested_message, get_requested_topic
from chat.api.pagination import PageRequest
from chat.api.requests import Number, SignedInRequest, Text
from chat.api.responses import MessageSchema, ResponseSchema
from chat.models import Message, Place
from chat.search.query import build_snippet, search_messages
from chat.serializers import JsonObject, serialize_messages

router = Router(tags=["search"])


class SearchRequest(PageRequest):
    q: Text
    topic: Text = ""
    place: Number | None = None


class SearchHit(MessageSchema):
    snippet: str


class SearchResponse(ResponseSchema):
    messages: list[SearchHit]
    hasOlder: bool


class PlaceSchema(ResponseSchema):
    id: int
    name: str
    via: str


class PlacesResponse(ResponseSchema):
    places: list[PlaceSchema]


@router.get("search", response=SearchResponse)
def search_stream(request: SignedInRequest, params: Query[SearchRequest]) -> JsonObject:
    before, topic = get_requested_message(params.before), get_requested_topic(params.topic)
    message_ids = search_messages(
        params.q,
        params.page_size + 1,
        before=before.pk if before else None,
        topic=topic.pk if topic else None,
        place=params.place,
    )
    messages = serialize_messages(message_ids[: params.page_size])[::-1]
    return {
        "messages": [message | {"snippet": build_snippet(message["text"], params.q)} for message in messages],
        "hasOlder": len(message_ids) > params.page_size,
    }


@router.get("places", response=PlacesResponse)
def list_places(request: SignedInRequest) -> JsonObject:
    # For an EXISTS subquery PostgreSQL scans all messages. This ordering makes it use the index.
    next_used_place = (
        Message.objects.filter(place__gte=OuterRef("pk")).order_by("place_id").values("place")[:1]
    )
    places = Place.objects.filter(pk=Subquery(next_used_place)).order_by("name")
    return {"places": [{"id": place.pk, "name": str(place), "via": place.type} for place in places]}
