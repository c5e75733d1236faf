"""Rendering the stream as a Markdown transcript."""

from collections.abc import Iterable, Iterator

from django.utils import timezone
from django.utils.translation import gettext as _

from chat.models import Message
from chat.transfer.records import MessageRecord, TopicRecord
from chat.utils.text import escape_markdown


def render_transcript(records: Iterable[TopicRecord | MessageRecord]) -> Iterator[str]:
    yield "# Superchat\n"
    topic_names: dict[str, str] = {}
    for record in records:
        if isinstance(record, TopicRecord):
            topic_names[record.id] = record.name
        else:
            yield "".join(f"\n{block}\n" for block in _render_blocks(record, topic_names) if block)


def _render_blocks(message: MessageRecord, topic_names: dict[str, str]) -> Iterator[str]:
    timestamp = timezone.localtime(message.at).isoformat(" ", "seconds")
    yield f"## {escape_markdown(message.sender or str(message.role.label))} · {timestamp}"
    metadata = [
        message.id,
        " / ".join(filter(None, [message.via, message.place])),
        str(dict(Message.Kind.choices).get(message.kind, message.kind)),
        _("answers %s") % message.reply_to if message.reply_to else "",
        *(f"@{topic_names[tag]}" for tag in message.tags),
    ]
    yield escape_markdown(" · ".join(filter(None, metadata)))
    # Use blockquotes, so that a heading or an unclosed fence cannot affect the next message.
    yield _format_blockquote(_format_blockquote(message.quote))
    yield _format_blockquote(message.text)
    yield "\n".join("- " + _("File: %s") % escape_markdown(file.name) for file in message.files)


def _format_blockquote(text: str) -> str:
    return "\n".join(f"> {line}" if line else ">" for line in text.splitlines())
