"""Resolves the topics, messages and tickets that a request refers to."""

from collections.abc import Sequence
from typing import Annotated

from django.utils.translation import gettext as _
from pydantic import BeforeValidator

from chat.api.requests import RequestSchema, Text
from chat.models import Message, Ticket, Topic
from chat.utils.errors import InvalidRequestError, NotFoundError


class TagObject(RequestSchema):
    """A reference to a topic. With `id`, it stays valid after the topic is renamed or merged."""

    id: Text = ""
    name: Text = ""


def _wrap_name(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


TagReference = Annotated[TagObject, BeforeValidator(_wrap_name, json_schema_input_type=str | TagObject)]


def get_topic(public_id: str) -> Topic:
    if topic := Topic.objects.filter(public_id=public_id).first():
        return topic
    raise NotFoundError(_("There is no such topic."))


def get_message(public_id: str) -> Message:
    if message := Message.objects.filter(public_id=public_id).first():
        return message
    raise NotFoundError(_("There is no such message."))


def get_requested_topic(public_id: str) -> Topic | None:
    return get_topic(public_id) if public_id else None


def get_requested_message(public_id: str) -> Message | None:
    return get_message(public_id) if public_id else None


def get_ticket(number: int) -> Ticket:
    """The API has the owner's rights, so every ticket is visible."""
    if ticket := Ticket.objects.filter(pk=number).first():
        return ticket
    raise NotFoundError(_("There is no ticket #%d here.") % number)


def get_tag_names(tags: Sequence[TagObject], skip_deleted: bool = False) -> list[str]:
    """Return the current name of each tag. A deleted topic is an error, unless `skip_deleted`."""
    names = []
    for tag in tags:
        if not tag.id:
            names.append(tag.name)
        elif name := _find_current_name(tag.id):
            names.append(name)
        elif not skip_deleted:
            error = _("The topic “%s” was deleted. Remove its tag, or choose another topic.")
            raise InvalidRequestError(error % (tag.name or tag.id))
    return names


def _find_current_name(public_id: str) -> str | None:
    if name := Topic.objects.filter(public_id=public_id).values_list("name", flat=True).first():
        return name
    # SQLite has no `contains` lookup for JSON.
    topics = Topic.objects.values_list("name", "merged_ids")
    return next((name for name, merged_ids in topics if public_id in merged_ids), None)
