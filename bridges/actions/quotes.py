"""Finding the stored message that a platform's reply or quotation refers to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bridges.models import ChannelPlace, Preview, RemoteMessage
from bridges.transport import Inbound
from chat.inbound.actions import find_duplicate_message
from chat.inbound.tag_resolution import parse_tags
from chat.models import Delivery, Message
from chat.utils.tag_parser import build_topic_key
from chat.utils.text import sanitize_text

MAX_CANDIDATE_COUNT = 500  # Applies separately to a place's latest messages and latest deliveries.
MIN_EXCERPT_CHARACTERS = 12  # A shorter quotation must be a whole message.

_SENDER_NAME_PATTERN = re.compile(r"\A[^\n]{1,64}?(?:：|: )")
_NON_ALPHANUMERIC_PATTERN = re.compile(r"[\W_]+")


def find_quoted_message(place: ChannelPlace, inbound: Inbound) -> Message | None:
    """Return the quoted message, which was written in `place` or delivered to it."""
    quoted_message = find_message_by_remote_id(place, inbound.quoted_id)
    if not quoted_message and inbound.match_quote_by_text:
        return _find_message_by_text(place, inbound.quote)
    return quoted_message


def find_replied_message(
    place: ChannelPlace, inbound: Inbound, quoted_message: Message | None
) -> Message | None:
    """Return the message that `inbound` continues: `quoted_message`, a preview's prompt or a thread start."""
    if quoted_message:
        return quoted_message
    if remote_id := sanitize_text(inbound.quoted_id):
        previews = Preview.objects.filter(place=place, remote_id=remote_id)
        if previewed_message := Message.objects.filter(pk__in=previews.values("turn__message")).first():
            return previewed_message
    if inbound.parent_address:
        parent_place = ChannelPlace.objects.filter(
            channel=place.channel_id, address=inbound.parent_address
        ).first()
        # A forum post's first message is in the thread itself, not in its parent.
        for candidate_place in filter(None, (parent_place, place)):
            if thread_start := find_message_by_remote_id(candidate_place, inbound.thread_start_id):
                return thread_start
    return None


def find_message_by_remote_id(place: ChannelPlace, remote_id: str) -> Message | None:
    if not (remote_id := sanitize_text(remote_id)):
        return None
    sent_parts = RemoteMessage.objects.filter(channel=place.channel_id, remote_id=remote_id, is_outbound=True)
    outbound_messages = Message.objects.filter(
        pk__in=sent_parts.values("message"), deliveries__place=place.place
    )
    return find_duplicate_message(place.place, external_id=remote_id) or outbound_messages.first()


@dataclass(frozen=True)
class _Candidate:
    message_id: int
    text: str  # Letters and digits only, since a platform may change markup, spacing and emoji.
    is_outbound: bool


def _find_message_by_text(place: ChannelPlace, quote: str) -> Message | None:
    """Find the message that matches `quote`. Prefer a full match to an excerpt, then the newest message."""
    candidates = sorted(_list_candidates(place), key=lambda candidate: -candidate.message_id)
    variants = dict.fromkeys((quote, _SENDER_NAME_PATTERN.sub("", quote)))
    for allow_excerpt in (False, True):
        for variant in variants:
            if message := _match_candidates(candidates, variant, allow_excerpt):
                return message
    return None


def _match_candidates(candidates: list[_Candidate], quote: str, allow_excerpt: bool) -> Message | None:
    body, tag_names = parse_tags(quote)  # A user message is stored without its tags.
    outbound_text, inbound_text = (
        _NON_ALPHANUMERIC_PATTERN.sub("", quote),
        _NON_ALPHANUMERIC_PATTERN.sub("", body),
    )
    tag_keys = set(map(build_topic_key, tag_names))
    for candidate in candidates:
        text = outbound_text if candidate.is_outbound else inbound_text
        is_excerpt = allow_excerpt and len(text) >= MIN_EXCERPT_CHARACTERS and text in candidate.text
        if is_excerpt or (text and text == candidate.text):
            message = Message.objects.get(pk=candidate.message_id)
            if candidate.is_outbound or tag_keys <= {topic.key for topic in message.get_topics()}:
                return message
    return None


def _list_candidates(place: ChannelPlace) -> Iterator[_Candidate]:
    user_messages = Message.objects.filter(place=place.place, role=Message.Role.USER).order_by("-pk")
    for message_id, text in user_messages.values_list("pk", "text")[:MAX_CANDIDATE_COUNT]:
        yield _Candidate(message_id, _NON_ALPHANUMERIC_PATTERN.sub("", text), is_outbound=False)
    deliveries = Delivery.objects.filter(place=place.place, parts_sent__gt=0).order_by("-pk")
    for message_id, parts, sent_part_count in deliveries.values_list("message", "parts", "parts_sent")[
        :MAX_CANDIDATE_COUNT
    ]:
        for part in (parts or [])[:sent_part_count]:
            text = part["file_name"] or part["text"]
            yield _Candidate(message_id, _NON_ALPHANUMERIC_PATTERN.sub("", text), is_outbound=True)
