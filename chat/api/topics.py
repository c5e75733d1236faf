from ninja import Router
from pydantic import StrictBool

from chat.api.lookups import get_topic
from chat.api.pagination import build_topic_response
from chat.api.requests import RequestSchema, SignedInRequest, Text
from chat.api.responses import ResponseSchema, TopicSchema
from chat.serializers import JsonObject, serialize_topics
from chat.stream.topics import delete_topic, find_or_create_topics, merge_topics, save_topic

router = Router(tags=["topics"])


class AddRequest(RequestSchema):
    name: Text


class TopicRequest(RequestSchema):
    id: Text


class RenameRequest(TopicRequest):
    name: Text


class ArchiveRequest(TopicRequest):
    archived: StrictBool = True


class MergeRequest(TopicRequest):
    into: Text


class TopicsResponse(ResponseSchema):
    topics: list[TopicSchema]


class TopicResponse(TopicsResponse):
    topic: TopicSchema | None


@router.get("topics", response=TopicsResponse)
def list_topics(request: SignedInRequest) -> JsonObject:
    return {"topics": serialize_topics()}


@router.post("topics", response=TopicResponse)
def add_topic(request: SignedInRequest, params: AddRequest) -> JsonObject:
    [topic] = find_or_create_topics([params.name])
    return build_topic_response(serialize_topics(), topic)


@router.post("topics/rename", response=TopicResponse)
def rename_topic(request: SignedInRequest, params: RenameRequest) -> JsonObject:
    topic = get_topic(params.id)
    topic.name = params.name
    save_topic(topic)
    return build_topic_response(serialize_topics(), topic)


@router.post("topics/archive", response=TopicResponse)
def archive_topic(request: SignedInRequest, params: ArchiveRequest) -> JsonObject:
    topic = get_topic(params.id)
    topic.archived = params.archived
    save_topic(topic)
    return build_topic_response(serialize_topics(), topic)


@router.post("topics/merge", response=TopicResponse)
def merge_topic(request: SignedInRequest, params: MergeRequest) -> JsonObject:
    merge_topics(get_topic(params.id), target := get_topic(params.into))
    return build_topic_response(serialize_topics(), target)


@router.post("topics/delete", response=TopicsResponse)
def remove_topic(request: SignedInRequest, params: TopicRequest) -> JsonObject:
    delete_topic(get_topic(params.id))
    return list_topics(request)
